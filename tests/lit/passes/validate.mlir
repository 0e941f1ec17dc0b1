// RUN: cthreads-opt %s -p validate --split-input-file --verify-diagnostics | filecheck %s

kernel.entry "early" block=[64, 1, 1] {
  // CHECK: error: kernel.neg uses a value that is not defined before it
  %a = "kernel.neg"(%late) : (si32) -> si32
  %late = kernel.constant 1 : si32
  kernel.yield
}

// -----

kernel.entry "mixed" block=[64, 1, 1] {
  %i = kernel.constant 1 : si32
  %f = kernel.constant 1.0 : f32
  // CHECK:      error: kernel.add needs operands of one type
  // CHECK-NEXT: File "user.py", line 7
  %r = kernel.add(%i, %f) : f32 loc("user.py":7:3)
  kernel.yield
}

// -----

kernel.entry "bits" block=[64, 1, 1] {
  %f = kernel.constant 1.0 : f32
  // CHECK: error: kernel.xor is not defined for float32
  %r = kernel.xor(%f, %f) : f32
  kernel.yield
}

// -----

kernel.entry "read_only" block=[64, 1, 1] {
  %x = kernel.buffer "x" "r" binding=1 group=0 : !kernel.array<si32>
  %i = kernel.constant 0 : si32
  // CHECK: error: kernel.store is not among the declared accesses of 'x'
  kernel.store(%x, %i, %i)
  kernel.yield
}

// -----

kernel.entry "arms" block=[64, 1, 1] {
  %c = kernel.constant true : i1
  // CHECK: error: kernel.if must yield its result types from both arms
  %r = kernel.if(%c) : i1 {
    kernel.yield(%c)
  } else {
    kernel.yield
  }
  kernel.yield
}

// -----

kernel.entry "stray" block=[64, 1, 1] {
  // CHECK: error: kernel.break has nothing to leave
  kernel.break
  kernel.yield
}

// -----

kernel.entry "huge" block=[64, 1, 1] {
  // CHECK: error: local arrays need 80000 bytes for each invocation; the limit is 65536
  %p = kernel.private "p" size=20000 : !kernel.array<f32>
  kernel.yield
}

// -----

kernel.entry "promise" block=[64, 1, 1] {
  // CHECK: error: kernel.require is malformed
  kernel.require "f(n)"
  kernel.yield
}
