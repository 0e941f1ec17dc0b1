"""Writes the table in docs/vocabulary.md from the compiler's own tables of handlers."""

import builtins
import cmath
import math
import operator
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType

import numpy as np

from cthreads.frontend.registry import ARRAY_ATTRIBUTES, ARRAY_METHODS, INTRINSICS
from cthreads.frontend.whole.vocabulary import HANDLERS, UFUNC_METHODS

PAGE = Path(__file__).parents[1] / "docs" / "vocabulary.md"
HEADER = "| Where | Names |\n|---|---|\n"
TOPICS = {
    "new arrays": """arange array asanyarray asarray ascontiguousarray copy diagflat empty
        empty_like eye fromfunction fromiter full full_like geomspace identity indices linspace
        logspace meshgrid mgrid ndarray ogrid ones ones_like tri vander zeros zeros_like""",
    "shapes and axes": """atleast_1d atleast_2d atleast_3d broadcast_arrays broadcast_to expand_dims
        flip fliplr flipud matrix_transpose moveaxis ndim permute_dims ravel reshape roll rot90
        shape size squeeze swapaxes transpose""",
    "joining and splitting": """append array_split block c_ column_stack concat concatenate delete
        dstack hsplit hstack insert pad r_ repeat resize split stack tile vsplit vstack""",
    "indices and selection": """argwhere choose compress copyto diag diag_indices diag_indices_from
        diagonal extract fill_diagonal flatnonzero index_exp ix_ ndindex nonzero put put_along_axis
        putmask ravel_multi_index s_ select take take_along_axis tril tril_indices tril_indices_from
        triu triu_indices triu_indices_from unravel_index where""",
    "each element": """angle around clip imag isclose iscomplex isneginf isposinf isreal nan_to_num
        real round sinc""",
    "reductions": """all allclose amax amin any argmax argmin array_equal count_nonzero cumprod
        cumsum max min prod ptp sum""",
    "statistics": """average bincount corrcoef cov digitize histogram histogram2d
        histogram_bin_edges histogramdd mean median percentile quantile std var""",
    "skipping NaNs": """nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin
        nanpercentile nanprod nanquantile nanstd nansum nanvar""",
    "sorting and sets": """argpartition argsort intersect1d isin lexsort partition searchsorted
        setdiff1d setxor1d sort union1d unique""",
    "products": "cross dot einsum inner kron outer tensordot trace vdot",
    "signals and polynomials": """bartlett blackman convolve correlate diff ediff1d gradient hamming
        hanning interp polyder polyfit polyval trapezoid unwrap""",
    "your own functions": "apply_along_axis piecewise vectorize",
    "dtypes": """can_cast dtype finfo iinfo iscomplexobj isrealobj isscalar issubdtype promote_types
        result_type""",
}
"""Where each of NumPy's functions is listed. Its handler decides whether it is."""


def names_in(module: ModuleType) -> list[str]:
    """The public names of a module's callables that have a handler."""
    found = ((name, obj) for name, obj in vars(module).items() if not name.startswith("_"))
    return [name for name, obj in found if id(obj) in INTRINSICS or id(obj) in HANDLERS]


def _row(title: str, names: Iterable[str]) -> str:
    return f"| {title} | {', '.join(f'`{name}`' for name in sorted(names, key=str.lower))} |\n"


def _by_topic(names: set[str]) -> dict[str, set[str]]:
    rows = {f"`np`: {topic}": names & set(text.split()) for topic, text in TOPICS.items()}
    if others := names.difference(*rows.values()):
        rows["`np`: others"] = others
    return rows


def sections() -> dict[str, Iterable[str]]:
    """The names in each row of the table, by its title."""
    ufuncs = {name for name in names_in(np) if isinstance(getattr(np, name), np.ufunc)}
    indexed = {"mgrid", "ogrid", "r_", "c_", "s_", "index_exp"}
    return {
        **_by_topic({*names_in(np), *indexed} - ufuncs - {"flatiter"}),
        "`np`: ufuncs": ufuncs,
        "A ufunc's methods": UFUNC_METHODS,
        "An array's methods": ARRAY_METHODS,
        "An array's attributes": {*ARRAY_ATTRIBUTES, "T", "dtype", "ndim", "shape", "size"},
        "`np.linalg`": names_in(np.linalg),
        "`np.fft`": names_in(np.fft),
        "`np.lib.stride_tricks`": names_in(np.lib.stride_tricks),
        "Builtins": {*names_in(builtins), "bool", "complex", "float", "int"},
        **{f"`{module.__name__}`": names_in(module) for module in (math, cmath, operator)},
    }


def table() -> str:
    return HEADER + "".join(_row(title, names) for title, names in sections().items())


def updated(page: str) -> str:
    """The page with a new table, which runs from its header to the next empty line."""
    before, _, rest = page.partition(HEADER)
    _, _, after = rest.partition("\n\n")
    return f"{before}{table()}\n{after}"


if __name__ == "__main__":
    PAGE.write_text(updated(PAGE.read_text(encoding="utf-8")), encoding="utf-8")
