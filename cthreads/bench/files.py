"""Reading the files that users type or save."""

from __future__ import annotations

import json
from pathlib import Path

from cthreads.bench.options import Refused


def read_text(path: Path, limit: int) -> str:
    """Its text, whatever byte order mark and line ends it was saved with."""
    try:
        with path.open("rb") as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise Refused(f"{path} is larger than {limit:,} bytes")
        text = data.decode(json.detect_encoding(data))
    except OSError as error:
        raise Refused(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise Refused(f"{path}, line {line}: this is not UTF-8; save the file as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def refuse_to_overwrite(outputs: list[Path], inputs: list[Path]) -> None:
    seen = {path.resolve() for path in inputs}
    for path in outputs:
        if path.resolve() in seen:
            raise Refused(f"{path} is named twice, and writing it would lose what it holds")
        if path.is_dir() or not path.resolve().parent.is_dir():
            raise Refused(f"cannot write {path}: it must be a file in a folder that exists")
        seen.add(path.resolve())
