// RUN: cthreads-opt %s -p print-streams -o /dev/null | filecheck %s

// CHECK: kernel.entry "floats" {{.*}} // 4 lanes
kernel.entry "floats" block=[64, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %v = kernel.load(%x, %i) : f32
  kernel.store(%x, %i, %v)
  kernel.yield
}

// CHECK: kernel.entry "doubles" {{.*}} // 2 lanes
kernel.entry "doubles" block=[64, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f64>
  %i = kernel.id "global" axis=0 : si32
  %v = kernel.load(%x, %i) : f64
  kernel.store(%x, %i, %v)
  kernel.yield
}

// CHECK: kernel.entry "every_other" {{.*}} // 2 lanes
kernel.entry "every_other" block=[64, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %k = kernel.constant 2 : si32
  %j = kernel.mul(%i, %k) : si32
  %v = kernel.load(%x, %j) : f32
  kernel.store(%x, %j, %v)
  kernel.yield
}

// CHECK: kernel.entry "columns" {{.*}} // not widened: neighbouring invocations seldom touch
kernel.entry "columns" block=[64, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %k = kernel.constant 100 : si32
  %j = kernel.mul(%i, %k) : si32
  %v = kernel.load(%x, %j) : f32
  kernel.store(%x, %j, %v)
  kernel.yield
}

// CHECK: kernel.entry "shifted" {{.*}} // not widened: its accesses are not aligned
kernel.entry "shifted" block=[64, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %k = kernel.constant 1 : si32
  %j = kernel.add(%i, %k) : si32
  %v = kernel.load(%x, %j) : f32
  kernel.store(%x, %j, %v)
  kernel.yield
}

// CHECK: kernel.entry "odd_block" {{.*}} // not widened: {{.*}}its block is odd
kernel.entry "odd_block" block=[63, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %v = kernel.load(%x, %i) : f32
  kernel.store(%x, %i, %v)
  kernel.yield
}

// CHECK: kernel.entry "printing" {{.*}} // not widened: a check or a print remains
kernel.entry "printing" block=[64, 1, 1] {
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %v = kernel.load(%x, %i) : f32
  kernel.store(%x, %i, %v)
  kernel.print(%v) "{}"
  kernel.yield
}
