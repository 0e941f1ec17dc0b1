// RUN: cthreads-opt %s -p 'emulate-narrow-numbers{lacking=int8,float16},clean-up' | filecheck %s

// CHECK-LABEL: kernel.entry "integers"
kernel.entry "integers" block=[64, 1, 1] {
  %a = kernel.argument "a" offset=0 : ui8
  %b = kernel.argument "b" offset=4 : si8
  // CHECK:      [[SUM:%.*]] = kernel.add(%a, %a) : ui32
  // CHECK-NEXT: kernel.and([[SUM]], {{.*}}) : ui32
  %sum = kernel.add(%a, %a) : ui8
  // CHECK-NEXT: [[SQUARE:%.*]] = kernel.mul(%b, %b) : si32
  // CHECK-NEXT: [[HIGH:%.*]] = kernel.shl([[SQUARE]], [[SPARE:%.*]]) : si32
  // CHECK-NEXT: %square = kernel.shr([[HIGH]], [[SPARE]]) : si32
  %square = kernel.mul(%b, %b) : si8
  // A minimum cannot leave the range.
  // CHECK-NEXT: kernel.min(%b, %square) : si32
  // CHECK-NEXT: kernel.print
  %least = kernel.min(%b, %square) : si8
  kernel.print(%sum, %least) "{} {}"
  kernel.yield
}

// CHECK-LABEL: kernel.entry "halves"
// CHECK:       kernel.argument "h" offset=0 : f32
// CHECK-NOT:   f16
// CHECK:       kernel.print({{.*}}) "{}" halves=[0]
kernel.entry "halves" block=[64, 1, 1] {
  %h = kernel.argument "h" offset=0 : f16
  %twice = kernel.add(%h, %h) : f16
  kernel.print(%twice) "{}"
  kernel.yield
}
