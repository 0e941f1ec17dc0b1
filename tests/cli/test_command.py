"""What `cthreads` does before any subcommand runs."""

import subprocess
import sys

import pytest

from cthreads import __version__
from cthreads.cli.main import main


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["--version"], f"cthreads {__version__}"),
        (["--help"], "demo"),
        (["demo", "--help"], "--no-install"),
        (["driver", "install", "--help"], "conda-forge"),
    ],
)
def test_help_imports_nothing_heavy(arguments, expected):
    command = [sys.executable, "-X", "importtime", "-m", "cthreads", *arguments]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert expected in done.stdout
    assert "cthreads.cli.main" in imported
    assert not imported & {"numpy", "rattler", "vulkan", "xdsl"}


@pytest.mark.parametrize("arguments", [[], ["dmeo"], ["driver"], ["demo", "--fast"]])
def test_misuse_prints_the_usage(arguments, capsys):
    with pytest.raises(SystemExit) as exit_:
        main(arguments)
    assert exit_.value.code == 2
    assert "usage: cthreads" in capsys.readouterr().err
