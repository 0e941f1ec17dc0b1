"""The cache folder: shared, bounded, private, and never more than a way to save time."""

import os
import signal
import subprocess
import sys
import time

import pytest

from cthreads import disk_cache
from cthreads.cli.main import main
from cthreads.disk_cache import Shelf, files_in
from cthreads.errors import GpuWarning

on_posix = pytest.mark.skipif(os.name != "posix", reason="it needs file modes or resource limits")
POSIX_ODDITIES = [os.mkfifo, lambda path: os.symlink(path, path)] if os.name == "posix" else []


@pytest.fixture
def shelf(tmp_path, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_DIR", str(tmp_path / "cache"))
    return Shelf(tmp_path / "cache" / "programs")


def start(source):
    """A process in which `shelf` is that of the test."""
    prelude = "import os, sys\nfrom cthreads.disk_cache import *\n"
    prelude += "shelf = Shelf(cache_root() / 'programs')\n"
    return subprocess.Popen([sys.executable, "-c", prelude + source])


def size_of(shelf):
    return sum(path.stat().st_size for path in shelf.folder.iterdir())


def test_the_least_recently_used_entries_go_past_the_limit(shelf, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_MIB", "1")
    shelf.save(b"favourite", b"kept")
    for k in range(100):
        shelf.save(b"%d" % k, bytes(30_000))
        os.utime(shelf._path(b"%d" % k), (k, k) if k < 99 else None)
        assert shelf.load(b"favourite") == b"kept"
        assert size_of(shelf) <= 1 << 20
    assert shelf.load(b"0") is None
    assert shelf.load(b"90") == bytes(30_000)
    shelf.save(b"too large", bytes(1 << 20))
    assert (shelf.load(b"too large"), shelf.load(b"favourite")) == (None, b"kept")


def test_the_limit_may_be_zero_and_a_wrong_one_is_reported(shelf, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_MIB", "0")
    shelf.save(b"key", b"data")
    assert not shelf.folder.exists()
    monkeypatch.setenv("CTHREADS_CACHE_MIB", "1G")
    with pytest.warns(GpuWarning, match="'1G', not a whole number"):
        assert disk_cache.limit_bytes() == 256 << 20


@on_posix
def test_it_is_private_whatever_the_umask(shelf, monkeypatch):
    umask = os.umask(0)
    try:
        shelf.save(b"key", b"data")
    finally:
        os.umask(umask)
    (entry,) = shelf.folder.iterdir()
    modes = [path.stat().st_mode & 0o777 for path in (shelf.folder.parent, shelf.folder, entry)]
    assert modes == [0o700, 0o700, 0o600]
    entry.chmod(0o620)
    assert shelf.load(b"key") is None
    shelf.save(b"key", b"data")
    assert shelf.load(b"key") == b"data"
    monkeypatch.setattr(os, "geteuid", lambda: entry.stat().st_uid + 1)
    assert shelf.load(b"key") is None


@pytest.mark.parametrize("make", [os.mkdir, *POSIX_ODDITIES])
def test_something_else_in_the_place_of_an_entry_is_a_miss(shelf, make):
    shelf.folder.mkdir(parents=True)
    make(shelf._path(b"key"))
    assert shelf.load(b"key") is None
    shelf.save(b"key", b"data")
    assert shelf.load(b"key") == (None if make is os.mkdir else b"data")
    assert len(os.listdir(shelf.folder)) == 1


@on_posix
def test_a_full_or_read_only_folder_keeps_what_it_has(shelf):
    shelf.save(b"key", b"old")
    full = "import resource\nresource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))\n"
    read_only = "shelf.folder.chmod(0o500)\nos.geteuid() or os.seteuid(65534)\n"
    for setting in full, read_only:
        assert start(setting + "shelf.save(b'key', bytes(1000))").wait() == 0
        shelf.folder.chmod(0o700)
        assert shelf.load(b"key") == b"old"
        assert len(os.listdir(shelf.folder)) == 1


@on_posix
def test_a_kill_in_mid_write_leaves_only_a_draft_which_is_swept_away(shelf):
    shelf.save(b"key", b"old")
    dying = """
import resource, signal
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))
shelf.save(b"key", bytes(1000))
"""
    assert start(dying).wait() == -signal.SIGXFSZ
    assert shelf.load(b"key") == b"old"
    (draft,) = shelf.folder.glob("*.draft")
    assert draft.stat().st_size == 100
    os.utime(draft, (time.time() - 7200,) * 2)
    assert start("shelf.save(b'key', b'new')").wait() == 0
    assert (shelf.load(b"key"), draft.exists()) == (b"new", False)


def test_eight_processes_write_read_and_evict_at_once(shelf, monkeypatch):
    monkeypatch.setenv("CTHREADS_CACHE_MIB", "1")
    source = """
import random
hits = 0
for _ in range(150):
    k = random.randrange(40)
    key, data = b"%d" % k, bytes([k]) * 50_000
    found = shelf.load(key)
    assert found in (None, data)
    hits += found == data
    shelf.save(key, data)
sys.exit(not hits)
"""
    assert [process.wait() for process in [start(source) for _ in range(8)]] == [0] * 8
    assert size_of(shelf) <= (1 << 20) * (1 + 8 / 16)


def test_the_command_shows_it_and_clears_nothing_else(shelf, capsys):
    assert main(["cache", "clear"]) == 0
    assert not shelf.folder.parent.exists()
    for key in b"a", b"b":
        shelf.save(key, bytes(1 << 19))
    (shelf.folder / "notes.txt").write_text("mine")
    assert main(["cache", "info"]) == 0
    shown = capsys.readouterr().out
    assert f"{shelf.folder.parent}\n" in shown
    assert "programs   2 entries (1.00 MiB)" in shown
    assert "256 MiB" in shown
    assert main(["cache", "clear"]) == 0
    assert "Removed 2 entries" in capsys.readouterr().out
    assert files_in(shelf.folder.parent) == []
    assert os.listdir(shelf.folder) == ["notes.txt"]


@pytest.mark.parametrize("command", ["cache info", "doctor"])
def test_the_commands_say_when_nothing_can_be_saved(shelf, capsys, command):
    shelf.folder.parent.touch()
    assert main(command.split()) == 0
    assert "nothing is saved" in capsys.readouterr().out
