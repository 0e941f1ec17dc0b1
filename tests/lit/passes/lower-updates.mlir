// RUN: cthreads-opt %s -p lower-updates | filecheck %s

program.function "f" block=[1, 1, 1] parameters=("a": array<float32, 2>, "y": array<float32, 1>, "z": array<float32, 1>, "k": array<int32, 1>) {
  %a = kernel.buffer "a" "r" parameter=0 group=0 : !kernel.array<?x?xf32>
  %y = kernel.buffer "y" "rw" parameter=1 group=1 : !kernel.array<?xf32>
  %z = kernel.buffer "z" "rw" parameter=2 group=2 : !kernel.array<?xf32>
  %k = kernel.buffer "k" "r" parameter=3 group=3 : !kernel.array<?xsi32>
  %n = kernel.dim(%a) axis=0 : si32
  %m = kernel.dim(%a) axis=1 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1

  // CHECK-LABEL: "columns and rows"
  // CHECK-NEXT:  program.for(%{{.*}}, %m,
  // CHECK-NEXT:    program.for(%{{.*}}, %n, {{.*}} : f32
  // CHECK:         kernel.store(%z,
  // CHECK:       program.for(%{{.*}}, %n,
  // CHECK-NEXT:    program.for(%{{.*}}, %m, {{.*}} : f32
  // CHECK:         kernel.store(%y,
  // CHECK-NOT:   kernel.atomic
  kernel.print "columns and rows"
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    program.for(%c0, %m, %c1) "parallel" (%j: si32) {
      %v = kernel.load(%a, %i, %j) : f32
      %0 = kernel.atomic(%y, %i, %v) "add" : f32
      %1 = kernel.atomic(%z, %j, %v) "add" : f32
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }

  // Away from the ends, a round computes its neighbour's term again, with no test.
  // CHECK-LABEL:   "a stencil"
  // CHECK-NOT:     program.allocate
  // CHECK:         kernel.if
  // CHECK-COUNT-2:   kernel.load(%a,
  // CHECK-NOT:       kernel.if
  // CHECK:           kernel.store(%y,
  // CHECK-NOT:     kernel.atomic
  kernel.print "a stencil"
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    %v = kernel.load(%a, %i, %c0) : f32
    %next = kernel.add(%i, %c1) : si32
    %0 = kernel.atomic(%y, %i, %v) "add" : f32
    %1 = kernel.atomic(%y, %next, %v) "add" : f32
    kernel.loop_condition(%true)
  }

  // CHECK-LABEL:   "a stencil that clears what it reads"
  // CHECK:         %[[TERMS:.*]] = program.allocate({{.*}}) "terms"
  // CHECK-NOT:     program.allocate
  // CHECK:           kernel.store(%[[TERMS]],
  // CHECK:         program.for
  // CHECK-COUNT-2:   kernel.load(%[[TERMS]],
  // CHECK:           kernel.store(%y,
  // CHECK-NOT:     kernel.atomic
  kernel.print "a stencil that clears what it reads"
  %zero = kernel.constant 0.0 : f32
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    %v = kernel.load(%z, %i) : f32
    kernel.store(%z, %i, %zero)
    %minus = kernel.neg(%v) : f32
    %next = kernel.add(%i, %c1) : si32
    %0 = kernel.atomic(%y, %i, %v) "add" : f32
    %1 = kernel.atomic(%y, %next, %minus) "add" : f32
    kernel.loop_condition(%true)
  }

  // CHECK-LABEL: "a scatter"
  // CHECK:       kernel.atomic(%y,
  kernel.print "a scatter"
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    %v = kernel.load(%a, %i, %c0) : f32
    %place = kernel.load(%k, %i) : si32
    %0 = kernel.atomic(%y, %place, %v) "add" : f32
    kernel.loop_condition(%true)
  }
  kernel.yield
}
