"""Run a NumPy function and three small kernels, and check them against NumPy."""

import argparse

from cthreads.cli import driver


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-install",
        action="store_true",
        help="with no Vulkan driver, fail instead of fetching the software driver",
    )
    parser.set_defaults(run=run)


def run(options: argparse.Namespace) -> int:
    import numpy as np

    from cthreads import gpu
    from cthreads.cli.demo_programs import PROGRAMS
    from cthreads.rt.driver import software

    if not (gpu.devices() or options.no_install or software.installed()):
        print("No Vulkan driver was found, so the demo will install one that runs on the CPU.")
        driver.install()

    print(f"Device: {gpu.device_name()}")
    all_right = True
    for title, program in PROGRAMS.items():
        actual, expected = program()
        right = bool(np.allclose(actual, expected, rtol=1e-5, atol=0))
        all_right &= right
        start = ", ".join(f"{value:.4g}" for value in actual[:4]) + ", ..." * (len(actual) > 4)
        print(f"{title:14}  {'matches NumPy' if right else 'DIFFERS FROM NUMPY'}  [{start}]")
    return 0 if all_right else 1
