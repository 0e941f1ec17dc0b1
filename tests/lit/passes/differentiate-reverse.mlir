// RUN: cthreads-opt %s --split-input-file --verify-diagnostics -p 'differentiate{optimize=false}' | filecheck %s

// A linear step needs nothing of what it overwrites. Its adjoint takes, clears, and adds.
// CHECK-LABEL: program.function "linear"
// CHECK-NOT:   "tape"
// CHECK:       %d_x = program.allocate
// CHECK:       kernel.atomic(%d_x, {{.*}}) "add"
// CHECK:       program.for({{.*}}) "parallel" (%[[I:.*]]: si32)
// CHECK-NEXT:    %[[G:.*]] = kernel.load(%d_x, %[[I]])
// CHECK-NEXT:    kernel.store(%d_x, %[[I]],
// CHECK-NEXT:    %[[TWICE:.*]] = kernel.add(%[[G]], %[[G]])
// CHECK-NEXT:    kernel.atomic(%d_x, %[[I]], %[[TWICE]]) "add"
program.function "linear" block=[1, 1, 1] parameters=("x": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %one = kernel.constant 1.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x) "reverse" : si32
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    %a = kernel.load(%x, %i) : f32
    %b = kernel.add(%a, %a) : f32
    kernel.store(%x, %i, %b)
    kernel.loop_condition(%true)
  }
  %y = kernel.load(%x, %c0) : f32
  program.end_derivative(%call, %y, %one)
  %dx = program.shadow_array(%x) "shadow" dtype="float32" : !kernel.array<?xf32>
  %first = kernel.load(%dx, %c0) : f32
  kernel.print(%first) "{}"
  kernel.yield
}

// -----

// A square needs its operand, so the elements are saved, and put back before its adjoint.
// CHECK-LABEL: program.function "square"
// CHECK:       %[[TAPE:.*]] = program.allocate({{.*}}) "tape"
// CHECK:         kernel.store(%[[TAPE]],
// CHECK:         kernel.store(%x,
// CHECK:         %[[OLD:.*]] = kernel.load(%[[TAPE]],
// CHECK-NEXT:    kernel.store(%x, %{{.*}}, %[[OLD]])
// CHECK:       program.for({{.*}}) "parallel"
// CHECK-NEXT:    kernel.load(%x,
// CHECK-NEXT:    kernel.load(%d_x,
program.function "square" block=[1, 1, 1] parameters=("x": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %one = kernel.constant 1.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x) "reverse" : si32
  program.for(%c0, %n, %c1) "parallel" (%i: si32) {
    %a = kernel.load(%x, %i) : f32
    %b = kernel.mul(%a, %a) : f32
    kernel.store(%x, %i, %b)
    kernel.loop_condition(%true)
  }
  %y = kernel.load(%x, %c0) : f32
  program.end_derivative(%call, %y, %one)
  %dx = program.shadow_array(%x) "shadow" dtype="float32" : !kernel.array<?xf32>
  %first = kernel.load(%dx, %c0) : f32
  kernel.print(%first) "{}"
  kernel.yield
}

// -----

// A `while` is run to count its rounds, run again onto a tape, and then run backwards.
// CHECK-LABEL: program.function "while"
// CHECK:       %{{.*}}, %[[TRIPS:.*]] = kernel.loop(
// CHECK:       %[[TAPE:.*]] = program.allocate(%[[TRIPS]], {{.*}}) "tape"
// CHECK:       kernel.for(%{{.*}}, %[[TRIPS]],
// CHECK-NEXT:    kernel.store(%[[TAPE]],
// CHECK:       %[[LAST:.*]] = kernel.add(%[[TRIPS]],
// CHECK-NEXT:  kernel.for(%[[LAST]],
// CHECK-NEXT:    kernel.load(%[[TAPE]],
program.function "while" block=[1, 1, 1] parameters=("x": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %one = kernel.constant 1.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x) "reverse" : si32
  %start = kernel.load(%x, %c0) : f32
  %y = kernel.loop(%start) : f32 (%a: f32) {
    %root = kernel.sqrt(%a) : f32
    %again = kernel.lt(%one, %root) : i1
    kernel.loop_condition(%again, %root)
  }
  program.end_derivative(%call, %y, %one)
  %dx = program.shadow_array(%x) "shadow" dtype="float32" : !kernel.array<?xf32>
  %first = kernel.load(%dx, %c0) : f32
  kernel.print(%first) "{}"
  kernel.yield
}

// -----

program.function "bits" block=[1, 1, 1] parameters=("x": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %one = kernel.constant 1.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x) "reverse" : si32
  %a = kernel.load(%x, %c0) : f32
  // expected-error@+1 {{a float that is computed from the bits of another has no derivative}}
  %word = kernel.bitcast(%a) : si32
  %next = kernel.add(%word, %c1) : si32
  %y = kernel.bitcast(%next) : f32
  program.end_derivative(%call, %y, %one)
  %dx = program.shadow_array(%x) "shadow" dtype="float32" : !kernel.array<?xf32>
  %first = kernel.load(%dx, %c0) : f32
  kernel.print(%first) "{}"
  kernel.yield
}
