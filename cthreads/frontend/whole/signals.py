"""NumPy's interpolation, filters, numerical calculus, spectra and polynomials, as plain Python."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from cthreads.frontend.whole.inlined import (
    along,
    as_floats,
    checked_axes,
    checked_axis,
    constant,
    has_kind,
    is_sequence,
    one_of,
    refuse,
)
from cthreads.frontend.whole.vocabulary import written_in_numpy

# Interpolation and filters


@written_in_numpy(np.interp)
def interp(
    x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None
) -> Any:
    at = np.asarray(x, float) if is_sequence(x) else np.ones(1).dtype.type(x)
    knots, values = np.asarray(xp, float), np.asarray(fp, complex if np.iscomplexobj(fp) else float)
    if knots.ndim != 1 or knots.shape != values.shape or len(knots) == 0:
        raise ValueError("`xp` and `fp` must be vectors of one length, and not empty")
    if period is None:
        return _on_polyline(at, knots, values, left, right)
    if period == 0:
        raise ValueError("the period must not be zero")
    span = abs(period)
    order = np.argsort(knots % span)
    rising = knots[order] % span
    around = np.concatenate((rising[-1:] - span, rising, rising[:1] + span))
    return _on_polyline(at % span, around, np.pad(values[order], 1, "wrap"), None, None)


def _on_polyline(x: Any, knots: Any, values: Any, left: Any, right: Any) -> Any:
    start = np.maximum(np.searchsorted(knots, x, "right") - 1, 0)
    stop = np.minimum(start + 1, len(knots) - 1)
    x0, x1, y0, y1 = knots[start], knots[stop], values[start], values[stop]
    slope = (y1 - y0) / (x1 - x0)
    forward, backward = slope * (x - x0) + y0, slope * (x - x1) + y1  # one may meet an infinity
    y = np.where(
        np.isnan(forward), np.where(np.isnan(backward) & (y0 == y1), y0, backward), forward
    )
    # At a knot the line stays if it gives the knot's value, so that a derivative has its slope.
    y = np.where(((x == x0) & (y != y0)) | (start == stop), y0, y)
    y = np.where(x < knots[0], values[0] if left is None else left, y)
    y = np.where(x > knots[-1], values[-1] if right is None else right, y)
    return np.where(np.isnan(x) & (len(knots) > 1), x, y)


@written_in_numpy(np.convolve)
def convolve(a: Any, v: Any, mode: str = "full") -> Any:
    return _sliding_products(np.atleast_1d(a), np.atleast_1d(v)[::-1], mode, False)


@written_in_numpy(np.correlate)
def correlate(a: Any, v: Any, mode: str = "valid") -> Any:
    return _sliding_products(np.asarray(a), np.asarray(v).conj(), mode, len(v) > len(a))


def _sliding_products(a: Any, v: Any, mode: str, leans_right: Any) -> Any:
    """The dot products as `v` slides along `a`. The full result has one for each overlap."""
    if a.ndim != 1 or v.ndim != 1 or len(a) == 0 or len(v) == 0:
        raise ValueError("the operands must be vectors, and not empty")
    shorter, longer = min(len(a), len(v)), max(len(a), len(v))
    if one_of(mode, "mode", ("full", "same", "valid")) == "full":
        skipped, count = 0, longer + shorter - 1
    elif mode == "same":
        skipped, count = (shorter - 1 + int(leans_right)) // 2, longer
    else:
        skipped, count = shorter - 1, longer - shorter + 1
    found = np.empty(count, np.result_type(a, v))
    for k in range(count):
        shift = k + skipped - (len(v) - 1)
        first, stop = max(shift, 0), min(shift + len(v), len(a))
        found[k] = np.dot(a[first:stop], v[first - shift : stop - shift])
    return found


# Calculus


@written_in_numpy(np.gradient)
def gradient(f: Any, *varargs: Any, axis: Any = None, edge_order: int = 1) -> Any:
    values = as_floats(f)
    axes = checked_axes(axis, values.ndim)
    is_shared = not varargs or (len(varargs) == 1 and not is_sequence(varargs[0]))
    spacings = (varargs or (1.0,)) * len(axes) if is_shared else varargs
    if len(spacings) != len(axes):
        raise TypeError("gradient() needs one spacing, or one for each axis")
    if constant(edge_order) not in (1, 2):
        raise ValueError("`edge_order` must be 1 or 2")
    slopes = tuple(
        _slopes(values, k, spacing, constant(edge_order))
        for k, spacing in zip(axes, spacings, strict=True)
    )
    return slopes[0] if len(axes) == 1 else slopes


def _slopes(values: Any, axis: int, spacing: Any, edge_order: int) -> Any:
    """Central differences, with one-sided ones at the ends. All but order 1 fit a parabola."""
    if values.shape[axis] <= edge_order:
        raise ValueError("a gradient needs at least `edge_order` + 1 elements along each axis")
    found = np.empty(values.shape, values.dtype)
    f, slopes = np.moveaxis(values, axis, -1), np.moveaxis(found, axis, -1)
    if is_sequence(spacing):
        if np.shape(spacing) != f.shape[-1:]:
            raise ValueError("coordinates must be a vector as long as their axis")
        steps = np.diff(as_floats(spacing))
        back, ahead = steps[:-1], steps[1:]
        weighted = ahead / back * (f[..., 1:-1] - f[..., :-2])
        slopes[..., 1:-1] = (weighted + back / ahead * (f[..., 2:] - f[..., 1:-1])) / (back + ahead)
    else:
        steps = np.full(2, spacing)
        slopes[..., 1:-1] = (f[..., 2:] - f[..., :-2]) / (2.0 * spacing)
    slopes[..., :1] = _slope_at_start(f, steps, edge_order)
    slopes[..., -1:] = _slope_at_start(f[..., ::-1], -steps[::-1], edge_order)
    return found


def _slope_at_start(f: Any, steps: Any, order: int) -> Any:
    near = (f[..., 1:2] - f[..., :1]) / steps[0]
    if order == 1:
        return near
    far = (f[..., 2:3] - f[..., 1:2]) / steps[1]
    return near + (near - far) * (steps[0] / (steps[0] + steps[1]))


@written_in_numpy(np.trapezoid)
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    heights = np.asarray(y)
    chosen = checked_axis(axis, heights.ndim)
    if x is None:
        widths = dx
    elif np.ndim(x) == 1:
        widths = np.diff(x)[(...,) + (None,) * (heights.ndim - 1 - chosen)]
    else:
        widths = np.diff(x, axis=axis)
    pairs = heights[along(chosen, slice(1, None))] + heights[along(chosen, slice(None, -1))]
    return (widths * pairs / 2.0).sum(axis)


@written_in_numpy(np.unwrap)
def unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * np.pi) -> Any:
    phases = np.asarray(p)
    steps, later = (
        np.diff(phases, axis=axis),
        along(checked_axis(axis, phases.ndim), slice(1, None)),
    )
    found = phases.astype((steps * period).dtype)
    is_whole = has_kind(found, np.integer)
    half = period // 2 if is_whole else period / 2
    wrapped = (steps + half) % period - half
    is_tied = (wrapped == -half) & (steps > 0) & (period % 2 == 0 if is_whole else True)
    is_small = np.abs(steps) < (period / 2 if discont is None else discont)
    found[later] += np.where(is_small, 0, np.where(is_tied, half, wrapped) - steps).cumsum(axis)
    return found


# Spectra


@written_in_numpy(np.sinc)
def sinc(x: Any) -> Any:
    angle = np.multiply(np.pi, x)
    series = 1 - angle * angle / 6  # and not 1, for the sake of a second derivative
    return np.where(angle == 0, series, np.sin(angle) / angle)


def _positions_in_window(count: int) -> Any:
    """From -1 to 1. A window of one sample has it in the middle."""
    return (2 * np.arange(count) + 1 - count) / max(count - 1, 1)


def _cosine_window(weights: tuple[float, float, float], M: int) -> Any:
    angle = np.pi * _positions_in_window(M)
    return weights[0] + weights[1] * np.cos(angle) + weights[2] * np.cos(2 * angle)


written_in_numpy(np.hanning)(partial(_cosine_window, (0.5, 0.5, 0.0)))
written_in_numpy(np.hamming)(partial(_cosine_window, (0.54, 0.46, 0.0)))
written_in_numpy(np.blackman)(partial(_cosine_window, (0.42, 0.5, 0.08)))


@written_in_numpy(np.bartlett)
def bartlett(M: int) -> Any:
    return 1 - np.abs(_positions_in_window(M))


@written_in_numpy(np.fft.fftfreq)
def fftfreq(n: int, d: Any = 1.0) -> Any:
    cycles = np.ones(n, int) * np.arange(n)
    return np.where(2 * cycles < n, cycles, cycles - n) * _resolution(n, d)


@written_in_numpy(np.fft.rfftfreq)
def rfftfreq(n: int, d: Any = 1.0) -> Any:
    return np.arange(n // 2 + 1) * _resolution(n, d)


def _resolution(n: int, d: Any) -> Any:
    if not isinstance(n, (int, np.integer)):
        raise ValueError("n should be an integer")
    return 1.0 / (n * d)


def _rolled_by_half(sign: int, x: Any, axes: Any = None) -> Any:
    array = np.asarray(x)
    chosen = checked_axes(axes, array.ndim)
    return np.roll(array, tuple(sign * (array.shape[k] // 2) for k in chosen), chosen)


written_in_numpy(np.fft.fftshift)(partial(_rolled_by_half, 1))
written_in_numpy(np.fft.ifftshift)(partial(_rolled_by_half, -1))

# Polynomials, with the highest power first


@written_in_numpy(np.polyval)
def polyval(p: Any, x: Any) -> Any:
    coefficients, points = np.asarray(p), np.atleast_1d(x)
    if coefficients.ndim > 1:
        refuse("np.polyval() takes one vector of coefficients", "loop over the polynomials")
    found = np.empty(points.shape, np.result_type(coefficients, points))
    for at in np.ndindex(points.shape):
        total = found.dtype.type(0)
        for coefficient in coefficients:
            total = total * points[at] + coefficient
        found[at] = total
    return found if is_sequence(x) else found[0]


@written_in_numpy(np.polyder)
def polyder(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError("the order of a derivative must not be negative")
    found = np.asarray(p)
    for _ in (None,) * constant(m):
        found = found[:-1] * np.arange(len(found) - 1, 0, -1)
    return found


@written_in_numpy(np.vander)
def vander(x: Any, N: Any = None, increasing: bool = False) -> Any:
    points = np.asarray(x)
    if points.ndim != 1:
        raise ValueError("x must be a vector")
    found = np.ones(
        (len(points), len(points) if N is None else N), np.result_type(points, np.arange(1))
    )
    rising = found if constant(increasing) else found[:, ::-1]
    rising[:, 1:] = np.cumprod(rising[:, 1:] * points[:, None], 1)
    return found


@written_in_numpy(np.polyfit)
def polyfit(x: Any, y: Any, deg: int, rcond: Any = None, *, w: Any = None) -> Any:
    points, values = as_floats(x), as_floats(y)
    if deg < 0:
        raise ValueError("the degree must not be negative")
    if points.ndim != 1 or len(points) == 0 or values.ndim > 2 or len(values) != len(points):
        raise TypeError("x must be a vector that is not empty, and y must have a row for each item")
    powers, column = np.vander(points, int(deg) + 1), (...,) + (None,) * (values.ndim - 1)
    if w is not None:
        if np.shape(w) != points.shape:
            raise TypeError("w must be a vector as long as y")
        powers = powers * np.asarray(w)[:, None]
        values = (values * np.asarray(w)[column]).astype(values.dtype)
    scale = np.sqrt((powers * powers).sum(0))
    cutoff = len(points) * np.finfo(points.dtype).eps if rcond is None else rcond
    return np.linalg.lstsq(powers / scale, values, cutoff)[0] / scale[column]
