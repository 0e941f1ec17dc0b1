"""Asking about a module's types without being the one to import it."""

import sys
from typing import Any


def if_imported(name: str) -> Any:
    """The module, or None. If another thread is still importing it, this waits."""
    if sys.modules.get(name) is None:
        return None
    __import__(name)
    return sys.modules[name]
