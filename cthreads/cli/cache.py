"""Show or empty the cache of compiled kernels."""

import argparse
import os
from pathlib import Path

from cthreads import disk_cache


def configure(parser: argparse.ArgumentParser) -> None:
    actions = parser.add_subparsers(title="actions", metavar="ACTION", required=True)
    for action in info, clear:
        command = actions.add_parser(
            action.__name__, help=action.__doc__, description=action.__doc__
        )
        command.set_defaults(run=action)


def info(options: argparse.Namespace) -> int:
    """Show where the cache is, what it holds and its limit."""
    root = disk_cache.cache_root()
    print(f"{'folder':<10} {described(root)}")
    for name in disk_cache.SHELVES:
        print(f"{name:<10} {_amount(list(disk_cache.Shelf(root / name).files()))}")
    print(f"{'limit':<10} {disk_cache.limit_bytes() >> 20:,} MiB (${disk_cache.LIMIT_VARIABLE})")
    return 0


def clear(options: argparse.Namespace) -> int:
    """Delete every entry, and nothing else in the folder. Running programs are not disturbed."""
    root = disk_cache.cache_root()
    files = disk_cache.files_in(root)
    for path, _ in files:
        Path(path).unlink(missing_ok=True)
    print(f"Removed {_amount(files)} from {root}")
    return 0


def _amount(files: list[tuple[str, os.stat_result]]) -> str:
    size = sum(status.st_size for _, status in files)
    return f"{len(files):,} {'entry' if len(files) == 1 else 'entries'} ({size / 2**20:.2f} MiB)"


def described(root: Path) -> str:
    """The folder, and why it cannot be used if that is so."""
    for name in disk_cache.SHELVES:
        nearest = next(path for path in (root / name, root, *root.parents) if os.path.lexists(path))
        if not (os.path.isdir(nearest) and os.access(nearest, os.W_OK | os.X_OK)):
            return f"{root} (nothing is saved: {nearest} is not a folder that you can write)"
    return str(root)
