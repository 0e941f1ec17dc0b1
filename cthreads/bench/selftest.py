"""Quick checks that a device gives right answers."""

from __future__ import annotations

import json

import numpy as np

from cthreads.bench.catalog import COMMANDS
from cthreads.bench.harness import measure
from cthreads.bench.jobs import Request
from cthreads.bench.kernels.sums import reduction
from cthreads.bench.kernels.tiles import padded
from cthreads.bench.records import Record, origin_of, to_cell
from cthreads.bench.session import WRONG
from cthreads.bench.workbench import Workbench
from cthreads.bench.writers import csv_line
from cthreads.gpu import CThreadsGPUError, device_info

# No size is a whole number of tiles, and no workgroup is too large for any device.
CHECKS: dict[str, dict[str, object]] = {
    "reduction": {"n": 100_003, "variant": "tree"},
    "scan": {"n": 100_003},
    "matmul": {"m": 67, "n": 83, "k": 45, "variant": "tiled8"},
}


def selftest(format_: str) -> int:
    origin = origin_of(device_info())
    cases = [_check(name) for name in CHECKS]
    ok = all(case["ok"] for case in cases)
    if format_ == "json":
        print(json.dumps({"selftest": True, "ok": ok, "cases": cases, **origin}))
    elif format_ == "csv":
        print(csv_line(names := ("name", "ok", "detail")))
        for case in cases:
            print(csv_line([to_cell(case.get(name)) for name in names]))
    else:
        for case in cases:
            outcome = "ok" if case["ok"] else f"fail ({case['detail']})"
            print(f"selftest {case['name']}: {outcome}")
        print(f"selftest overall: {'ok' if ok else 'fail'}")
    return 0 if ok else WRONG


def _check(name: str) -> Record:
    try:
        request = Request(COMMANDS[name], {**CHECKS[name], "iters": 1, "warmup": 0})
        detail = measure(request.jobs(device_info())[0].case).mistake
    except CThreadsGPUError as error:
        detail = error.detail
    return {"name": name, "ok": not detail} | ({"detail": detail} if detail else {})


def sum_ones(given: str) -> int:
    request = Request(COMMANDS["reduction"], {"n": [given], "variant": "tree"})
    n = vars(request.jobs(device_info())[0].case)["n"]
    ones = np.zeros(padded(n), np.int32)
    ones[:n] = 1
    with Workbench("private") as bench:
        out = bench.output(1)
        reduction("tree", bench.arena, bench.resident(ones), out)()
        bench.arena.sync()
    print(f"reduction sum(n={n}) = {out[0]:.1f} (expected {ones.sum():.1f})")
    return 0 if out[0] == ones.sum() else WRONG
