# RUN: cthreads-opt %s -p lower-exits,promote-locals,clean-up,legalize,clean-up | filecheck %s
from cthreads.gpu import Gpu, shared


# CHECK-LABEL: kernel.entry "by_powers_of_two"
# CHECK:       kernel.shr(%a
# CHECK-NEXT:  kernel.and(%a
# CHECK-NEXT:  kernel.print
@Gpu
def by_powers_of_two(a: int) -> None:
    print(a // 8, a % 8)


# One unsigned division serves both.
# CHECK-LABEL: kernel.entry "by_anything"
# CHECK-NOT:   {{kernel.(floordiv|mod)}}
# CHECK:       kernel.quot
# CHECK-NOT:   {{kernel.(floordiv|mod|quot|rem)}}
@Gpu
def by_anything(a: int, b: int) -> None:
    print(a // b, a % b)


# `k += 3` could wrap past `stop`, so the loop looks at the distance left instead.
# CHECK-LABEL: kernel.entry "stepping"
# CHECK:       kernel.loop
# CHECK:       kernel.sub(%stop
# CHECK:       kernel.below
@Gpu
def stepping(stop: int) -> None:
    for k in range(0, stop, 3):
        print(k)


# CHECK-LABEL: kernel.entry "zeroing"
# CHECK-NOT:   kernel.clear
# CHECK:       kernel.id "local"
# CHECK:       kernel.store(%a
@Gpu
def zeroing() -> None:
    a = shared(float, 100)
    print(a[0])
