// RUN: cthreads-opt %s -p lower-checks --split-input-file | filecheck %s

// CHECK-LABEL: "alone"
// CHECK:       kernel.if({{%\S+}}) {
// CHECK-NEXT:    kernel.fault(%i) "bad {}" error="IndexError"
// CHECK-NEXT:    kernel.halt
kernel.entry "alone" block=[64, 1, 1] {
  %i = kernel.id "global" axis=0 : si32
  %n = kernel.argument "n" offset=0 : si32
  %ok = kernel.lt(%i, %n) : i1
  kernel.check(%ok, %i) "bad {}" error="IndexError"
  kernel.yield
}

// -----

// The faulted invocation still attends the barrier, and does nothing else.
// CHECK-LABEL: "in_company"
// CHECK-NOT:   kernel.halt
// CHECK:       kernel.fault
// CHECK-NOT:   kernel.halt
// CHECK:       {{^    }}kernel.barrier
// CHECK-NEXT:  kernel.if(%ok) {
// CHECK-NEXT:    kernel.print
kernel.entry "in_company" block=[64, 1, 1] {
  %i = kernel.id "global" axis=0 : si32
  %n = kernel.argument "n" offset=0 : si32
  %ok = kernel.lt(%i, %n) : i1
  kernel.check(%ok, %i) "bad {}" error="IndexError"
  kernel.barrier
  kernel.print "after"
  kernel.yield
}
