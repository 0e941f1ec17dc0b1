# Printed IR can be read again, whatever letters its paths, names and messages have.
# RUN: mkdir -p "%t/fö 日本" && cp %s "%t/fö 日本/größe.py"
# RUN: cthreads-opt "%t/fö 日本/größe.py" --print-debuginfo > %t.mlir
# RUN: cthreads-opt %t.mlir --print-debuginfo | diff %t.mlir -
# RUN: filecheck %s < %t.mlir
# CHECK: kernel.entry "gr\C3\B6\C3\9Fe"
# CHECK: kernel.print({{.*}}) "\C3\A9 \22{}\22\0A" loc("gr\C3\B6\C3\9Fe"("{{.*}}f\C3\B6 \E6\97\A5

# RUN: sed 's/C3/FF/' %t.mlir | not cthreads-opt - 2>&1 | filecheck %s --check-prefix=BYTES
# BYTES:     error: <stdin>:
# BYTES-NOT: Traceback

from cthreads.gpu import Gpu


@Gpu
def größe(é: int) -> None:
    print(f'é "{é}"')
