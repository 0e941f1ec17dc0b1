"""The arguments of a function that is differentiated, which must not change the caller's.

An array is copied if the function writes it or takes its handle, which a round of inference finds
out. Arrays that overlap and are written share one copy, so that they stay one memory. A derivative
by an element of that belongs to the first chosen argument that holds it.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import combinations, product
from typing import Any

import numpy as np
from xdsl.ir import SSAValue

from cthreads import abi
from cthreads.frontend import storage
from cthreads.frontend.arrays import assignment, handles, results, shapes
from cthreads.frontend.context import Context
from cthreads.frontend.promotion import strong
from cthreads.frontend.values import (
    NONE,
    Const,
    Flattened,
    Index,
    Num,
    Value,
    View,
    describe,
    is_none,
)
from cthreads.frontend.whole.derivatives import shadows
from cthreads.frontend.whole.derivatives.shadows import is_array_of_numbers, kind_of
from cthreads.ir import ops
from cthreads.ir.traversal import memory_of
from cthreads.ir.types import type_of

Overlaps = Mapping[int, Sequence[int]]
"""By the position of a parameter: see `lang.derivatives.OVERLAPS`."""


@dataclass(eq=False)
class _Leaf:
    """One number, array or other object among the arguments."""

    given: Value
    is_chosen: bool
    key: Hashable
    """Names it in every round of inference."""
    own: Value = NONE
    """What the function gets."""
    inputs: list[Value] = field(default_factory=list)
    """The numbers, or the whole array, by which it is differentiated."""
    shared: View | None = None
    """The copy that it is a view of, if it overlaps other arguments."""


def _is_struct(value: Value) -> bool:
    return isinstance(value, View) and not value.shape and isinstance(value.element, abi.Record)


class Arguments:
    """Made before the derivative's beginning. `chosen` says which values to differentiate by.

    With `overlaps`, they are the whole function's own, and nothing else can reach their arrays.
    """

    def __init__(
        self,
        cx: Context,
        values: Sequence[Value],
        chosen: Sequence[bool],
        *,
        is_outermost: bool,
        overlaps: Overlaps | None,
        copies_all: bool = False,
    ) -> None:
        self._cx, self._values, self._overlaps = cx, values, overlaps
        key, pairs = (cx.site, len(cx.derivatives)), zip(values, chosen, strict=True)
        flat = [
            (leaf, is_chosen) for value, is_chosen in pairs for leaf in shadows.leaves_of(value)
        ]
        self._leaves = [
            _Leaf(leaf, is_chosen, (key, k)) for k, (leaf, is_chosen) in enumerate(flat)
        ]
        self._inner_copies: dict[View, View] = {}
        clusters = self._clusters()
        for first, second in combinations(clusters, 2):
            if any(map(self._is_written, (*first, *second))):
                self._require_disjoint(first, second)
        for cluster in clusters:
            if len(cluster) > 1 and any(map(self._is_written, cluster)):
                self._share_a_copy(cluster)
        for leaf in self._leaves:
            if not leaf.shared:
                self._take(leaf, must_copy=copies_all or (leaf.is_chosen and not is_outermost))

    def _is_written(self, leaf: _Leaf) -> bool:
        return leaf.key in self._cx.inference.overwritten

    def _take(self, leaf: _Leaf, *, must_copy: bool) -> None:
        cx, given = self._cx, leaf.given
        leaf.own = given
        if leaf.is_chosen and kind_of(given) == "c":
            raise cx.error(
                f"cannot differentiate by {describe(given)}, as only real floats have derivatives",
                "pass its real and imaginary parts as two arguments",
            )
        is_input = leaf.is_chosen and kind_of(given) == "f"
        if is_array_of_numbers(given):
            assert isinstance(given, View)
            if must_copy or (is_input and self._is_written(leaf)):
                leaf.own = _named_copy(cx, given)
            leaf.inputs = [leaf.own] if is_input else []
        elif _is_struct(given):
            assert isinstance(given, View)
            if leaf.is_chosen:
                floats = (x for x in storage.load_leaves(cx, given) if type_of(x).kind == "f")
                leaf.inputs = [shadows.detached(cx, Num(type_of(x), (x,))) for x in floats]
        elif isinstance(given, View) and (
            self._is_written(leaf) or (leaf.is_chosen and given.shape)
        ):
            verb = "write" if self._is_written(leaf) else "have a derivative by"
            raise cx.error(
                f"a function that is differentiated cannot {verb} a {describe(given)}",
                "pass arrays of numbers that have at least one axis",
            )
        elif must_copy and not is_input:
            leaf.own = storage.loaded(cx, given)
        elif is_input:
            leaf.own = shadows.detached(cx, storage.loaded(cx, given))
            leaf.inputs = [leaf.own]

    # Arrays that overlap

    def _clusters(self) -> list[list[_Leaf]]:
        """The arguments in groups, each of which the front end knows to lie in one memory."""
        clusters: dict[Hashable, list[_Leaf]] = {}
        for leaf in self._leaves:
            if isinstance(array := leaf.given, View) and (
                array.shape or array.storage.group is not None
            ):
                name: Hashable = array.storage
                if self._overlaps is not None:
                    name = self._overlaps.get(_parameter_of(array), [name])[0]
                elif array.storage.group is not None:
                    name = array.storage.group
                clusters.setdefault(name, []).append(leaf)
        return list(clusters.values())

    def _require_disjoint(self, first: Sequence[_Leaf], second: Sequence[_Leaf]) -> None:
        """Only alias analysis can tell whether a handle stands for another argument's memory."""
        for pair in product(first, second):
            arrays = [leaf.given for leaf in pair if isinstance(leaf.given, View)]
            has_handle = any(array.storage.opened is not None for array in arrays)
            if has_handle and all(array.places for array in arrays):
                self._cx.b.add(ops.DisjointOp, [*map(shadows.ir_value, arrays)])

    def _share_a_copy(self, cluster: Sequence[_Leaf]) -> None:
        cx, arrays = self._cx, [results.array_of(leaf.given) for leaf in cluster]
        first = arrays[0]
        are_plain = all(is_array_of_numbers(a) and a.element == first.element for a in arrays)
        layouts = [self._overlaps[_parameter_of(a)][1:] for a in arrays] if self._overlaps else []
        if are_plain and any(layouts):
            whole, views = self._in_one_vector(arrays, layouts)
        elif are_plain and layouts:
            whole = shadows.copy_of(cx, first)
            views = [whole] * len(arrays)
        elif are_plain and all(a.storage is first.storage and _is_simple(a) for a in arrays):
            place, element = first.storage, first.element
            whole = shadows.copy_of(
                cx, storage.whole_view(cx, place, element, first.places, place.shape)
            )
            views = [_moved_to(array, whole) for array in arrays]
        elif all(a.storage is first.storage for a in arrays) and first.storage.formula:
            cx.inference.store(first.storage.formula)
            return
        else:
            raise cx.error(
                "a function that is differentiated writes an argument that may overlap another, "
                "and cannot be given a copy of the two here",
                "pass a copy of one of them, or pass the array that both are parts of",
            )
        for leaf, view in zip(cluster, views, strict=True):
            leaf.own, leaf.shared = view, whole
            leaf.inputs = [whole] if leaf.is_chosen and kind_of(view) == "f" else []

    def _in_one_vector(
        self, arrays: Sequence[View], layouts: Sequence[Sequence[int]]
    ) -> tuple[View, list[View]]:
        """Copy arrays to a new vector, at the offsets and strides that they have on the host."""
        cx, b, ends = self._cx, self._cx.b, list[Index]()
        for array, (offset, *strides) in zip(arrays, layouts, strict=True):
            reaches = (
                b.times(b.plus(n, -1), max(s, 0)) for n, s in zip(array.shape, strides, strict=True)
            )
            ends.append(b.plus(reduce(b.plus, reaches), offset + 1))
        length = reduce(lambda x, y: b("max", x, y), ends, b.index(0))
        whole = handles.allocate(
            cx, results.new_key(cx), strong(results.element_type(arrays[0])), (length,)
        )
        views = [
            replace(whole, origin=(offset,), shape=array.shape, steps=tuple((s,) for s in strides))
            for array, (offset, *strides) in zip(arrays, layouts, strict=True)
        ]
        for view, array in zip(views, arrays, strict=True):
            assignment.store(cx, view, array)
        return whole, views

    # Inside the derivative

    @property
    def inputs(self) -> list[SSAValue]:
        return [*dict.fromkeys(shadows.ir_value(x) for leaf in self._leaves for x in leaf.inputs)]

    def has_inputs(self, position: int) -> bool:
        return any(leaf.inputs for leaf in self._leaves_by_value()[position])

    def _leaves_by_value(self) -> list[list[_Leaf]]:
        rest = iter(self._leaves)
        return [[next(rest) for _ in shadows.leaves_of(value)] for value in self._values]

    def _rebuilt(self, function: Callable[[_Leaf], Value]) -> list[Value]:
        rest = iter(self._leaves)
        return [shadows.mapped(value, lambda _: function(next(rest))) for value in self._values]

    def copies(self) -> list[Value]:
        return self._rebuilt(lambda leaf: leaf.own)

    def call(self, function: Callable[[list[Value]], Value]) -> Value:
        """Call the function with its own arguments, and learn which it writes."""
        cx, inner = self._cx, dict[Hashable, Value]()
        passed = self._rebuilt(lambda leaf: inner.setdefault(leaf.key, self._inner(leaf)))
        with shadows.watching(cx, inner.values()) as written:
            result = function(passed)
        for key, value in inner.items():
            if value in written:
                cx.inference.note(cx.inference.overwritten, key)
        return result

    def _inner(self, leaf: _Leaf) -> Value:
        """An argument's last copy, which is made inside the derivative."""
        cx, own = self._cx, leaf.own
        if not isinstance(own, View):
            return own
        if leaf.shared:
            if leaf.shared not in self._inner_copies:
                self._inner_copies[leaf.shared] = shadows.copy_of(cx, leaf.shared)
            return _moved_to(own, self._inner_copies[leaf.shared])
        if _is_struct(own):
            if not leaf.inputs and not self._is_written(leaf):
                return own
            floats = (shadows.ir_value(x) for x in leaf.inputs)
            leaves = [
                next(floats, x) if type_of(x).kind == "f" else x
                for x in storage.load_leaves(cx, own)
            ]
            return shadows.new_struct(cx, own, leaves)
        if not is_array_of_numbers(own):
            return own
        is_borrowed = self._is_written(leaf) and not leaf.inputs
        return _named_copy(cx, own) if is_borrowed or handles.escapes(cx, own) else own

    # Their shadows

    def seeds(self, tangents: Sequence[Value]) -> list[SSAValue]:
        """In forward mode: a seed for each of `inputs`, from a tangent for each value."""
        cx, what = self._cx, "the tangent"
        given = [
            x
            for pair in zip(self._values, tangents, strict=True)
            for x in shadows.matched(cx, *pair, what)
        ]
        seeds: dict[SSAValue, Value] = {}
        for leaf, tangent in reversed([*zip(self._leaves, given, strict=True)]):
            if not leaf.inputs and not is_none(tangent):
                _check_is_zero(cx, tangent, leaf.given)
            parts = [tangent] * len(leaf.inputs)
            if leaf.inputs and _is_struct(leaf.given) and not is_none(tangent):
                if (
                    not isinstance(tangent, View)
                    or tangent.element != results.array_of(leaf.given).element
                ):
                    raise cx.error(
                        f"the tangent of {describe(leaf.given)} cannot be {describe(tangent)}"
                    )
                parts = [
                    Num(type_of(x), (x,))
                    for x in storage.load_leaves(cx, tangent)
                    if type_of(x).kind == "f"
                ]
            for whole, part in zip(leaf.inputs, parts, strict=True):
                key = shadows.ir_value(whole)
                if isinstance(whole, Num):
                    seeds[key] = shadows.checked(
                        cx, Const(0.0) if is_none(part) else part, whole, what
                    )
                    continue
                assert isinstance(whole, View) and isinstance(leaf.own, View)
                if key not in seeds:
                    seeds[key] = seed = shadows.new_seed(cx, shapes.with_short_axes(cx, whole))
                    if leaf.shared:
                        assignment.store(cx, seed, Const(0.0))
                seed = results.array_of(seeds[key])
                shadows.fill_seed(
                    cx, _moved_to(leaf.own, seed) if leaf.shared else seed, part, what
                )
        return [shadows.ir_value(seeds[value]) for value in self.inputs]

    def cotangents(self) -> list[Value]:
        """In reverse mode, right after the derivative's end: those of each value, or None."""
        cx, inputs = (
            self._cx,
            {shadows.ir_value(x): x for leaf in self._leaves for x in leaf.inputs},
        )
        found = {key: shadows.shadow_of(cx, value) for key, value in inputs.items()}

        def cotangent(leaf: _Leaf) -> Value:
            parts = [found[shadows.ir_value(x)] for x in leaf.inputs]
            if not parts:
                return NONE
            if _is_struct(leaf.given):
                floats, view = map(shadows.ir_value, parts), results.array_of(leaf.given)
                types = (strong(type_) for _, type_, _ in abi.leaves(view.element))
                return shadows.new_struct(
                    cx, view, [next(floats) if t.kind == "f" else cx.b.zero(t) for t in types]
                )
            if not leaf.shared:
                return shadows.like(cx, parts[0], leaf.own)
            part = _moved_to(results.array_of(leaf.own), results.array_of(parts[0]))
            taken = shadows.copy_of(cx, part)
            assignment.store(cx, part, Const(0.0))
            return shadows.like(cx, taken, leaf.own)

        return self._rebuilt(cotangent)


