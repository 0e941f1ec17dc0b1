"""Manage the software Vulkan driver, for machines that have no other."""

import argparse
from functools import partial


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    about = (
        "Fetch Mesa's lavapipe, which runs kernels on the CPU, from conda-forge. It needs no root "
        "and goes into your data folder, or into $CTHREADS_DRIVER_DIR."
    )
    action = actions.add_parser("install", help=about, description=about)
    action.add_argument("--force", action="store_true", help="replace an installed driver")
    action.set_defaults(run=lambda options: install(force=options.force))


def install(*, force: bool = False) -> int:
    from cthreads.rt.driver import software

    if software.installed() and not force:
        print(f"The software driver is already in {software.prefix()}; --force replaces it.")
    else:
        software.install(partial(print, flush=True), force=force)
        print("Installed. To remove the software driver, delete that folder.", flush=True)
    return 0
