// RUN: cthreads-opt %s -p fuse-multiply-add | filecheck %s

kernel.entry "fuse" block=[64, 1, 1] {
  %a = kernel.argument "a" offset=0 : f32
  %b = kernel.argument "b" offset=4 : f32
  // CHECK:      [[MINUS:%\S+]] = kernel.neg(%a)
  // CHECK-NEXT: %r = kernel.fma([[MINUS]], %b, %a)
  %p = kernel.mul(%a, %b) : f32
  %r = kernel.sub(%a, %p) : f32
  // A product that is needed anyway is not computed twice, and `q - q` stays zero.
  // CHECK-NEXT: %kept = kernel.mul(%b, %b)
  // CHECK-NEXT: %s = kernel.add(%kept, %a)
  // CHECK-NEXT: %q = kernel.mul(%a, %a)
  // CHECK-NEXT: %t = kernel.sub(%q, %q)
  %kept = kernel.mul(%b, %b) : f32
  %s = kernel.add(%kept, %a) : f32
  %q = kernel.mul(%a, %a) : f32
  %t = kernel.sub(%q, %q) : f32
  kernel.print(%r, %s, %t, %kept) "{} {} {} {}"
  kernel.yield
}
