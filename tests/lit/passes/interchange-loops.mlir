// RUN: cthreads-opt %s -p interchange-loops | filecheck %s

program.function "f" block=[1, 1, 1] parameters=("m": array<int32, 2>) {
  %m = kernel.buffer "m" "rw" parameter=0 group=0 : !kernel.array<?x?xsi32>
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %n = kernel.constant 100 : si32
  %true = kernel.constant true : i1

  // m[i, j] = m[i - 1, j] keeps to its columns, and m[i, j] = m[i - 1, j + 1] does not.
  // CHECK: "interchangeable" depth=1 (%down: si32)
  // CHECK:   "parallel"
  // CHECK: "sequential" (%skewed: si32)
  // CHECK:   "parallel"
  program.for(%c1, %n, %c1) "sequential" (%down: si32) {
    %above = kernel.sub(%down, %c1) : si32
    program.for(%c0, %n, %c1) "parallel" (%j: si32) {
      %v = kernel.load(%m, %above, %j) : si32
      kernel.store(%m, %down, %j, %v)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  program.for(%c1, %n, %c1) "sequential" (%skewed: si32) {
    %above = kernel.sub(%skewed, %c1) : si32
    program.for(%c0, %n, %c1) "parallel" (%j: si32) {
      %right = kernel.add(%j, %c1) : si32
      %v = kernel.load(%m, %above, %right) : si32
      kernel.store(%m, %skewed, %j, %v)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  kernel.yield
}
