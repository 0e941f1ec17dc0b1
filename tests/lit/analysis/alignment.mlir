// RUN: cthreads-opt %s -p print-alignment -o /dev/null | filecheck %s
// RUN: cthreads-opt %s -p 'print-alignment{count=2 assume=false}' -o /dev/null | filecheck %s --check-prefix=PAIRS

kernel.entry "rows" block=[64, 1, 1] {
  %x = kernel.buffer "x" "r" binding=1 group=0 : !kernel.array<f32>
  %w = kernel.argument "w" offset=0 : si32
  %t = kernel.id "local" axis=0 : si32
  %two = kernel.constant 2 : si32
  %four = kernel.constant 4 : si32
  %quad = kernel.mul(%t, %four) : si32
  // CHECK: %a = {{.*}} // aligned{{$}}
  // PAIRS: %a = {{.*}} // aligned{{$}}
  %a = kernel.load(%x, %quad) : f32
  %past = kernel.add(%quad, %two) : si32
  // CHECK: %b = {{.*}} // not aligned
  // PAIRS: %b = {{.*}} // aligned{{$}}
  %b = kernel.load(%x, %past) : f32
  %row = kernel.mul(%t, %w) : si32
  // CHECK: %c = {{.*}} // aligned if ({{.*}}w % 4
  // PAIRS: %c = {{.*}} // not aligned
  %c = kernel.load(%x, %row) : f32
  // Both of the values that it may choose are aligned.
  %clamped = kernel.min(%quad, %four) : si32
  // CHECK: %d = {{.*}} // aligned{{$}}
  %d = kernel.load(%x, %clamped) : f32
  // CHECK: %e = {{.*}} // not aligned
  %e = kernel.load(%x, %t) : f32
  kernel.yield
}
