// RUN: cthreads-opt %s -p 'differentiate{optimize=false}' | filecheck %s

// The loop carries a tangent beside its sum, and the store has a twin on the seed. `w` is inactive.
// CHECK-LABEL: program.function "f"
// CHECK:       %[[SUMS:.*]], %[[TANGENT:.*]] = program.for({{.*}}) "parallel" : f32, f32
// CHECK-NEXT:    %[[X:.*]] = kernel.load(%x,
// CHECK-NEXT:    %[[DX:.*]] = kernel.load(%dx,
// CHECK-NEXT:    %[[W:.*]] = kernel.load(%w,
// CHECK-NEXT:    %[[Y:.*]] = kernel.mul(%[[X]], %[[W]])
// CHECK-NEXT:    kernel.mul(%[[DX]], %[[W]])
// CHECK-NEXT:    kernel.store(%x, %{{.*}}, %[[Y]])
// CHECK:         kernel.store(%dx,
// CHECK-NOT:   derivative
// CHECK:       kernel.print(%[[SUMS]], %[[TANGENT]])
program.function "f" block=[1, 1, 1] parameters=("x": array<float32, 1>, "dx": array<float32, 1>, "w": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %dx = kernel.buffer "dx" "rw" parameter=1 group=1 : !kernel.array<?xf32>
  %w = kernel.buffer "w" "r" parameter=2 group=2 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %zero = kernel.constant 0.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x, %dx) "forward" : si32
  %sum = program.for(%c0, %n, %c1, %zero) "parallel" : f32 (%i: si32, %s: f32) {
    %a = kernel.load(%x, %i) : f32
    %b = kernel.load(%w, %i) : f32
    %y = kernel.mul(%a, %b) : f32
    kernel.store(%x, %i, %y)
    %more = kernel.add(%s, %y) : f32
    kernel.loop_condition(%true, %more)
  }
  program.end_derivative(%call, %sum)
  %tangent = program.shadow(%sum) : f32
  kernel.print(%sum, %tangent) "{} {}"
  kernel.yield
}
