// RUN: cthreads-opt %s -p parallelize --split-input-file --verify-diagnostics | filecheck %s

program.function "f" block=[1, 1, 1] parameters=("k": int32, "a": array<int32, 1>, "h": array<int32, 1>, "m": array<int32, 2>) {
  // CHECK: kernel.require "{{.*}}100 <= k
  %k = kernel.parameter position=0 : si32
  %a = kernel.buffer "a" "rw" parameter=1 group=1 : !kernel.array<?xsi32>
  %h = kernel.buffer "h" "rw" parameter=2 group=2 : !kernel.array<?xsi32>
  %m = kernel.buffer "m" "rw" parameter=3 group=3 : !kernel.array<?x?xsi32>
  %c0 = kernel.constant 0 : si32
  %c1 = kernel.constant 1 : si32
  %n = kernel.constant 100 : si32
  %true = kernel.constant true : i1

  // a[i + k] = a[i], under the precondition above
  // CHECK: "parallel" (%far: si32)
  kernel.for(%c0, %n, %c1) (%far: si32) {
    %v = kernel.load(%a, %far) : si32
    %to = kernel.add(%far, %k) : si32
    kernel.store(%a, %to, %v)
    kernel.loop_condition(%true)
  }
  // CHECK: "sequential" reason="{{.*}} may write an element of `a` that {{.*}} reads in another round" (%next: si32)
  kernel.for(%c0, %n, %c1) (%next: si32) {
    %v = kernel.load(%a, %next) : si32
    %to = kernel.add(%next, %c1) : si32
    kernel.store(%a, %to, %v)
    kernel.loop_condition(%true)
  }
  // h[a[i]] += 1
  // CHECK:      "parallel" (%counting: si32)
  // CHECK-NEXT:   %bin = kernel.load(%a
  // CHECK-NEXT:   kernel.atomic(%h, %bin, %c1) "add"
  // CHECK-NEXT:   kernel.loop_condition
  kernel.for(%c0, %n, %c1) (%counting: si32) {
    %bin = kernel.load(%a, %counting) : si32
    %old = kernel.load(%h, %bin) : si32
    %new = kernel.add(%old, %c1) : si32
    kernel.store(%h, %bin, %new)
    kernel.loop_condition(%true)
  }
  // h[i] += 1 needs no atomic.
  // CHECK:     "parallel" (%apart: si32)
  // CHECK-NOT:   kernel.atomic
  kernel.for(%c0, %n, %c1) (%apart: si32) {
    %old = kernel.load(%h, %apart) : si32
    %new = kernel.add(%old, %c1) : si32
    kernel.store(%h, %apart, %new)
    kernel.loop_condition(%true)
  }
  // h[a[i]] = k stores one value, so the order cannot show. With h[a[i]] = i it can, unless the
  // author promises otherwise.
  // CHECK: "parallel" (%marking: si32)
  // CHECK: "sequential" reason="{{.*}} may write one element of `h` in two rounds" (%scattering: si32)
  // CHECK: "parallel" (%promising: si32)
  kernel.for(%c0, %n, %c1) (%marking: si32) {
    %to = kernel.load(%a, %marking) : si32
    kernel.store(%h, %to, %k)
    kernel.loop_condition(%true)
  }
  kernel.for(%c0, %n, %c1) (%scattering: si32) {
    %to = kernel.load(%a, %scattering) : si32
    kernel.store(%h, %to, %scattering)
    kernel.loop_condition(%true)
  }
  program.for(%c0, %n, %c1) "promised" (%promising: si32) {
    %to = kernel.load(%a, %promising) : si32
    kernel.store(%h, %to, %promising)
    kernel.loop_condition(%true)
  }
  // CHECK: "parallel" : si32 ({{.*}}, %sum: si32)
  // CHECK: "sequential" reason="{{.*}} hands `rest` on to the next round, which is no reduction"
  %0 = kernel.for(%c0, %n, %c1, %c0) : si32 (%i: si32, %sum: si32) {
    %more = kernel.add(%sum, %i) : si32
    kernel.loop_condition(%true, %more)
  }
  %1 = kernel.for(%c0, %n, %c1, %c0) : si32 (%i: si32, %rest: si32) {
    %turned = kernel.sub(%i, %rest) : si32
    kernel.loop_condition(%true, %turned)
  }
  // CHECK: "sequential" reason="{{.*}} prints"
  kernel.for(%c0, %n, %c1) (%i: si32) {
    kernel.print(%i) "{}"
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

// CHECK-LABEL: kernel.entry "left_alone"
// CHECK:       kernel.for
kernel.entry "left_alone" block=[64, 1, 1] {
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  kernel.for(%c1, %c1, %c1) (%i: si32) {
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

program.function "dependent" block=[1, 1, 1] parameters=("a": array<int32, 1>) {
  %a = kernel.buffer "a" "rw" parameter=0 group=0 : !kernel.array<?xsi32>
  %c1 = kernel.constant 1 : si32
  %n = kernel.constant 100 : si32
  %true = kernel.constant true : i1
  program.for(%c1, %n, %c1) "promised" (%i: si32) {
    %before = kernel.sub(%i, %c1) : si32
    // expected-note @below {{reads it here}}
    %v = kernel.load(%a, %before) : si32
    // expected-error @below {{one round writes an element of `a` that another reads}}
    kernel.store(%a, %i, %v)
    kernel.loop_condition(%true)
  }
  kernel.yield
}

// -----

program.function "carrying" block=[1, 1, 1] parameters=("n": int32) {
  %n = kernel.parameter position=0 : si32
  %c1 = kernel.constant 1 : si32
  %true = kernel.constant true : i1
  %0 = program.for(%c1, %n, %c1, %c1) "promised" : si32 (%i: si32, %rest: si32) {
    // expected-error @below {{hands `rest` on to the next round, which is no reduction}}
    %turned = kernel.sub(%i, %rest) : si32
    kernel.loop_condition(%true, %turned)
  }
  kernel.yield
}
