"""Subscripts that hold an array or a list: indexing by integers or by a mask."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from cthreads.abi import INT, Scalar
from cthreads.frontend import indexing, storage
from cthreads.frontend.arrays import (
    assignment,
    elementwise,
    handles,
    masks,
    results,
    shapes,
    sharing,
)
from cthreads.frontend.context import Context
from cthreads.frontend.numbers import materialize, number_type, truth
from cthreads.frontend.promotion import strong
from cthreads.frontend.values import (
    Const,
    Index,
    Indices,
    Range,
    SliceKey,
    Tup,
    Value,
    View,
    describe,
    integer,
)

Combine = Callable[[Value, Value], Value]
_ALL = SliceKey(None, None, None)


def is_advanced(keys: Sequence[Value]) -> bool:
    """Whether a subscript is what NumPy calls advanced indexing, which gives a copy."""
    return any(isinstance(key, View | Tup | Range) for key in keys)


class Selection:
    """The elements of an array that a subscript with arrays selects.

    A mask counts as the arrays of the indices at which it is set.
    """

    def __init__(self, cx: Context, base: View, keys: Sequence[Value]) -> None:
        if base.in_list or not isinstance(base.element, Scalar):
            raise cx.error(
                f"{describe(base)} cannot be indexed by an array", "loop over the indices"
            )
        self._cx = cx
        keys = [results.as_array(cx, k, "an index") if isinstance(k, Range) else k for k in keys]
        arrays = [key for key in keys if isinstance(key, View | Tup)]
        self._is_distinct = len(arrays) == 1 and is_mask(arrays[0])
        keys, mask_lengths = _without_masks(cx, keys)
        chosen = [
            k
            for k, key in enumerate(keys)
            if not isinstance(key, SliceKey | Const) or number_type(key)
        ]
        are_adjacent = chosen == list(range(chosen[0], chosen[-1] + 1))
        base, keys = indexing.with_new_axes(base, keys)
        self._keys = {
            axis: key if number_type(key) else self._integers(key)
            for axis, key in enumerate(keys)
            if number_type(key) or isinstance(key, View | Tup)
        }
        basic = [_ALL if axis in self._keys else key for axis, key in enumerate(keys)]
        view = indexing.narrow(cx, base, basic)
        if masked := [axis for axis, key in enumerate(keys) if key in mask_lengths]:
            lengths = shapes.with_short_axes(cx, shapes.with_axes(view, masked)).shape
            _require_match(cx, tuple(mask_lengths.values()), lengths)
        others = [axis for axis in range(len(view.shape)) if axis not in self._keys]
        self._view = shapes.with_axes(view, [*self._keys, *others])
        rest = shapes.with_short_axes(cx, shapes.with_axes(view, others)).shape
        self._common = shapes.common_shape(cx, [array.shape for array in self._index_arrays])
        self._start = min(self._keys) if are_adjacent else 0
        self.shape = (*rest[: self._start], *self._common, *rest[self._start :])

    def _integers(self, key: Value) -> View:
        return results.reusable(self._cx, results.as_array(self._cx, key, "an index"))

    @property
    def _index_arrays(self) -> list[View]:
        return [key for key in self._keys.values() if isinstance(key, View)]

    def element(self, indices: Indices) -> View:
        """The element of the array that is at these indices of the selection."""
        start, stop = self._start, self._start + len(self._common)
        positions = self._positions(indices[start:stop])
        return shapes.part_at(self._cx, self._view, (*positions, *indices[:start], *indices[stop:]))

    def _positions(self, indices: Indices) -> Indices:
        """The checked keys that are at these indices of their common shape."""
        cx, positions = self._cx, []
        for (axis, key), length in zip(self._keys.items(), self._view.shape, strict=False):
            if isinstance(key, View):
                spread = shapes.broadcast(cx, key, self._common)
                key = results.element_at(cx, spread, indices)
            subject = f"axis {axis} of {self._view.storage.label}"
            positions.append(indexing.position(cx, key, length, subject))
        return tuple(positions)

    def read(self) -> Value:
        cx = self._cx
        return results.computed(
            cx,
            self.shape,
            lambda indices: storage.read(cx, self.element(indices)),
            others=[self._view, *self._index_arrays],
            element=results.element_type(self._view),
        )

    def write(self, value: Value) -> None:
        """Assign to the elements. Of the values for a repeated index, the last stays."""
        cx = self._cx
        is_short = not cx.is_whole or shapes.is_small(self._common)
        self._keep_keys_apart()
        is_plain = is_short or self._is_distinct or number_type(value)
        writers = None if is_plain else self._last_writers()

        def store(indices: Indices, item: Value) -> None:
            put = partial(storage.write_number, cx, self.element(indices), item)
            if writers is None:
                put()
                return
            common = indices[self._start : self._start + len(self._common)]
            writer = storage.read(cx, shapes.part_at(cx, writers, self._positions(common)))
            cx.b.branch(cx.b("eq", materialize(cx, writer).value, self._number_of(common)), put)

        self._for_each(value, store, is_distinct=self._is_distinct or writers is not None)

    def accumulate(self, value: Value, combine: Combine) -> None:
        """Combine each element with a value, as often as it is selected. That is `ufunc.at`."""
        cx = self._cx
        self._keep_keys_apart()

        def store(indices: Indices, item: Value) -> None:
            cell = self.element(indices)
            storage.write_number(cx, cell, combine(storage.read(cx, cell), item))

        self._for_each(value, store, is_distinct=self._is_distinct)

    def _for_each(self, value: Value, store: assignment.Update, *, is_distinct: bool) -> None:
        cx, target = self._cx, self._view
        assignment.update_each(
            cx, target, self.shape, value, store, is_in_order=False, is_distinct=is_distinct
        )

    def _keep_keys_apart(self) -> None:
        for axis, key in self._keys.items():
            if isinstance(key, View) and assignment.overlaps(key, self._view):
                why = "the assignment changes its own indices"
                self._keys[axis] = results.stored(self._cx, key, why)

    def _number_of(self, indices: Indices) -> Index:
        """The position of these indices in the keys' common shape, in C order."""
        b, number = self._cx.b, indices[0]
        for index, length in zip(indices[1:], self._common[1:], strict=True):
            number = b.plus(b.times(number, length), index)
        return number

    def _last_writers(self) -> View:
        """For each place that the keys name, the number of the last key that does.

        If only that one writes there, all can run in parallel. Other places are left undefined, so
        that the work does not grow with the array.
        """
        cx, lengths = self._cx, self._view.shape[: len(self._keys)]
        writers = handles.allocate(cx, results.new_key(cx), strong(INT), lengths)

        def clear(indices: Indices) -> None:
            cell = shapes.part_at(cx, writers, self._positions(indices))
            storage.write_number(cx, cell, Const(0))

        def claim(indices: Indices) -> None:
            number = self._number_of(indices)
            cell = shapes.part_at(cx, writers, self._positions(indices))
            so_far = materialize(cx, storage.read(cx, cell)).value
            storage.write_number(cx, cell, integer(cx.b("max", so_far, number)))

        for step in clear, claim:
            results.for_each(cx, self._common, step, are_independent=False)
        return writers


