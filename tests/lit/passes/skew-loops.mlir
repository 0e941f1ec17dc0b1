// RUN: cthreads-opt %s -p skew-loops | filecheck %s
// RUN: cthreads-opt %s -p 'skew-loops{least_rounds=200}' | filecheck %s --check-prefix SHORT

// SHORT-NOT: wavefront
program.function "f" block=[1, 1, 1] parameters=("m": array<int32, 2>) {
  %m = kernel.buffer "m" "rw" parameter=0 group=0 : !kernel.array<?x?xsi32>
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %n = kernel.constant 100 : si32
  %true = kernel.constant true : i1

  // m[i, j] = m[i, j - 1] + m[i - 1, j]
  // CHECK-LABEL: "above"
  // CHECK-NEXT:  "sequential" reason="{{.*}} wavefront
  // CHECK-NOT:     "sequential"
  // CHECK:         "parallel"
  // CHECK:           kernel.if
  // CHECK:             kernel.store
  kernel.print "above"
  program.for(%c1, %n, %c1) "sequential" (%i: si32) {
    %above = kernel.sub(%i, %c1) : si32
    program.for(%c1, %n, %c1) "sequential" (%j: si32) {
      %left = kernel.sub(%j, %c1) : si32
      %offset = kernel.constant 0 : si32
      %beside = kernel.add(%j, %offset) : si32
      %u = kernel.load(%m, %i, %left) : si32
      %v = kernel.load(%m, %above, %beside) : si32
      %sum = kernel.add(%u, %v) : si32
      kernel.store(%m, %i, %j, %sum)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  // With m[i - 1, j + 1], each row starts two steps after the one before.
  // CHECK-LABEL: "above and to the right"
  // CHECK-NEXT:  "sequential" reason="{{.*}} wavefront
  // CHECK:         "parallel"
  kernel.print "above and to the right"
  program.for(%c1, %n, %c1) "sequential" (%i: si32) {
    %above = kernel.sub(%i, %c1) : si32
    program.for(%c1, %n, %c1) "sequential" (%j: si32) {
      %left = kernel.sub(%j, %c1) : si32
      %offset = kernel.constant 1 : si32
      %beside = kernel.add(%j, %offset) : si32
      %u = kernel.load(%m, %i, %left) : si32
      %v = kernel.load(%m, %above, %beside) : si32
      %sum = kernel.add(%u, %v) : si32
      kernel.store(%m, %i, %j, %sum)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  // With m[i - 1, j + 5], no skew that is tried will do.
  // CHECK-LABEL: "far to the right"
  // CHECK-NOT:   "parallel"
  kernel.print "far to the right"
  program.for(%c1, %n, %c1) "sequential" (%i: si32) {
    %above = kernel.sub(%i, %c1) : si32
    program.for(%c1, %n, %c1) "sequential" (%j: si32) {
      %left = kernel.sub(%j, %c1) : si32
      %offset = kernel.constant 5 : si32
      %beside = kernel.add(%j, %offset) : si32
      %u = kernel.load(%m, %i, %left) : si32
      %v = kernel.load(%m, %above, %beside) : si32
      %sum = kernel.add(%u, %v) : si32
      kernel.store(%m, %i, %j, %sum)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  kernel.yield
}
