"""Reads the programs of an NPBench checkout, and makes their arguments."""

import importlib.util
import json
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

PRESETS = ("S", "M", "L", "paper")


def names_in(checkout: Path) -> list[str]:
    return sorted(path.stem for path in checkout.glob("bench_info/*.json"))


class Program:
    def __init__(self, checkout: Path, name: str) -> None:
        text = (checkout / "bench_info" / f"{name}.json").read_text()
        self._info: dict[str, Any] = json.loads(text)["benchmark"]
        self._folder = checkout / "npbench" / "benchmarks" / self._info["relative_path"]

    def _module(self, suffix: str) -> ModuleType:
        name = self._info["module_name"] + suffix
        spec = importlib.util.spec_from_file_location(name, self._folder / f"{name}.py")
        assert spec and spec.loader
        module = sys.modules[name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module

    def function(self, version: str = "numpy", library: Any = None) -> Callable[..., Any]:
        """One of the program's versions. A `library` takes the place of NumPy in its source."""
        module = self._module(f"_{version}")
        if library is not None:
            vars(module)["np"] = library
        function: Callable[..., Any] = getattr(module, self._info["func_name"])
        return function

    def arguments(self, preset: str) -> list[Any]:
        values = dict(self._info["parameters"][preset])
        if setup := self._info.get("init"):
            initialize = getattr(self._module(""), setup["func_name"])
            made, names = initialize(*map(values.get, setup["input_args"])), setup["output_args"]
            values.update(zip(names, made if len(names) > 1 else [made], strict=True))
        return [values[name] for name in self._info["input_args"]]

    def difference(self, got: list[Any], expected: list[Any]) -> str | None:
        """How results differ from NumPy's: in shape or type, or in number by NPBench's own rule."""
        limit = self._info.get("norm_error", 1e-5)
        tolerances = self._info.get("rtol", 1e-5), self._info.get("atol", 1e-8)
        for k, pair in enumerate(zip(got, expected, strict=True)):
            ours, theirs = map(np.asarray, pair)
            if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
                kinds = f"{ours.dtype}{ours.shape}, not {theirs.dtype}{theirs.shape}"
                return f"value {k} is {kinds}"
            if np.array_equal(ours, theirs):
                continue
            if not np.allclose(theirs, ours, *tolerances, equal_nan=True):
                error = np.linalg.norm(theirs - 1.0 * ours) / np.linalg.norm(theirs)
                if not error < limit:
                    return f"value {k} has a relative error of {error:.1e}"
        return None


def values_of(result: Any, arguments: list[Any]) -> list[Any]:
    """What a call gives: its results, and then all its arguments, which it may have written."""
    results = [] if result is None else result if isinstance(result, tuple | list) else [result]
    return [*results, *arguments]
