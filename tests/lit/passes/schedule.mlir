// RUN: cthreads-opt %s -p schedule --split-input-file | filecheck %s

// A loop gets each schedule that could suit it. Its kernels come first, and then the host's part.

// A parallel nest is a guarded grid. The contiguous axis is x, though its loop is the outer one.
// CHECK-LABEL: kernel.entry "grid:
// CHECK:       [[Y:%\S+]] = kernel.id "global" axis=1
// CHECK:       kernel.if
// CHECK-NOT:     kernel.for
// CHECK:         kernel.store(%m, [[Y]],
// CHECK:       program.function "grid"
// CHECK-NOT:   .for
// CHECK:       program.launch
program.function "grid" block=[1, 1, 1] parameters=("m": array<int32, 2>) {
  %m = kernel.buffer "m" "w" parameter=0 group=0 : !kernel.array<?x?xsi32>
  %rows = kernel.dim(%m) axis=0 : si32
  %columns = kernel.dim(%m) axis=1 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  program.for(%c0, %columns, %c1) "parallel" (%j: si32) {
    program.for(%c0, %rows, %c1) "parallel" (%i: si32) {
      kernel.store(%m, %i, %j, %c1)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// Each workgroup of a reduction leaves a partial result, and a second launch merges those. The
// total stays in its cell, so the host does not wait.
// CHECK-LABEL: kernel.entry "sum:
// CHECK:       [[GROUP:%\S+]] = kernel.id "group"
// CHECK:       kernel.store({{%\S+}}, [[GROUP]],
// CHECK:       program.function "sum"
// CHECK-NOT:   program.fetch
// CHECK:       program.launch({{.*}}, %a, [[PARTIAL:%[\w.]+]]) {{.*}} reason="a grid
// CHECK-NEXT:  program.launch({{.*}}, [[PARTIAL]], [[TOTAL:%[\w.]+]]) {{.*}} merges
// CHECK-NOT:   program.fetch
// CHECK:       [[HANDLE:%\S+]] = program.view([[TOTAL]],
// CHECK-NEXT:  program.result([[HANDLE]])
program.function "sum" block=[1, 1, 1] parameters=("a": array<int32, 1>) {
  %a = kernel.buffer "a" "r" parameter=0 group=0 : !kernel.array<?xsi32>
  %n = kernel.dim(%a) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  %total = program.for(%c0, %n, %c1, %c0) "parallel" : si32 (%i: si32, %sum: si32) {
    %v = kernel.load(%a, %i) : si32
    %more = kernel.add(%sum, %v) : si32
    kernel.loop_condition(%true, %more)
  }
  program.result(%total) "[\"number\", \"int32\", false]"
  kernel.yield
}

// -----

// Each workgroup may count in a shared copy of a small array, and then add that to the array.
// CHECK-LABEL: kernel.entry "histogram:
// CHECK:       [[COPY:%\S+]] = kernel.shared
// CHECK:       kernel.store([[COPY]],
// CHECK:       kernel.atomic([[COPY]],
// CHECK:       kernel.load([[COPY]],
// CHECK:       kernel.atomic(%counts,
// CHECK:       program.function "histogram"
// CHECK:       kernel.if
// CHECK:         program.launch{{.*}} shared memory
// CHECK:       } else {
// CHECK:         program.launch
program.function "histogram" block=[1, 1, 1] parameters=("bins": array<int32, 1>, "counts": array<int32, 1>) {
  %bins = kernel.buffer "bins" "r" parameter=0 group=0 : !kernel.array<?xsi32>
  %counts = kernel.buffer "counts" "rw" parameter=1 group=1 : !kernel.array<?xsi32>
  %n = kernel.dim(%bins) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    %bin = kernel.load(%bins, %i) : si32
    %old = kernel.atomic(%counts, %bin, %c1) "add" : si32
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// A workgroup shares a row, and one invocation stores its sum. Narrow rows get an invocation each.
// CHECK-LABEL: kernel.entry "rows:
// CHECK:       kernel.store(%sums
// CHECK:       kernel.id "group"
// CHECK:       [[T:%\S+]] = kernel.id "local"
// CHECK:       kernel.for([[T]],
// CHECK:         kernel.load(%m
// CHECK:       kernel.subgroup({{.*}}) "sum"
// CHECK:       kernel.store(%sums
// CHECK-NEXT:  kernel.yield
// CHECK:       program.function "rows"
// CHECK-DAG:   program.limit "wide_row"
// CHECK-DAG:   reason="a workgroup for each row"
// CHECK-DAG:   reason="a grid"
program.function "rows" block=[1, 1, 1] parameters=("m": array<int32, 2>, "sums": array<int32, 1>) {
  %m = kernel.buffer "m" "r" parameter=0 group=0 : !kernel.array<?x?xsi32>
  %sums = kernel.buffer "sums" "w" parameter=1 group=1 : !kernel.array<?xsi32>
  %rows = kernel.dim(%m) axis=0 : si32
  %columns = kernel.dim(%m) axis=1 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  program.for(%c0, %rows, %c1) "parallel" (%i: si32) {
    %total = program.for(%c0, %columns, %c1, %c0) "parallel" : si32 (%j: si32, %sum: si32) {
      %v = kernel.load(%m, %i, %j) : si32
      %more = kernel.add(%sum, %v) : si32
      kernel.loop_condition(%true, %more)
    }
    kernel.store(%sums, %i, %total)
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// Small steps run in one workgroup, with a barrier after each, and in pieces. Large ones are
// launches that the host repeats. The device then counts the rounds, so that all are alike.
// CHECK-LABEL: kernel.entry "steps:
// CHECK:       kernel.for
// CHECK:           kernel.store(%b
// CHECK-NOT:       kernel.load(%b
// CHECK:         {{^      }}kernel.barrier
// CHECK:           kernel.store(%a
// CHECK:         {{^      }}kernel.barrier
// CHECK-NEXT:    kernel.loop_condition
// CHECK:       program.function "steps"
// CHECK:       program.limit "piece_cost"
// CHECK:       kernel.loop
// CHECK:         program.launch{{.*}} reason="one workgroup
// CHECK:       program.for({{.*}}) "repeated" {{.*}} ([[ROUND:%\S+]]: si32, [[NOW:%\S+]]: si32, [[NEXT:%\S+]]: si32)
// CHECK-NOT:     {{program.fetch|kernel.store}}
// CHECK-NOT:     [[ROUND]]{{[,)]}}
// CHECK:         program.launch{{.*}} reason="a grid"
// CHECK-NOT:     [[ROUND]]{{[,)]}}
// CHECK:         kernel.loop_condition({{%\S+}}, [[NEXT]], [[NOW]])
program.function "steps" block=[1, 1, 1] parameters=("steps": int32, "a": array<int32, 1>, "b": array<int32, 1>) {
  %steps = kernel.parameter position=0 : si32
  %a = kernel.buffer "a" "rw" parameter=1 group=1 : !kernel.array<?xsi32>
  %b = kernel.buffer "b" "rw" parameter=2 group=2 : !kernel.array<?xsi32>
  %n = kernel.dim(%a) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  program.for(%c0, %steps, %c1) "sequential" (%t: si32) {
    program.for(%c1, %n, %c1) "parallel" (%i: si32) {
      %left = kernel.sub(%i, %c1) : si32
      %v = kernel.load(%a, %left) : si32
      kernel.store(%b, %i, %v)
      kernel.loop_condition(%true)
    }
    program.for(%c0, %n, %c1) "parallel" (%i: si32) {
      %v = kernel.load(%b, %i) : si32
      %w = kernel.xor(%v, %t) : si32
      kernel.store(%a, %i, %w)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// Each column has an invocation, which runs down it with no barrier, a piece at a time.
// CHECK-LABEL: kernel.entry "interchanged:
// CHECK:       [[COLUMN:%\S+]] = kernel.id "global" axis=0
// CHECK:       kernel.if
// CHECK:         kernel.for
// CHECK-NOT:       kernel.{{for|barrier}}
// CHECK:           kernel.store(%m, {{%\S+}}, [[COLUMN]],
// CHECK-NOT:   kernel.barrier
// CHECK:       program.function "interchanged"
// CHECK:       program.limit "piece_cost"
// CHECK:       kernel.loop
// CHECK:         program.launch
program.function "interchanged" block=[1, 1, 1] parameters=("m": array<int32, 2>) {
  %m = kernel.buffer "m" "rw" parameter=0 group=0 : !kernel.array<?x?xsi32>
  %rows = kernel.dim(%m) axis=0 : si32
  %columns = kernel.dim(%m) axis=1 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  program.for(%c1, %rows, %c1) "interchangeable" depth=1 (%i: si32) {
    %above = kernel.sub(%i, %c1) : si32
    program.for(%c0, %columns, %c1) "parallel" (%j: si32) {
      %v = kernel.load(%m, %above, %j) : si32
      kernel.store(%m, %i, %j, %v)
      kernel.loop_condition(%true)
    }
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// A `while` with nothing parallel runs on one invocation. A launch takes a bounded number of rounds,
// and the host asks whether to go on.
// CHECK-LABEL: kernel.entry "serial:
// CHECK-NOT:   kernel.loop{{[( ]}}
// CHECK:       kernel.for
// CHECK:         kernel.load(%a
// CHECK:       program.function "serial"
// CHECK:       program.limit "piece_cost"
// CHECK:       kernel.loop
// CHECK:         program.launch{{.*}} serial="
// CHECK:         program.fetch
// CHECK:         kernel.loop_condition
program.function "serial" block=[1, 1, 1] parameters=("a": array<int32, 1>) {
  %a = kernel.buffer "a" "r" parameter=0 group=0 : !kernel.array<?xsi32>
  %c0 = kernel.constant 0 : si32
  %end = kernel.loop(%c0) : si32 (%at: si32) {
    %next = kernel.load(%a, %at) : si32
    %goes_on = kernel.ne(%next, %at) : i1
    kernel.loop_condition(%goes_on, %next)
  }
  program.result(%end) "[\"number\", \"int32\", false]"
  kernel.yield
}

// -----

// The host decides by a value from the device with one read. Nothing can fault, so there is no status.
// CHECK-LABEL: kernel.entry "decided:
// CHECK-NOT:   status
// CHECK:       program.function "decided"
// CHECK:       program.launch
// CHECK-NEXT:  program.fetch
// CHECK-NOT:   program.fetch
// CHECK:       kernel.if
// CHECK:         program.launch
program.function "decided" block=[1, 1, 1] parameters=("a": array<int32, 1>) {
  %a = kernel.buffer "a" "rw" parameter=0 group=0 : !kernel.array<?xsi32>
  %n = kernel.dim(%a) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  %first = kernel.load(%a, %c0) : si32
  %is_negative = kernel.lt(%first, %c0) : i1
  kernel.if(%is_negative) {
    program.for(%c0, %n, %c1) "parallel" (%i: si32) {
      kernel.store(%a, %i, %c0)
      kernel.loop_condition(%true)
    }
    kernel.yield
  }
  kernel.yield
}

// -----

// The host makes the check that it can. The grid trusts one that a kernel makes, so it first tests
// the status, which the call has cleared.
// CHECK-LABEL: kernel.entry "faulting:{{.*}} has_status
// CHECK:       kernel.check({{.*}}) "no such row"
// CHECK:       kernel.entry {{.*}} has_status
// CHECK:       [[WORD:%\S+]] = kernel.buffer "status"
// CHECK:       [[SEEN:%\S+]] = kernel.load([[WORD]],
// CHECK-NEXT:  [[IS_CLEAR:%\S+]] = kernel.eq([[SEEN]],
// CHECK-NEXT:  kernel.if([[IS_CLEAR]])
// CHECK:         kernel.store(%m
// CHECK:       program.function "faulting"
// CHECK:       kernel.check({{.*}}) "no rows"
// CHECK:       program.launch({{.*}}, %status) {{.*}} clears
// CHECK-NEXT:  program.launch({{.*}}, %status)
// CHECK:       program.launch({{.*}}, %status)
program.function "faulting" block=[1, 1, 1] parameters=("a": array<int32, 1>, "m": array<int32, 2>) {
  %a = kernel.buffer "a" "r" parameter=0 group=0 : !kernel.array<?xsi32>
  %m = kernel.buffer "m" "w" parameter=1 group=1 : !kernel.array<?x?xsi32>
  %rows = kernel.dim(%m) axis=0 : si32
  %columns = kernel.dim(%m) axis=1 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  %has_rows = kernel.lt(%c0, %rows) : i1
  kernel.check(%has_rows) "no rows" error="ValueError"
  %row = kernel.load(%a, %c0) : si32
  %ok = kernel.below(%row, %rows) : i1
  kernel.check(%ok) "no such row" error="IndexError"
  program.for(%c0, %columns, %c1) "parallel" (%j: si32) {
    kernel.store(%m, %row, %j, %c1)
    kernel.loop_condition(%true)
  }
  kernel.yield
}
