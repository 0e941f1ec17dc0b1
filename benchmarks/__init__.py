"""cthreads beside its peers. Run `python -m benchmarks --help` from the repository's root."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
