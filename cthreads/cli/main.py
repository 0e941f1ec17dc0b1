"""The `cthreads` command.

A subcommand is a module in `COMMANDS`, named as it is typed. Its docstring is its help, and its
`configure(parser)` adds arguments and sets `run`, which takes them and returns the exit status.
It imports Vulkan, NumPy and xDSL only inside `run`, so that `--help` is fast and needs no device.
A mistaken command line ends with status 2, unless its parser has a default named `misuse`.
"""

import argparse
import io
import os
import sys
from collections.abc import Iterable, Sequence
from typing import Any, NoReturn

from cthreads import __version__
from cthreads.cli import bench, cache, demo, doctor, driver, lattice, run, selftest
from cthreads.errors import CThreadsGPUError

COMMANDS = (demo, doctor, driver, cache, bench, run, selftest, lattice)


class _Parser(argparse.ArgumentParser):
    """A subcommand refuses unknown arguments itself, so that its own usage and status apply."""

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        options, unknown = super().parse_known_args(args, namespace)
        if unknown:
            self.error(f"unrecognized arguments: {' '.join(unknown)}")
        return options, unknown

    def error(self, message: str) -> NoReturn:
        self.print_usage(sys.stderr)
        self.exit(self.get_default("misuse") or 2, f"{self.prog}: error: {message}\n")


def _parser(words: Sequence[str]) -> argparse.ArgumentParser:
    parser = _Parser(prog="cthreads", description="Run typed Python on any GPU.")
    parser.add_argument("--version", action="version", version=f"cthreads {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        command = commands.add_parser(name, help=about, description=about)
        if name in words:  # the others' arguments would only slow the start
            module.configure(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = sys.argv[1:] if argv is None else argv
    if isinstance(sys.stdout, io.TextIOWrapper):  # a label may not fit the locale's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    options = _parser(words).parse_args(words)
    try:
        return int(options.run(options))
    except CThreadsGPUError as error:
        print(f"cthreads: error: {error.detail}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader has gone; keep Python's last flush from failing too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:  # a full disk, or a file that may not be written
        print(f"cthreads: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
