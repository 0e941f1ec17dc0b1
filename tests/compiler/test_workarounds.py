"""Workarounds are made by passes, each has lit cases, and none changes what a kernel means."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from cthreads import abi, codegen
from cthreads.abi.workarounds import WORKAROUNDS
from cthreads.cli import opt_inputs
from cthreads.compiler.pipeline import run_passes
from cthreads.ir.dialect import parse_module
from cthreads.ir.interpreter import Settings, interpret
from cthreads.passes import default_pipeline

CASES = Path(__file__).parents[1] / "lit/codegen/workarounds.py"
SOUND = abi.Target()
CHANGING_CODE = [
    fault
    for fault in WORKAROUNDS
    if default_pipeline(target=replace(SOUND, **{fault: True})) != default_pipeline(target=SOUND)
]


def test_every_fault_has_a_cure_in_a_pass():
    assert list(WORKAROUNDS) == CHANGING_CODE


@pytest.mark.parametrize("fault", CHANGING_CODE)
def test_each_workaround_has_a_lit_case_with_it_and_one_without(fault):
    text = CASES.read_text("utf-8")
    commands = text.replace("\\\n# RUN:", "")
    run = ",".join(re.findall(r"--check-prefixes +(\S+)", commands)).split(",")
    checked = re.findall(r"^# (\w+)(?:-NOT|-NEXT)?:", text, re.MULTILINE)
    assert {fault, f"no_{fault}"} <= set(run) & set(checked)


def test_the_emitter_reads_no_fault():
    faulty = replace(SOUND, adds_floats_atomically=(32,), **dict.fromkeys(WORKAROUNDS, True))
    source = opt_inputs.read_source(str(CASES))
    loaders = opt_inputs.modules_in(source, None, SOUND, split=False, locates=False)
    assert loaders
    for load in loaders:
        module = load().module
        run_passes(module, default_pipeline(target=SOUND))
        for addressed in ((), (0,)):
            expected = codegen.emit_module(module, SOUND, addressed)
            assert codegen.emit_module(module, faulty, addressed) == expected


# Lanes whose own element is odd take no part.
ACROSS_LANES = """
kernel.entry "across" block=[16, 1, 1] {{
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<{type}>
  %i = kernel.id "global" axis=0 : si32
  %lane = kernel.constant 11 : si32
  %one = kernel.constant 1 : {type}
  %v = kernel.load(%x, %i) : {type}
  %bit = kernel.and(%v, %one) : {type}
  %is_even = kernel.ne(%bit, %one) : i1
  kernel.if(%is_even) {{
    %result = kernel.subgroup({operands}) "{kind}" : {type}
    kernel.store(%x, %i, %result)
    kernel.yield
  }}
  kernel.yield
}}
"""
IN_NUMPY = {
    "sum": lambda x, active: x[active].sum(),
    "min": lambda x, active: x[active].min(),
    "max": lambda x, active: x[active].max(),
    "inclusive_sum": lambda x, active: x[active].cumsum(),
    "exclusive_sum": lambda x, active: x[active].cumsum() - x[active],
    "shuffle": lambda x, active: x[11 % 8] if active[11 % 8] else x[active],
}


def interpreted(text, target, array, extent):
    module = parse_module(text)
    run_passes(module, default_pipeline(target=target))
    interpret(module, b"", [memoryview(array).cast("B")], (extent, 1, 1), Settings(subgroup_size=8))


@pytest.mark.parametrize("profile", ["nvidia", "metal", "minimal"])
@pytest.mark.parametrize("dtype, name", [(np.int64, "si64"), (np.uint64, "ui64")])
@pytest.mark.parametrize("kind", IN_NUMPY)
def test_rewritten_subgroup_operations_keep_their_meaning(kind, dtype, name, profile):
    random = np.random.default_rng(0)
    high = random.choice(np.array([0, 1, 2**31, 2**32 - 1], np.uint64), 64)  # so that some tie
    x = (high << np.uint64(32) | random.integers(0, 2**32, 64, np.uint64)).view(dtype)
    expected = x.copy()
    for lanes in expected.reshape(-1, 8):
        active = lanes % 2 == 0
        lanes[active] = IN_NUMPY[kind](lanes, active)
    operands = "%v, %lane" if kind == "shuffle" else "%v"
    text = ACROSS_LANES.format(type=name, kind=kind, operands=operands)
    interpreted(text, abi.PROFILES[profile], x, 64)
    np.testing.assert_array_equal(x, expected)


CONTENDED = """
kernel.entry "contended" block=[16, 1, 1] {{
  %x = kernel.buffer "x" "rw" binding=1 group=0 : !kernel.array<f32>
  %i = kernel.id "global" axis=0 : si32
  %last = kernel.constant 16 : si32
  %v = kernel.load(%x, %i) : f32
  %old = kernel.atomic(%x, %last, %v) "{kind}" : f32
  kernel.yield
}}
"""


@pytest.mark.parametrize("odd_one", [-20, np.nan])
@pytest.mark.parametrize("kind, reduce", [("add", np.sum), ("min", np.min), ("max", np.max)])
def test_an_atomic_that_becomes_a_loop_loses_no_update(kind, reduce, odd_one):
    x = np.array([3, 9, odd_one, *range(13), 5], np.float32)
    expected = reduce(x)
    interpreted(CONTENDED.format(kind=kind), SOUND, x, 16)
    np.testing.assert_equal(x[16], expected)