def read(cx: Context, base: View, keys: Sequence[Value]) -> Value:
    """`base[keys]`."""
    if cx.is_whole and (pair := _under_mask(cx, base, keys)) and _have_one_rank(*pair):
        return masks.select(cx, *pair)
    return Selection(cx, base, keys).read()


def write(cx: Context, base: View, keys: Sequence[Value], value: Value) -> None:
    """`base[keys] = value`."""
    value, pair = storage.loaded(cx, value), _under_mask(cx, base, keys)
    if pair and number_type(value):
        _update_where(cx, *pair, value, lambda _, new: new)
    elif pair and not cx.is_whole:
        raise cx.error(
            f"cannot assign {describe(value)} to {describe(base)} through this mask",
            "assign one number, or use np.where()",
        )
    elif not (pair and _have_one_rank(*pair) and masks.assign(cx, *pair, value)):
        Selection(cx, base, keys).write(value)


def update(
    cx: Context, base: View, keys: Sequence[Value], operand: Callable[[], Value], combine: Combine
) -> None:
    """`base[keys] += operand()`, with the operator as `combine`, where a key is a mask.

    Python reads the elements before the operand. That costs more, so it is done only if a round of
    inference has found that computing the operand changes the array.
    """
    fact = "read before its operand", cx.site
    old = read(cx, base, keys) if fact in cx.inference.stored else None
    with sharing.watching_writes(cx) as written:
        value = storage.loaded(cx, operand())
    if base.places and sharing.memory_under(base) in written:
        cx.inference.note(cx.inference.stored, fact)
    if old is None and number_type(value) and (pair := _under_mask(cx, base, keys)):
        _update_where(cx, *pair, value, combine)
    else:
        new = elementwise.apply(cx, combine, "this assignment", old or read(cx, base, keys), value)
        write(cx, base, keys, new)


