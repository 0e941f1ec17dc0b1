"""The actions of `cthreads lattice`. Each refuses what it can before it begins long work."""

import os
import time
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

from cthreads import drafts, lattice
from cthreads.cli.lattice import PRECISIONS
from cthreads.cli.lattice_output import Progress, Result
from cthreads.gpu import device_name
from cthreads.lattice import correlators, timing
from cthreads.lattice.fields import Array, checked_extents
from cthreads.lattice.files import GaugeFile, averages, formats, hdf5, read_gauge
from cthreads.lattice.sources import checked_site

_CHAIN = {"sweeps": 200, "overrelax": 4, "first_sweep": 0}


def _read(path: Path, options: Namespace, progress: Progress) -> GaugeFile:
    progress.stage(f"reading {path}")
    return read_gauge(path, verify=options.verify)


def _precision(dtype: np.dtype[Any]) -> str:
    return next(name for name, each in PRECISIONS.items() if each == dtype.name)


def _require_writable(options: Namespace) -> None:
    if drafts.writable_target(options.output).exists() and not options.force:
        raise ValueError(f"{options.output} exists; --force replaces it")


def _storage(options: Namespace) -> dict[str, Any]:
    """The arguments of `save_gauge`, once it is known that it will accept them."""
    _require_writable(options)
    format = formats.by_name(options.output, options.format)
    dtype, order, rows = PRECISIONS.get(options.precision), options.byte_order, options.rows
    format.encoding(np.complex64, dtype, order, rows)
    return {"format": format.name, "dtype": dtype, "byte_order": order, "rows": rows}


def _save(U: Array, storage: dict[str, Any], path: Path, progress: Progress) -> Result:
    progress.stage(f"writing {path}")
    lattice.save_gauge(path, U, **storage)
    size = path.stat().st_size
    return {"file": str(path), "format": storage["format"], "bytes": size, "lattice": U.shape[3:]}


def info(options: Namespace, progress: Progress) -> Result:
    file = _read(options.file, options, progress)
    found = {claim.name: claim.found for claim in file.claims}
    with np.errstate(all="ignore"):  # links that were not verified may overflow
        return {
            "file": str(options.file),
            "format": file.format,
            "lattice": file.links.shape[3:],
            "precision": _precision(file.encoding.dtype),
            "byte_order": file.encoding.byte_order,
            "rows": file.encoding.rows,
            "plaquette": float(found.get("plaquette") or averages.plaquette(file.links)),
            "link_trace": averages.link_trace(file.links),
            "su3_error": averages.su3_error(file.links),
            "checks": {
                "check": [claim.name for claim in file.claims],
                "stated": [claim.stated for claim in file.claims],
                "found": [claim.found for claim in file.claims],
                "passed": [claim.holds for claim in file.claims],
            },
        }


def convert(options: Namespace, progress: Progress) -> Result:
    storage = _storage(options)
    return _save(_read(options.file, options, progress).links, storage, options.output, progress)


def _first_links(options: Namespace, progress: Progress) -> Array:
    dtype = PRECISIONS.get(options.precision)
    if options.start is None:
        sigma = 0.1 if options.sigma is None else options.sigma
        return lattice.gauss_gauge(options.lattice, sigma, options.seed, dtype=dtype or "complex64")
    if options.sigma is not None:
        raise ValueError("--sigma makes a new field, so it does not go with --start")
    links = _read(options.start, options, progress).links
    return links.astype(dtype or links.dtype, copy=False)


def generate(options: Namespace, progress: Progress) -> Result:
    given = {key: value for key in ("start", *_CHAIN) if (value := vars(options)[key]) is not None}
    if given and options.beta is None:
        raise ValueError(f"--{next(iter(given)).replace('_', '-')} needs --beta")
    storage, U = _storage(options), _first_links(options, progress)
    chain: dict[str, Any] = {"seed": options.seed}
    if options.beta is not None:
        chain |= {"beta": options.beta, **{key: given.get(key, _CHAIN[key]) for key in _CHAIN}}
        last = chain["first_sweep"] + chain["sweeps"]

        def show(sweep: int, plaquette: float) -> None:
            progress.step(f"sweep {sweep} of {last}: plaquette {plaquette:.6f}")

        progress.stage(f"heatbath on {device_name()}")
        U = lattice.heatbath(U, **chain, progress=None if options.quiet else show)
    return _save(U, storage, options.output, progress) | chain | {"plaquette": lattice.plaquette(U)}


