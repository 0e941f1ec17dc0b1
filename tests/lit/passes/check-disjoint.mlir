// RUN: cthreads-opt %s -p check-disjoint --verify-diagnostics

program.function "f" block=[1, 1, 1] parameters=("c": bool, "a": array<int32, 1>, "b": array<int32, 1>) {
  %c = kernel.parameter position=0 : i1
  %a = kernel.buffer "a" "rw" parameter=1 group=1 : !kernel.array<?xsi32>
  %b = kernel.buffer "b" "rw" parameter=2 group=2 : !kernel.array<?xsi32>
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %of_a = program.view(%a, %c0, %c1, %c1) rank=1 : si32
  %of_b = program.view(%b, %c0, %c1, %c1) rank=1 : si32
  %either = kernel.select(%c, %of_a, %of_b) : si32
  %x = program.open(%either) "x" dtype="int32" : !kernel.array<?xsi32>
  %y = program.open(%of_b) "y" dtype="int32" : !kernel.array<?xsi32>
  program.disjoint(%a, %y)
  // expected-error @+1 {{writes an argument that may overlap another}}
  program.disjoint(%x, %a)
  kernel.yield
}
