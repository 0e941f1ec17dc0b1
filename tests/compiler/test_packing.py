"""Packed IR comes back as it was. The printer, which shares no code with it, is the judge."""

import re
from pathlib import Path

from cthreads.ir.dialect import module_text, parse_module
from cthreads.ir.locations import frames_of
from cthreads.ir.packing import pack, unpack
from cthreads.ir.traversal import functions_of, walk

SAMPLES = sorted(Path(__file__).parents[1].glob("lit/dialect/*.mlir"))


def valid_modules():
    for path in SAMPLES:
        text = path.read_text(encoding="utf-8")
        for part in re.split(r"^// -----$", text, flags=re.MULTILINE):
            if "expected-error" not in part:
                yield parse_module(part, path.name, locates=True)


def test_the_dialects_samples_come_back_as_they_were():
    modules = list(valid_modules())
    assert modules
    for module in modules:
        copy = unpack(pack(functions_of(module)))
        assert module_text(copy) == module_text(module)
        for ours, theirs in zip(walk(copy)[1:], walk(module)[1:], strict=True):
            assert frames_of(ours.location) == frames_of(theirs.location)
