// RUN: cthreads-opt %s --split-input-file --verify-diagnostics -p 'refuse-races{assume=false}'

program.function "own elements" block=[1, 1, 1] parameters=("x": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %one = kernel.constant 1.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x) "reverse" : si32
  program.for(%c0, %n, %c1) "parallel" reason="the grid of a kernel" (%i: si32) {
    %a = kernel.load(%x, %i) : f32
    kernel.store(%x, %i, %a)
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

program.function "a neighbour's" block=[1, 1, 1] parameters=("x": array<float32, 1>) {
  %x = kernel.buffer "x" "rw" parameter=0 group=0 : !kernel.array<?xf32>
  %n = kernel.dim(%x) axis=0 : si32
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %one = kernel.constant 1.0 : f32
  %true = kernel.constant true : i1
  %call = program.begin_derivative(%x) "reverse" : si32
  program.for(%c1, %n, %c1) "parallel" reason="the grid of a kernel" (%i: si32) {
    %left = kernel.sub(%i, %c1) : si32
    // expected-note@+1 {{the other invocation reads it here}}
    %a = kernel.load(%x, %left) : f32
    // expected-error@+1 {{one invocation may write an element of `x` that another reads}}
    kernel.store(%x, %i, %a)
    kernel.loop_condition(%true)
  }
  %y = kernel.load(%x, %c0) : f32
  program.end_derivative(%call, %y, %one)
  %dx = program.shadow_array(%x) "shadow" dtype="float32" : !kernel.array<?xf32>
  %first = kernel.load(%dx, %c0) : f32
  kernel.print(%first) "{}"
  kernel.yield
}