def is_mask(key: Value) -> bool:
    if isinstance(key, Tup):
        return bool(key.items) and all(_is_bool(item) or is_mask(item) for item in key.items)
    return isinstance(key, View) and bool(key.shape) and getattr(key.element, "kind", "") == "b"


def _is_bool(value: Value) -> bool:
    return (type_ := number_type(value)) is not None and type_.kind == "b"


def _have_one_rank(array: View, mask: View) -> bool:
    return len(array.shape) == len(mask.shape)


def _require_match(cx: Context, mask: Indices, axes: Indices) -> None:
    tests = [shapes.equal(cx, x, y) for x, y in zip(mask, axes, strict=True)]
    text = "a mask of shape {} does not match an array of shape {}"
    shapes.require(cx, cx.b.all(tests), text, mask, axes, error=IndexError)


def _without_masks(cx: Context, keys: Sequence[Value]) -> tuple[list[Value], dict[Value, Index]]:
    """The keys with arrays of indices for each mask, and the mask's length for each of those."""
    plain: list[Value] = []
    lengths: dict[Value, Index] = {}
    for key in keys:
        if not is_mask(key):
            plain.append(key)
            continue
        if not cx.is_whole:
            raise cx.error(
                "what a mask selects has no length that is known beforehand",
                "use np.where(), or assign one number to it, as in `a[a < 0] = 0`",
            )
        mask = results.as_array(cx, key, "a mask")
        plain += (indices := masks.indices_of(cx, mask))
        lengths.update(zip(indices, mask.shape, strict=True))
    return plain, lengths


def _under_mask(cx: Context, base: View, keys: Sequence[Value]) -> tuple[View, View] | None:
    """If a mask is the only array among the keys: what the others select, and the mask.

    The axes that the mask covers come first.
    """
    places = [k for k, key in enumerate(keys) if isinstance(key, View | Tup)]
    if len(places) != 1 or not is_mask(keys[k := places[0]]) or base.in_list:
        return None
    mask, covered = results.as_array(cx, keys[k], "a mask"), SliceKey(None, None, None)
    base, basic = indexing.with_new_axes(
        base, [*keys[:k], *[covered] * len(mask.shape), *keys[k + 1 :]]
    )
    view = results.as_array(cx, indexing.narrow(cx, base, basic), "a mask")
    slices = [key for key in basic if isinstance(key, SliceKey)]
    first = [axis for axis, key in enumerate(slices) if key is covered]
    view = shapes.with_axes(view, [*first, *(a for a in range(len(view.shape)) if a not in first)])
    _require_match(cx, mask.shape, view.shape[: len(first)])
    return replace(view, shape=(*mask.shape, *view.shape[len(first) :])), mask


def _update_where(cx: Context, target: View, flags: View, value: Value, combine: Combine) -> None:
    """Combine one number with each element where a mask of the first axes is set."""
    if spare := len(target.shape) - len(flags.shape):
        flags = results.reusable(cx, flags)
        flags = shapes.with_axes(flags, [*range(len(flags.shape)), *[None] * spare])

    def store(indices: Indices, flag: Value) -> None:
        cell = shapes.part_at(cx, target, indices)
        cx.b.branch(
            truth(cx, flag),
            lambda: storage.write_number(cx, cell, combine(storage.read(cx, cell), value)),
        )

    assignment.update_each(cx, target, target.shape, flags, store)
