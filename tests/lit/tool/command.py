# RUN: cthreads-opt %s --kernel second --emit spirv -o %t.spv
# RUN: spirv-val --target-env vulkan1.2 %t.spv

# Printed IR gives the same module, from the start or from half way.
# RUN: cthreads-opt %s --kernel second -p lower-exits,promote-locals | cthreads-opt - --emit spirv -o %t.again.spv
# RUN: spirv-diff %t.spv %t.again.spv --no-color | not grep '^[-+]'

# RUN: cthreads-opt - --kernel first -p lower-exits,promote-locals --print-between-passes < %s | filecheck %s
# CHECK:     // IR after lower-exits:
# CHECK:     kernel.entry "first"
# CHECK:     // IR after promote-locals:
# CHECK-NOT: second

# Files as Windows saves them: a byte order mark, CRLF, and a suffix in capitals.
# RUN: sed -e '1s/^/\xef\xbb\xbf/' -e 's/$/\r/' %s > %t.PY
# RUN: cthreads-opt %t.PY --kernel second | sed -e '1s/^/\xef\xbb\xbf/' -e 's/$/\r/' > %t.MLIR
# RUN: cthreads-opt %t.MLIR | filecheck %s --check-prefix=SAVED
# SAVED: kernel.entry "second"

# RUN: cthreads-opt --list-passes | filecheck %s --check-prefix=LIST
# LIST:      {{^}}bounds Removes the checks that cannot fail
# LIST-NEXT: Options: assume, denied
# LIST:      {{^}}print-uniformity Shows

# RUN: cthreads-opt %s -p lower-exits,promote-locals --time-passes 2>&1 >/dev/null | filecheck %s --check-prefix=TIME
# TIME:      ms {{.*}}% lower-exits
# TIME-NEXT: ms {{.*}}% promote-locals
# TIME-NEXT: ms 100.0% total

# A pass takes its options from the target, unless it is given them.
# RUN: cthreads-opt %s --kernel first --target minimal -p set-subgroup-sizes | filecheck %s --check-prefix=MINIMAL
# MINIMAL: subgroups=[4, 128]
# RUN: cthreads-opt %s --kernel first --target minimal -p 'set-subgroup-sizes{least=16}' | filecheck %s --check-prefix=GIVEN
# GIVEN: subgroups=[16, 128]

# RUN: echo 'kernel.oops() // expected-error {{not registered}}' | cthreads-opt - --verify-diagnostics

# RUN: not cthreads-opt %s --emit spirv 2>&1 | filecheck %s --check-prefix=WHICH
# WHICH: error: SPIR-V needs exactly one kernel; choose it with --kernel
# RUN: not cthreads-opt %s --kernel third 2>&1 | filecheck %s --check-prefix=NAME
# NAME: has no kernel 'third'; it has first, second
# RUN: not cthreads-opt %s -p tidy 2>&1 | filecheck %s --check-prefix=PASS
# PASS: error: there is no pass 'tidy'; choose from default, set-subgroup-sizes, validate
# RUN: not cthreads-opt %t.missing.mlir 2>&1 | filecheck %s --check-prefix=FILE
# FILE: error: {{.*}}No such file
# RUN: echo 'kernel.entry oops' | not cthreads-opt - 2>&1 | filecheck %s --check-prefix=PARSE
# PARSE:     error: <stdin>:1:
# PARSE-NOT: Traceback
from cthreads.gpu import GlobalIdx, Gpu


@Gpu
def first() -> None:
    pass


@Gpu
def second(x: list[int]) -> None:
    x[GlobalIdx.x] = 1


if __name__ == "__main__":
    raise SystemExit("cthreads-opt must not run this")
