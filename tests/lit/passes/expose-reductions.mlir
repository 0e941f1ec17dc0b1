// RUN: cthreads-opt %s -p expose-reductions | filecheck %s

program.function "f" block=[1, 1, 1] parameters=("n": int32, "a": array<int32, 1>, "y": array<int32, 1>) {
  %n = kernel.parameter position=0 : si32
  %a = kernel.buffer "a" "r" parameter=1 group=1 : !kernel.array<?xsi32>
  %y = kernel.buffer "y" "rw" parameter=2 group=2 : !kernel.array<?xsi32>
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  %false = kernel.constant false : i1

  // y[0] += a[j]. The element is touched only if the loop has run, as it may not exist otherwise.
  // CHECK:     [[TOTAL:%\S+]] = kernel.for({{.*}}) : si32 (%summed: si32,
  // CHECK-NOT:   (%y
  // CHECK:       kernel.loop_condition
  // CHECK:     kernel.if
  // CHECK-NEXT:  [[OLD:%\S+]] = kernel.load(%y
  // CHECK-NEXT:  kernel.add({{.*}}[[TOTAL]]
  // CHECK-NEXT:  kernel.store(%y
  kernel.for(%c0, %n, %c1) (%summed: si32) {
    %v = kernel.load(%a, %summed) : si32
    %old = kernel.load(%y, %c0) : si32
    %new = kernel.add(%old, %v) : si32
    kernel.store(%y, %c0, %new)
    kernel.loop_condition(%true)
  }
  // y[0] += y[j] reads the total on its way.
  // CHECK:      (%reading: si32) {
  // CHECK:        kernel.store(%y
  // CHECK-NEXT:   kernel.loop_condition
  kernel.for(%c0, %n, %c1) (%reading: si32) {
    %v = kernel.load(%y, %reading) : si32
    %old = kernel.load(%y, %c0) : si32
    %new = kernel.add(%old, %v) : si32
    kernel.store(%y, %c0, %new)
    kernel.loop_condition(%true)
  }
  // y[0] = max(y[0], y[j]) for j from 1 does not read it.
  // CHECK:      (%greatest: si32,
  // CHECK:        kernel.max(
  // CHECK-NEXT:   kernel.loop_condition
  // CHECK:      kernel.store(%y
  kernel.for(%c1, %n, %c1) (%greatest: si32) {
    %v = kernel.load(%y, %greatest) : si32
    %old = kernel.load(%y, %c0) : si32
    %new = kernel.max(%old, %v) : si32
    kernel.store(%y, %c0, %new)
    kernel.loop_condition(%true)
  }
  // found = found or 0 < a[j]
  // CHECK:      %found: i1) {
  // CHECK-NOT:    kernel.if
  // CHECK:        kernel.or(
  // CHECK-NEXT:   kernel.loop_condition
  %any = kernel.for(%c0, %n, %c1, %false) : i1 (%j: si32, %found: i1) {
    %either = kernel.if(%found) : i1 {
      kernel.yield(%found)
    } else {
      %v = kernel.load(%a, %j) : si32
      %is_positive = kernel.lt(%c0, %v) : i1
      kernel.yield(%is_positive)
    }
    kernel.loop_condition(%true, %either)
  }
  // Here the flag keeps a check from failing.
  // CHECK:      %guarding: i1) {
  // CHECK:        kernel.if
  // CHECK:          kernel.check
  %checked = kernel.for(%c0, %n, %c1, %false) : i1 (%j: si32, %guarding: i1) {
    %either = kernel.if(%guarding) : i1 {
      kernel.yield(%guarding)
    } else {
      %ok = kernel.lt(%j, %c1) : i1
      kernel.check(%ok) "bad" error="IndexError"
      kernel.yield(%ok)
    }
    kernel.loop_condition(%true, %either)
  }
  kernel.print(%any, %checked) "{} {}"
  kernel.yield
}
