"""The `cthreads` command.

A subcommand is a module in `COMMANDS`, named as it is typed. Its docstring is its help, and its
`configure(parser)` adds arguments and sets `run`, which takes them and returns the exit status.
It imports Vulkan, NumPy and xDSL only inside `run`, so that `--help` is fast and needs no device.
"""

import argparse
import os
import sys
from collections.abc import Sequence

from cthreads import __version__
from cthreads.cli import demo, driver
from cthreads.errors import CThreadsGPUError

COMMANDS = (demo, driver)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="cthreads", description="Run typed Python on any GPU.")
    parser.add_argument("--version", action="version", version=f"cthreads {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for module in COMMANDS:
        name, about = module.__name__.rpartition(".")[2], module.__doc__
        module.configure(commands.add_parser(name, help=about, description=about))
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        return int(options.run(options))
    except CThreadsGPUError as error:
        print(f"cthreads: error: {error.detail}", file=sys.stderr)
        return 1
    except BrokenPipeError:  # the reader has gone; keep Python's last flush from failing too
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
