// RUN: cthreads-opt %s --verify-diagnostics --split-input-file

// expected-error @below {{program.function needs its parameters}}
program.function "f" block=[1, 1, 1] {
  kernel.yield
}

// -----

kernel.entry "k" block=[1, 1, 1] {
  // expected-error @below {{program.limit must be inside a program.function}}
  %most = program.limit "full_grid" : f64
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  // expected-error @below {{kernel.id must be inside a kernel}}
  %i = kernel.id "global" axis=0 : si32
  kernel.yield
}

// -----

kernel.entry "k" block=[1, 1, 1] parameters=() {
  kernel.yield
}
program.function "f" block=[1, 1, 1] parameters=("x": array<int32, 1>) {
  %x = kernel.buffer "x" "r" parameter=0 group=0 : !kernel.array<?xsi32>
  %one = kernel.constant 1 : si32
  %work = kernel.constant 1.0 : f64
  // expected-error @below {{kernel.load must be inside a kernel once the function is scheduled}}
  %n = kernel.load(%x, %one) : si32
  program.launch(%n, %one, %one, %work) "k"
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  %true = kernel.constant true : i1
  // expected-error @below {{program.for needs a depth if it is interchangeable, and only then}}
  program.for(%n, %n, %n) "interchangeable" (%i: si32) {
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// expected-error @below {{needs a vector of uint32 as its last parameter, the status}}
kernel.entry "k" block=[1, 1, 1] parameters=("x": array<int32, 1>) has_status {
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  // expected-error @below {{program.allocate does not give an array of float64}}
  %a = program.allocate(%n) "a" dtype="float64" : !kernel.array<?xf32>
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  // expected-error @below {{program.allocate needs a length of si32 for each axis}}
  %a = program.allocate(%n) "a" dtype="float32" : !kernel.array<?x?xf32>
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %none = kernel.constant 0 : si32
  // expected-error @below {{program.open does not give an array of complex64}}
  %a = program.open(%none) "a" dtype="complex64" : !kernel.array<?xf32>
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  %a = program.allocate(%n) "a" dtype="float32" : !kernel.array<?xf32>
  // expected-error @below {{program.view needs an origin, lengths and steps, all of si32}}
  %h = program.view(%a, %n, %n) rank=1 : si32
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  %a = program.allocate(%n) "a" dtype="complex64" : !kernel.array<?x2xf32>
  // expected-error @below {{program.view needs both a dtype and a byte, or neither}}
  %h = program.view(%a, %n) rank=0 dtype="float32" : si32
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  %a = program.allocate(%n) "a" dtype="float32" : !kernel.array<?xf32>
  // expected-error @below {{program.call takes its numbers and handles before its arrays}}
  program.call(%a, %n) "[]"
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  %a = program.allocate(%n) "a" dtype="float32" : !kernel.array<?xf32>
  // expected-error @below {{program.result takes numbers and handles}}
  program.result(%a) "[\"array\"]"
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %one = kernel.constant 1 : si32
  %work = kernel.constant 1.0 : f64
  // expected-error @below {{program.launch names the unknown kernel 'f'}}
  program.launch(%one, %one, %one, %work) "f"
  kernel.yield
}

// -----

kernel.entry "k" block=[1, 1, 1] parameters=("n": int32) {
  kernel.yield
}
program.function "f" block=[1, 1, 1] parameters=() {
  %one = kernel.constant 1 : si32
  %work = kernel.constant 1.0 : f64
  // expected-error @below {{program.launch needs an argument for each of the kernel's parameters}}
  program.launch(%one, %one, %one, %work) "k"
  kernel.yield
}

// -----

kernel.entry "k" block=[1, 1, 1] parameters=("n": int32) {
  kernel.yield
}
program.function "f" block=[1, 1, 1] parameters=() {
  %one = kernel.constant 1 : si32
  %work = kernel.constant 1.0 : f64
  // expected-error @below {{program.launch passes the wrong type for parameter 'n'}}
  program.launch(%one, %one, %one, %work, %work) "k"
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %n = kernel.constant 4 : si32
  %a = program.allocate(%n) "a" dtype="float32" : !kernel.array<?xf32>
  // expected-error @below {{program.fetch needs a vector of the type that it gives}}
  %first = program.fetch(%a) : si32
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %half = kernel.constant 0.5 : f32
  // expected-error @below {{program.release takes arrays and handles}}
  program.release(%half)
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %x = kernel.constant 0.5 : f32
  // expected-error @below {{program.begin_derivative needs one program.end_derivative}}
  %call = program.begin_derivative(%x) "reverse" : si32
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %x = kernel.constant 0.5 : f32
  %true = kernel.constant true : i1
  // expected-error @below {{program.begin_derivative must be in the same block as its end}}
  %call = program.begin_derivative(%x) "reverse" : si32
  kernel.if(%true) {
    program.end_derivative(%call, %x, %x)
    kernel.yield
  } else {
    kernel.yield
  }
  kernel.yield
}

// -----

program.function "f" block=[1, 1, 1] parameters=() {
  %x = kernel.constant 0.5 : f32
  // expected-error @below {{program.begin_derivative needs a seed for each value}}
  %call = program.begin_derivative(%x) "reverse" : si32
  program.end_derivative(%call, %x)
  kernel.yield
}