def _check_is_zero(cx: Context, tangent: Value, primal: Value) -> None:
    """Refuse the tangent of a value that has no floats, which would be lost unless it is zero."""
    if not kind_of(primal) or not kind_of(tangent):
        raise cx.error(
            f"the tangent of {describe(primal)} must be None, not {describe(tangent)}",
            advice_on(primal),
        )
    cx.call(Const(_require_zero), tangent)


def _require_zero(tangent: Any) -> None:
    if np.any(tangent != 0):
        raise ValueError("only floats have tangents other than zero: convert the primal to float")


def advice_on(value: Value) -> str:
    """What to do about an argument that has no derivative."""
    if isinstance(value, Const) and not kind_of(value):
        return (
            "a dict or an object is compiled in as a constant; pass its floats in a tuple, "
            "a named tuple or a @Threadable struct"
        )
    return "pass floats, or choose another argument with argnums"


def _named_copy(cx: Context, array: View) -> View:
    """A copy that messages call by the name of its original."""
    copy = shadows.copy_of(cx, array)
    if array.places:
        storage.name_after(copy, array.storage.label)
    return copy


def _parameter_of(array: View) -> int:
    memory = memory_of(array.places[0].memory) if array.places else None
    if isinstance(memory, ops.BufferOp) and memory.parameter is not None:
        return int(memory.parameter.data)
    return -1


def _is_simple(array: View) -> bool:
    """Whether it is a view of whole elements in memory."""
    is_part = array.element.size != array.storage.itemsize
    return bool(array.places) and not is_part and not array.in_subarray


def _moved_to(array: View, whole: View) -> View:
    """The same view of another array of the same shape."""
    flattens = array.flattens and Flattened(
        _moved_to(array.flattens.array, whole), array.flattens.is_iterator
    )
    return replace(
        array, storage=whole.storage, element=whole.element, places=whole.places, flattens=flattens
    )
