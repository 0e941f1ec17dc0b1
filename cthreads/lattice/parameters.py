"""Checking the numbers that describe an operator or a solve."""

from numbers import Real

MAX_COUPLING = 1e6


def real(value: object, name: str, limit: float = MAX_COUPLING) -> float:
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a real number, not {value!r}")
    if not abs(float(value)) <= limit:
        raise ValueError(f"{name} must be finite and at most {limit:g} in size, not {value}")
    return float(value)


def kappa_of(kappa: float | None, mass: float | None) -> float:
    if (kappa is None) == (mass is None):
        raise TypeError(f"give kappa or mass{'' if kappa is None else ', not both'}")
    if kappa is not None:
        return real(kappa, "kappa")
    diagonal = 2 * real(mass, "mass") + 8
    if abs(diagonal) * MAX_COUPLING < 1:
        raise ValueError(f"mass = {mass} leaves no finite kappa = 1 / (2 mass + 8)")
    return 1 / diagonal


def boundary(value: object) -> int:
    if isinstance(value, bool) or not isinstance(value, Real) or value not in (1, -1):
        raise ValueError(f"t_boundary must be 1 (periodic) or -1 (antiperiodic), not {value!r}")
    return 1 if value == 1 else -1


def tolerance(tol: object) -> float:
    if not (value := real(tol, "tol")) > 0:
        raise ValueError(f"tol must be positive, not {tol}")
    return value
