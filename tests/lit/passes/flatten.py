# RUN: cthreads-opt %s -p lower-exits,promote-locals,flatten | filecheck %s --strict-whitespace
from cthreads.gpu import Gpu


# Level 24 is indented by 50 columns. No branch lies deeper, and the last arm is still there.
# CHECK-NOT: {{^ {52,}kernel.if}}
# CHECK:     {{^ {52}kernel.print}} "27
# CHECK-NOT: {{^ {52,}kernel.if}}
@Gpu
def chain(n: int) -> None:
    if n == 0:
        print(0)
    elif n == 1:
        print(1)
    elif n == 2:
        print(2)
    elif n == 3:
        print(3)
    elif n == 4:
        print(4)
    elif n == 5:
        print(5)
    elif n == 6:
        print(6)
    elif n == 7:
        print(7)
    elif n == 8:
        print(8)
    elif n == 9:
        print(9)
    elif n == 10:
        print(10)
    elif n == 11:
        print(11)
    elif n == 12:
        print(12)
    elif n == 13:
        print(13)
    elif n == 14:
        print(14)
    elif n == 15:
        print(15)
    elif n == 16:
        print(16)
    elif n == 17:
        print(17)
    elif n == 18:
        print(18)
    elif n == 19:
        print(19)
    elif n == 20:
        print(20)
    elif n == 21:
        print(21)
    elif n == 22:
        print(22)
    elif n == 23:
        print(23)
    elif n == 24:
        print(24)
    elif n == 25:
        print(25)
    elif n == 26:
        print(26)
    elif n == 27:
        print(27)
