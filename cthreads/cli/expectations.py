"""The `expected-error` comments of a test file, which `--verify-diagnostics` checks as in MLIR.

    %r = kernel.xor(%f, %f) : f32  // expected-error {{not defined for float32}}

    // expected-error-re @+1 {{needs {{[0-9]+}} bytes}}
    %p = kernel.private "p" size=20000 : !kernel.array<f32>

Every diagnostic must be expected on its line, and every expected one must be produced.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

_COMMENT = re.compile(
    r"expected-(?P<kind>error|note|remark|warning)(?P<is_regex>-re)? *"
    r"(?:@(?P<where>[+-]\d+|above|below|unknown))? *\{\{(?P<text>.*)\}\}\s*$"
)


class Diagnostic(NamedTuple):
    kind: str
    line: int | None
    """None if it has no place in the file."""
    message: str


@dataclass(frozen=True)
class Expectation:
    kind: str
    line: int | None
    text: str
    pattern: re.Pattern[str]
    comment_line: int

    def matches(self, diagnostic: Diagnostic) -> bool:
        is_here = (self.kind, self.line) == (diagnostic.kind, diagnostic.line)
        return is_here and self.pattern.search(diagnostic.message) is not None


def expectations_in(text: str) -> list[Expectation]:
    """Raises `ValueError` for a malformed regular expression."""
    comments = [_COMMENT.search(line) for line in text.split("\n")]
    plain_lines = [number for number, comment in enumerate(comments, 1) if not comment]
    found = []
    for number, comment in enumerate(comments, 1):
        if comment:
            line = _line_meant(comment["where"], number, plain_lines)
            try:
                pattern = re.compile(_pattern(comment["text"], bool(comment["is_regex"])))
            except re.error as error:
                raise ValueError(f"line {number} has a bad regular expression: {error}") from None
            found.append(Expectation(comment["kind"], line, comment["text"], pattern, number))
    return found


def _line_meant(where: str | None, number: int, plain_lines: Sequence[int]) -> int | None:
    """`@above` and `@below` pass over other expectations, so that several can name one line."""
    match where:
        case None:
            return number
        case "unknown":
            return None
        case "above":
            return max((line for line in plain_lines if line < number), default=0)
        case "below":
            return min((line for line in plain_lines if line > number), default=0)
    return number + int(where)


def _pattern(text: str, is_regex: bool) -> str:
    """Text is literal, except between the inner double braces of a `-re` comment."""
    pieces = re.split(r"\{\{(.*?)\}\}", text) if is_regex else [text]
    return "".join(f"(?:{piece})" if k % 2 else re.escape(piece) for k, piece in enumerate(pieces))


def mismatches(
    file: str, expectations: Sequence[Expectation], diagnostics: Iterable[Diagnostic]
) -> Iterator[str]:
    """A message for each diagnostic that was not expected, and for each that did not come."""
    met: set[Expectation] = set()
    for diagnostic in diagnostics:
        matching = [each for each in expectations if each.matches(diagnostic)]
        met.update(matching)
        if not matching:
            place = file if diagnostic.line is None else f"{file}:{diagnostic.line}"
            yield f"{place}: error: unexpected {diagnostic.kind}: {diagnostic.message}"
    for each in expectations:
        if each not in met:
            wanted = f'{each.kind} "{each.text}"'
            yield f"{file}:{each.comment_line}: error: expected {wanted} was not produced"
