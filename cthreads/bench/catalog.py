"""Every benchmark, found in the files of `experiments`."""

from __future__ import annotations

import importlib
import pkgutil

from cthreads.bench import experiments
from cthreads.bench.cases import Case, Command

COMMANDS: dict[str, Command] = {
    command.name: command
    for module in pkgutil.iter_modules(experiments.__path__)
    for command in importlib.import_module(f"{experiments.__name__}.{module.name}").COMMANDS
}
CASES: dict[str, type[Case]] = {command.case.BENCH: command.case for command in COMMANDS.values()}
