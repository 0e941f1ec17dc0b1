"""Value and gradient on resident data with checks on: beside the value alone, PyTorch and JAX."""

import importlib.util
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from statistics import geometric_mean
from typing import Any

import numpy as np

from benchmarks.gradients import peers, plain
from benchmarks.scripts import run_cases, show
from benchmarks.timing import Plan, median_seconds
from cthreads.autodiff import value_and_grad
from cthreads.gpu import GpuArena, gpu
from cthreads.gpu.launch.devices import current_device

Arguments = tuple[Any, ...]
PEERS = {"torch": peers.in_pytorch, "jax": peers.in_jax}


def _random(*shape: int) -> Any:
    return np.random.default_rng(shape).random(shape, np.float32)


def _wave_arguments(side: int, steps: int) -> Arguments:
    across = np.linspace(-1, 1, side, dtype=np.float32)
    pulse = np.exp(-((across[:, None] ** 2 + across**2) * min(side / 20, 20) ** 2))
    return 0.4 + 0.1 * _random(side, side), pulse, steps


def workloads(plan: Plan) -> dict[str, Arguments]:
    """The arguments of each function of `plain`."""
    bodies, rows, classes = plan.size(16384, 20), plan.size(65536, 20), plan.size(1000, 30)
    return {
        "energy": (_random(bodies, 3), _random(bodies)),
        "wave": _wave_arguments(plan.size(2048, 20), plan.size(200, 5)),
        "softmax_loss": (_random(rows, classes), np.arange(rows) % classes),
    }


@contextmanager
def _resident(arguments: Arguments) -> Iterator[None]:
    with GpuArena() as arena:
        arena.bind(**{f"a{k}": x for k, x in enumerate(arguments) if isinstance(x, np.ndarray)})
        yield


def _seconds(start: Callable[[], object], wait: Callable[[], object], plan: Plan) -> float:
    return median_seconds(lambda: (start(), wait()), plan.size(15, 1), plan.warm_up / 4)


def _our_seconds(function: Any, arguments: Arguments, plan: Plan) -> float:
    return _seconds(lambda: gpu(function, *arguments).wait(), lambda: None, plan)


def _check_by_differences(function: Any, arguments: Arguments, gradient: Any) -> None:
    """In float64 and plain NumPy, which only small sizes allow."""
    first, *rest = (x.astype(float) if np.result_type(x).kind == "f" else x for x in arguments)
    step = 1e-6 * _random(*first.shape).astype(float) ** 4
    ahead, behind = (function.py_func(first + sign * step, *rest) for sign in (1, -1))
    np.testing.assert_allclose(np.vdot(gradient, step), (ahead - behind) / 2, rtol=1e-3)


def _peer_seconds(peer: str, name: str, arguments: Arguments, expected: Any, plan: Plan) -> float:
    """The peer's time, once its gradient has agreed with ours."""
    start, wait = PEERS[peer](name, arguments)
    found = start()
    error = np.asarray(found.cpu() if peer == "torch" else found) - expected
    assert np.linalg.norm(error) < 1e-2 * np.linalg.norm(expected), f"{peer} disagrees on {name}"
    return _seconds(start, wait, plan)


def speed(plan: Plan) -> None:
    present = [] if plan.quick else [peer for peer in PEERS if importlib.util.find_spec(peer)]
    speed_ups: dict[str, list[float]] = {peer: [] for peer in present}
    for name, arguments in workloads(plan).items():
        function = getattr(plain, name)
        with _resident(arguments):
            _, gradient = value_and_grad(function)(*arguments)
            value = _our_seconds(function, arguments, plan)
            both = _our_seconds(value_and_grad(function), arguments, plan)
        if plan.quick:
            _check_by_differences(function, arguments, gradient)
        show(f"{name}: value and gradient", 1e3 * both, "ms")
        show("  over the value alone", both / value, "x", most=5)
        for peer in present:
            speed_ups[peer].append(_peer_seconds(peer, name, arguments, gradient, plan) / both)
            show(f"  against {peer}", speed_ups[peer][-1], "x")
    for peer, ratios in speed_ups.items():
        show(
            f"against {peer}, geometric mean",
            geometric_mean(ratios),
            "x",
            least=2 * (peer == "torch"),
        )


def memory(plan: Plan) -> None:
    """A time loop that is too long to save every step."""
    side, steps = plan.size(2048, 20), plan.size(1000, 5)
    arguments, both = _wave_arguments(side, steps), value_and_grad(plain.wave)
    with _resident(arguments):
        both(*arguments)
        held = current_device().reserved_bytes  # a call's arrays are kept for the next
        seconds = [_our_seconds(f, arguments, Plan(quick=True)) for f in (plain.wave, both)]
    show(f"the gradient of {steps} wave steps on {side} by {side}", held / 1e9, "GB", most=2)
    show("  value and gradient over the value alone", seconds[1] / seconds[0], "x", most=5)


CASES = {case.__name__: case for case in (memory, speed)}


def main() -> None:
    run_cases(__doc__, CASES)


if __name__ == "__main__":
    main()
