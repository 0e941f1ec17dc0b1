"""Check a reduction, a scan and a matrix product against NumPy."""

import argparse

from cthreads.cli.bench import SINGLE_FORMATS, add_formats, strictly


def configure(parser: argparse.ArgumentParser) -> None:
    add_formats(strictly(parser), SINGLE_FORMATS)
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    from cthreads.bench.selftest import selftest

    return selftest(options.format or "human")
