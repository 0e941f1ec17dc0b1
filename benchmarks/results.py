"""What came of running a side."""

from dataclasses import dataclass, field

from benchmarks.timing import Figures


class Missing(Exception):
    """A side cannot run on this machine."""


@dataclass
class Outcome:
    """A case is in `figures` only if its results matched NumPy's, and otherwise in `errors`."""

    missing: str = ""
    device: str = ""
    versions: dict[str, str] = field(default_factory=dict)
    figures: dict[str, Figures] = field(default_factory=dict)
    errors: dict[str, str] = field(default_factory=dict)
    seconds: float = 0.0


Results = dict[str, Outcome]