def _dirac(path: Path, options: Namespace, progress: Progress) -> lattice.Dirac:
    U = _read(path, options, progress).links
    checked_site(options.site, checked_extents(U.shape[3:], str(path)))
    progress.stage(f"solving on {device_name()}")
    dtype = PRECISIONS[options.precision]
    return lattice.Dirac(U, options.kappa, options.mass, options.csw, options.t_boundary, dtype)


def _solver(options: Namespace) -> dict[str, Any]:
    return {"method": options.method, "tol": options.tol, "max_iter": options.max_iter}


def _settings(dirac: lattice.Dirac, options: Namespace) -> Result:
    names = "csw", "t_boundary", "precision", "method", "tol", "source"
    chosen = {name: vars(options)[name] for name in names}
    return {"lattice": dirac.shape, "kappa": dirac.kappa, **chosen}


def _source(dirac: lattice.Dirac, options: Namespace) -> tuple[Array, Result]:
    """With the options that chose it."""
    makers: dict[str, tuple[Any, Result]] = {
        "point": (lattice.point_source, {"site": options.site}),
        "wall": (lattice.wall_source, {"t": options.site[3]}),
        "z2": (lattice.z2_source, {"seed": options.seed}),
    }
    make, choice = makers[options.source]
    if options.source != "z2":
        choice |= {"spin": options.spin, "color": options.color}
    return make(dirac.shape, **choice, dtype=dirac.dtype), choice


def solve(options: Namespace, progress: Progress) -> Result:
    if options.output is not None:
        if options.output.suffix.lower() not in (".h5", ".hdf5"):
            raise ValueError(f"a solution is saved as HDF5, so {options.output} should end in .h5")
        hdf5.library()
        _require_writable(options)
    with _dirac(options.file, options, progress) as dirac:
        (b, choice), start = _source(dirac, options), time.perf_counter()
        solution = dirac.solve(b, **_solver(options))
        seconds = round(time.perf_counter() - start, 4)
        result = {**_settings(dirac, options), **choice}
    result |= {"iterations": solution.iterations, "residual": solution.residual}
    if options.output is not None:
        progress.stage(f"writing {options.output}")
        lattice.save_field(options.output, solution.x, **result)
    return {"file": str(options.file), **result, "seconds": seconds, "device": device_name()}


def pion(options: Namespace, progress: Progress) -> Result:
    for path in options.files:
        os.stat(path)
    samples, iterations, residual, settings = [], 0, 0.0, Result()
    for number, path in enumerate(options.files, 1):
        with _dirac(path, options, progress) as dirac:
            settings = settings or _settings(dirac, options)
            if dirac.shape != settings["lattice"]:
                first = f"{options.files[0]} has {settings['lattice']}"
                raise ValueError(f"{path} has the extents {dirac.shape}, but {first}")
            samples.append(np.zeros(dirac.shape[3]))
            solutions = correlators.columns(dirac, options.site, options.source, **_solver(options))
            for column, solution in enumerate(solutions, 1):
                samples[-1] += lattice.pion_correlator(solution.x, options.site[3])
                iterations += solution.iterations
                residual = max(residual, solution.residual)
                progress.step(f"file {number} of {len(options.files)}: column {column} of 12")
    table = {"t": list(range(len(samples[0])))}
    for name, function in ("correlator", np.asarray), ("effective_mass", lattice.effective_mass):
        value, error = lattice.jackknife(function, samples)
        table |= {name: value.tolist(), f"{name}_error": error.tolist()}
    work = {"configurations": len(samples), "iterations": iterations, "residual": residual}
    return {**settings, "site": options.site, **work, "device": device_name(), "pion": table}


def bench(options: Namespace, progress: Progress) -> Result:
    shape = options.lattice or (8 if device_name().endswith("[software]") else 32,) * 4
    progress.stage(f"timing on {device_name()}")
    measured = timing.measure(shape, options.csw, PRECISIONS[options.precision])
    chosen = {"lattice": shape, "precision": options.precision, "csw": options.csw}
    return {"device": device_name(), **chosen, **measured}
