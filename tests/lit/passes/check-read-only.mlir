// RUN: cthreads-opt %s -p check-read-only --verify-diagnostics

program.function "f" block=[1, 1, 1] parameters=("c": bool, "a": array<int32, 1>) {
  %c = kernel.parameter position=0 : i1
  %a = kernel.buffer "a" "rw" parameter=1 group=1 : !kernel.array<?xsi32>
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %plain = program.view(%a, %c0, %c1, %c1) rank=1 : si32
  // expected-note @+1 {{the view is from}}
  %broadcast = program.view(%a, %c0, %c1, %c0) rank=1 read_only : si32
  %either = kernel.select(%c, %plain, %broadcast) : si32
  %x = program.open(%plain) "x" dtype="int32" : !kernel.array<?xsi32>
  %y = program.open(%either) "y" dtype="int32" : !kernel.array<?xsi32>
  %v = kernel.load(%y, %c0) : si32
  kernel.store(%x, %c0, %v)
  // expected-error @+1 {{may write to a view that is read-only}}
  kernel.store(%y, %c0, %v)
  kernel.yield
}
