// RUN: cthreads-opt %s -p 'set-subgroup-sizes,bounds' | filecheck %s --check-prefix USUAL
// RUN: cthreads-opt %s -p 'set-subgroup-sizes{least=4},bounds' | filecheck %s --check-prefix FOUR

// A block of 64 has at most 8 subgroups of 8 lanes, but 16 subgroups of 4.
kernel.entry "k" block=[64, 1, 1] {
  %index = kernel.id "subgroup_index" axis=0 : si32
  %eight = kernel.constant 8 : si32
  %fits = kernel.below(%index, %eight) : i1
  kernel.check(%fits) "out of range" error="IndexError"
  kernel.yield
}
// USUAL:     block=[64, 1, 1] {
// USUAL-NOT: kernel.check
// FOUR:      block=[64, 1, 1] subgroups=[4, 64] {
// FOUR:      kernel.check
