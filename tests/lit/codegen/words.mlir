// RUN: cthreads-opt %s -p verify --emit spvasm | filecheck %s

// A float64 is taken apart into two words, and put together, with no 64-bit integer.
// CHECK-NOT: OpCapability Int64
// CHECK:     [[LOW:%[0-9]+]] = OpCompositeExtract %uint {{%[0-9]+}} 0
// CHECK:     [[HIGH:%[0-9]+]] = OpCompositeExtract %uint {{%[0-9]+}} 1
// CHECK:     OpCompositeConstruct %v2uint [[HIGH]] [[LOW]]
kernel.entry "swap" block=[32, 1, 1] {
  %x = kernel.buffer "x" "w" binding=1 group=0 : !kernel.array<f64>
  %v = kernel.argument "v" offset=0 : f64
  %zero = kernel.constant 0 : si32
  %low = kernel.low_word(%v) : ui32
  %high = kernel.high_word(%v) : ui32
  %swapped = kernel.from_words(%high, %low) : f64
  kernel.store(%x, %zero, %swapped)
  kernel.yield
}
