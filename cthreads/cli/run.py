"""Run one kernel, and show its result beside the expected one."""

import argparse

from cthreads.cli.bench import strictly


def configure(parser: argparse.ArgumentParser) -> None:
    strictly(parser).add_argument("kernel", choices=["reduction"], help="sums N ones")
    parser.add_argument("--n", default="1024", help="elements (default: 1024)")
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from cthreads.bench.selftest import sum_ones

    return sum_ones(options.n)
