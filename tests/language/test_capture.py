"""A kernel follows its globals, closure values and helpers, within a run and between runs."""

import os
import subprocess
import sys
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from cthreads.compiler.facts import Facts
from cthreads.gpu import Gpu, GpuCompileError, gpu

PROGRAM = """
import sys
from cthreads.gpu import GlobalIdx, Gpu, gpu
import settings

NAMES = {{"b", "a", "c"}}

@Gpu
def kernel(n: int, x: list[int]) -> None:
    a, b = GlobalIdx.x, {literal}
    while a < n and "a" in NAMES:
        a, b = a + 1, b + 0
        if a == n:
            x[0] = b + settings.helper(settings.SCALE)

x = [0]
gpu(kernel, 1, x).join()
print(x[0], "xdsl" in sys.modules)
"""


def result(run, kernel):
    out = [0]
    run(kernel, out)
    return out[0]


def test_rebinding_within_a_run(run, module_from):
    module = module_from(
        """
        SCALE, TABLE, ARRAY, OPTIONS = 1, [1, [2]], np.array([3], np.int32), {"k": 4}

        class Config:
            bias = 5

        config = Config()

        def helper(settings, extra=6):
            return settings.bias + extra

        @Gpu
        def kernel(out: list[int]) -> None:
            out[0] = SCALE + TABLE[1][0] + ARRAY[0] + OPTIONS["k"] + helper(config) + abs(-7)
        """
    )
    changes = [
        "pass",
        "SCALE = 100",
        "TABLE[1][0] = 200",
        "ARRAY[0] = 300",
        "OPTIONS['k'] = 400",
        "Config.bias = 500",
        "config.bias = 600",
        "helper.__defaults__ = (700,)",
        "abs = int",
        "SCALE = 1",
    ]
    for change in changes:
        exec(change, vars(module))
        want = [0]
        module.kernel(want)
        assert result(run, module.kernel) == want[0], change
    module.helper = lambda settings: 9
    assert result(run, module.kernel) == 1 + 200 + 300 + 400 + 9 - 7


def test_a_struct_beside_a_module_of_helpers_is_examined_once(run, module_from, monkeypatch):
    module = module_from(
        """
        from cthreads import Threadable

        @Threadable
        class Point:
            x: int

        @Gpu
        def kernel(point: Point, out: list[int]) -> None:
            out[0] = helpers.double(point.x)
        """
    )
    module.helpers, out = module_from("def double(x): return 2 * x"), [0]
    run(module.kernel, module.Point(1), out)
    monkeypatch.setattr(Facts, "renew", lambda _: pytest.fail("examined again"))
    run(module.kernel, module.Point(2), out)
    assert out == [4]


def test_closures_of_one_function_stay_apart(run):
    def make(value):
        @Gpu
        def kernel(out: list[int]) -> None:
            out[0] = value

        def change(new):
            nonlocal value
            value = new

        return kernel, change

    (first, change), (second, _) = make(1), make(2)
    assert (result(run, first), result(run, second)) == (1, 2)
    change(3)
    assert (result(run, first), result(run, second)) == (3, 2)


def test_lambdas_that_share_a_line(run):
    pair = (lambda v: v + 1, lambda v: v * 10, lambda: 5, lambda: 6)

    @Gpu
    def kernel(out: list[int]) -> None:
        out[0] = pair[1](pair[0](2)) + pair[2]()

    assert result(run, kernel) == 35


def test_equal_constants_of_different_types_stay_apart(run):
    space = types.SimpleNamespace(zero=0.0)

    @Gpu
    def kernel(out: list[float]) -> None:
        out[0] = 1.0 / space.zero

    for space.zero in (0.0, -0.0):
        out = [0.0]
        run(kernel, out)
        assert out[0] == np.copysign(np.inf, space.zero)


@pytest.mark.parametrize(
    "value", ["17", "(lambda v: v + 17)(0)", "sum(17 for _ in out)", "out[0] in {0, 5, 17}"]
)
def test_a_file_edited_after_import_is_not_compiled_by_mistake(module_from, value):
    module = module_from(f"@Gpu\ndef kernel(out: list[int]) -> None:\n    out[0] = {value}\n")
    with open(module.__file__, "r+") as file:
        text = file.read()
        file.seek(0)
        file.write(text.replace("17", "222"))
    with pytest.raises(GpuCompileError, match="changed since it was imported"):
        gpu(module.kernel, [0])


class Project:
    def __init__(self, folder):
        self.folder, self.cache = folder / "project", folder / "cache"
        self.folder.mkdir()

    def run(self, literal=1, scale=10, factor=1, hash_seed=0):
        (self.folder / "main.py").write_text(PROGRAM.format(literal=literal))
        helper = f"SCALE = {scale}\n\ndef helper(v):\n    return v * {factor}\n"
        (self.folder / "settings.py").write_text(helper)
        return self.start(hash_seed)

    def start(self, hash_seed):
        environment = {"CTHREADS_CACHE_DIR": str(self.cache), "PYTHONHASHSEED": str(hash_seed)}
        done = subprocess.run(
            [sys.executable, "-B", self.folder / "main.py"],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, done.stderr
        value, compiled = done.stdout.split()
        return int(value), compiled == "True"

    def entries(self):
        return {path: path.read_bytes() for path in self.cache.glob("programs/*")}


def test_the_cache_follows_every_change_between_runs(tmp_path):
    project = Project(tmp_path)
    assert project.run() == (11, True)
    assert project.run(hash_seed=1) == (11, False)
    assert project.run(literal=2) == (12, True)
    assert project.run(scale=20) == (21, True)
    assert project.run(factor=3) == (31, True)
    assert sorted(os.listdir(project.folder)) == ["main.py", "settings.py"]


def test_only_one_of_several_processes_compiles(tmp_path):
    project = Project(tmp_path)
    project.run()
    for path in project.entries():
        path.unlink()
    with ThreadPoolExecutor(3) as pool:
        assert sorted(pool.map(project.start, range(3))) == [(11, False), (11, False), (11, True)]


def test_a_damaged_entry_is_rebuilt_byte_for_byte(tmp_path):
    project = Project(tmp_path)
    project.run()
    entries = project.entries()
    assert entries
    for hash_seed, damage in enumerate([lambda b: b[:-8], lambda b: b[:-1] + b"\xff"], 1):
        for path, data in entries.items():
            path.write_bytes(damage(data))
        assert project.run(hash_seed=hash_seed) == (11, True)
        assert project.entries() == entries


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path):
    project = Project(tmp_path)
    project.cache.write_text("a file where the folder should be")
    assert project.run() == (11, True)
