"""What a graph records. The validation layer ignores write after write, so these count too."""

import os
import random
from dataclasses import replace

import numpy as np
import pytest
from numpy.typing import NDArray

from cthreads.gpu import GlobalIdx, Gpu, GpuArena, GpuGraph, gpu
from cthreads.gpu.launch.devices import current_device

WIDTH = 64
"""A row of this many elements starts where any device can bind it."""

_MARKS = {"vkCmdDispatch": "d", "vkCmdPipelineBarrier": "|", "vkCmdFillBuffer": "0"}


@Gpu
def step(source: NDArray[np.uint32], target: NDArray[np.uint32]) -> None:
    if GlobalIdx.x < len(target):
        target[GlobalIdx.x] = 3 * source[GlobalIdx.x] + 1


class Spy:
    """Stands in for the Vulkan library, and notes the name of each function that is called."""

    def __init__(self, lib):
        self._lib, self.calls = lib, []

    def __getattr__(self, name):
        def call(*arguments):
            self.calls.append(name)
            return getattr(self._lib, name)(*arguments)

        return call


@pytest.fixture
def spy(monkeypatch, work_takes):
    work_takes(1e-6)
    device = current_device()
    spy = Spy(device._vk.lib)
    monkeypatch.setattr(device._vk, "lib", spy)
    return spy


def replayed(spy, moves, times=1):
    """The commands for `row[target] = f(row[source])` over these pairs, after checking the rows."""
    table = np.arange(6 * WIDTH, dtype=np.uint32).reshape(6, WIDTH)
    expected = table.copy()
    for source, target in moves * times:
        expected[target] = 3 * expected[source] + 1
    with GpuArena() as arena:
        arena.bind(table=table)
        with GpuGraph() as graph:
            for source, target in moves:
                gpu(step, table[source], table[target])
        spy.calls.clear()
        job = graph.launch(times)
        calls = spy.calls[:]
        job.join()
    np.testing.assert_array_equal(table, expected)
    return calls


def picture(calls):
    return "".join(_MARKS.get(name, "") for name in calls)


@pytest.mark.parametrize(
    ("moves", "commands"),
    [
        pytest.param([(0, 1), (2, 3), (4, 5)], "ddd|", id="apart"),
        pytest.param([(0, 1), (0, 2), (0, 3)], "ddd|", id="read after read"),
        pytest.param([(0, 1), (1, 2)], "d|d|", id="read after write"),
        pytest.param([(0, 1), (2, 0)], "d|d|", id="write after read"),
        pytest.param([(0, 1), (2, 1)], "d|d|", id="write after write"),
        pytest.param([(0, 1), (1, 2), (1, 3), (2, 0)], "d|dd|d|", id="fork"),
        pytest.param([(0, 1), (1, 2), (3, 4), (4, 5)], "dd|dd|", id="two chains"),
    ],
)
def test_barriers_lie_only_between_conflicts(spy, moves, commands):
    assert picture(replayed(spy, moves)) == commands


def test_random_graphs_have_as_many_barriers_as_their_longest_chain(spy):
    rng = random.Random(1)
    for _ in range(20):
        moves = [(rng.randrange(6), rng.randrange(6)) for _ in range(12)]
        depths = []
        for source, target in moves:
            pairs = zip(moves, depths, strict=False)
            before = [d for (s, t), d in pairs if t in (source, target) or s == target]
            depths.append(1 + max(before, default=0))
        assert picture(replayed(spy, moves, times=2)).count("|") == max(depths)


def test_many_passes_are_one_command_buffer_and_one_submission(spy):
    calls = replayed(spy, [(0, 0)] * 5, times=10)
    once = ["vkBeginCommandBuffer", "vkQueueSubmit", "vkCmdBindPipeline", "vkCmdBindDescriptorSets"]
    assert [calls.count(name) for name in once] == [1] * len(once)
    assert picture(calls) == "d|" * 5


def test_a_second_launch_records_nothing(spy):
    with GpuArena() as arena:
        kept = arena.scratch(WIDTH, np.uint32)
        with GpuGraph() as graph:
            gpu(step, arena.scratch(WIDTH, np.uint32), kept)
        for commands in "0|d|", "":
            spy.calls.clear()
            graph.launch().join()
            assert (picture(spy.calls), spy.calls.count("vkQueueSubmit")) == (commands, 1)


@pytest.mark.parametrize("sabotage", ["", "CommandBuffers.compute_barrier = lambda *_: None"])
def test_the_layer_tells_whether_barriers_are_there(run_program, tmp_path, pytestconfig, sabotage):
    if pytestconfig.getoption("--no-validation-layer"):
        pytest.skip("--no-validation-layer was given")
    (log := tmp_path / "layer.log").touch()
    source = f"""
        from cthreads.rt.commands.buffers import CommandBuffers
        {sabotage}

        @Gpu
        def move(a: list[int], b: list[int]) -> None:
            b[0] = a[0]

        with GpuArena() as arena:
            a, b, c = (arena.scratch(1, int) for _ in range(3))
            with GpuGraph() as graph:
                for pair in (a, b), (b, c), (c, a), (b, c):
                    gpu(move, *pair)
            for _ in range(3):  # until its kernel has been timed, a pass is cut into pieces
                graph.launch(2).join()
    """
    # Newer layers look at what shaders access only on request.
    settings = {
        "CTHREADS_VALIDATION_LOG": str(log),
        "VK_LAYER_SYNCVAL_SHADER_ACCESSES_HEURISTIC": "1",
    }
    run_program(source, {**os.environ, **settings})
    assert "SYNC-HAZARD" in log.read_text() if sabotage else not log.read_text()


def test_a_grid_beyond_the_limit_is_split(spy, monkeypatch):
    device, n = current_device(), 3 << 12
    info, stream = replace(device.info, max_workgroup_count=(2, 1, 1)), device._stream
    monkeypatch.setattr(stream, "resources", stream.resources._replace(info=info))
    monkeypatch.setattr(stream._lists, "_resources", stream.resources)
    x = np.arange(n, dtype=np.uint32)
    with GpuArena() as arena:
        arena.bind(x=x)
        with GpuGraph() as graph:
            gpu(step, x, x)
        graph.launch().join()
    assert spy.calls.count("vkCmdDispatch") > 1
    np.testing.assert_array_equal(x, 3 * np.arange(n) + 1)
