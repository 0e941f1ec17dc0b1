"""Argument types for a kernel that has not been launched, from its annotations alone."""

from __future__ import annotations

import ast

from cthreads import abi
from cthreads.lang.definition import Definition
from cthreads.lang.source import source_of

_RANKS_TO_TRY = (1, 2, 3)


def likely_signatures(definition: Definition, *, boxes_structs: bool) -> list[abi.Signature]:
    """Signatures of dense, separate arrays, likeliest first; none if a dtype is left open.

    `NDArray[T]` does not give a rank. It is read off the kernel's subscripts where they show it.
    """
    if any(declared.element is None for declared in definition.parameters.values()):
        return []
    seen = _ranks_in_use(definition)
    signatures = []
    for guess in _RANKS_TO_TRY:
        parameters = []
        for position, (name, declared) in enumerate(definition.parameters.items()):
            assert declared.element is not None
            type_: abi.Element | abi.Array = declared.element
            if declared.form != "value":
                rank = declared.rank or max(seen.get(name, guess), 1)
                type_ = abi.Array(declared.element, rank, position, is_list=declared.form == "list")
            elif boxes_structs and getattr(type_, "cls", None):
                type_ = abi.Array(declared.element, 0, position, is_list=True)
            parameters.append(abi.Parameter(name, type_))
        signatures.append(tuple(parameters))
    return list(dict.fromkeys(signatures))


def _ranks_in_use(definition: Definition) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for node in ast.walk(source_of(definition.function).node):
        rank = 0
        match node:
            case ast.Assign([ast.Tuple(names)], ast.Attribute(owner, "shape")):
                rank = len(names)
            case ast.Subscript():
                owner = node
                while isinstance(owner, ast.Subscript):
                    keys = owner.slice.elts if isinstance(owner.slice, ast.Tuple) else [owner.slice]
                    is_field = isinstance(getattr(keys[0], "value", None), str) if keys else False
                    rank, owner = 0 if is_field else rank + len(keys), owner.value
        if rank and isinstance(owner, ast.Name):
            ranks[owner.id] = max(ranks.get(owner.id, 0), rank)
    return ranks
