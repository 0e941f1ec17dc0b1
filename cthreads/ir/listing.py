"""A kernel's text, with comments on the lines of its operations."""

from __future__ import annotations

from collections.abc import Iterable
from io import StringIO

from xdsl.ir import Operation, SSAValue
from xdsl.printer import Printer


class Listing(Printer):
    """Prints an operation once, and remembers the line of each inside it and each value's name."""

    def __init__(self, root: Operation) -> None:
        self._text = StringIO()
        super().__init__(self._text)
        self._lines: dict[Operation, int] = {}
        self._names: dict[SSAValue, str] = {}
        self.print_op(root)

    def print_op(self, op: Operation) -> None:
        self._lines[op] = self._current_line
        super().print_op(op)

    def print_ssa_value(self, value: SSAValue) -> str:
        self._names[value] = super().print_ssa_value(value)
        return self._names[value]

    def name_of(self, value: SSAValue) -> str:
        return f"%{self._names[value]}"

    def with_comments(self, comments: Iterable[tuple[Operation, str]]) -> str:
        by_line: dict[int, list[str]] = {}
        for op, comment in comments:
            if op in self._lines:  # the terminator of an empty `else` is not printed
                by_line.setdefault(self._lines[op], []).append(comment)
        lines = self._text.getvalue().split("\n")
        for number, texts in by_line.items():
            lines[number] += f"  // {'; '.join(texts)}"
        return "\n".join(lines)
