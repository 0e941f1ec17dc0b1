"""`cthreads.files`: a name leads to the old contents or to all of the new."""

import os
import sys

import pytest

from cthreads.files import replacing, writable_target

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX links, modes and pipes")


@pytest.fixture
def old(tmp_path):
    (path := tmp_path / "data").write_bytes(b"old")
    return path


@pytest.mark.parametrize("name", ["data", "new"])
def test_the_file_appears_when_the_block_ends(old, name, monkeypatch):
    monkeypatch.chdir(old.parent)
    with replacing(name) as file:
        file.write(b"new")
        file.flush()
        assert old.read_bytes() == b"old" and not old.with_name("new").exists()
    assert old.with_name(name).read_bytes() == b"new"
    assert set(os.listdir()) == {"data", name}


@pytest.mark.parametrize("error", [OSError, KeyboardInterrupt])
def test_an_exception_leaves_the_old_file_and_no_draft(old, error):
    with pytest.raises(error), replacing(old) as file:
        file.write(b"half")
        raise error
    assert [each.read_bytes() for each in old.parent.iterdir()] == [b"old"]


def test_the_block_may_close_the_file(old):
    """As a wrapper such as `io.TextIOWrapper` does when its own block ends."""
    with replacing(old) as file, file:
        file.write(b"new")
    assert old.read_bytes() == b"new"


def test_of_two_writers_the_last_to_end_wins_whole(old):
    with replacing(old) as outer:
        outer.write(b"out")
        with replacing(old) as inner:
            inner.write(b"inner")
        outer.write(b"er")
    assert [each.read_bytes() for each in old.parent.iterdir()] == [b"outer"]


@posix
def test_a_link_stays_a_link_and_the_mode_is_kept(old):
    old.chmod(0o640)
    (link := old.with_name("link")).symlink_to(old)
    assert writable_target(link) == old.resolve()
    with replacing(link) as file:
        file.write(b"new")
    assert link.is_symlink() and (old.read_bytes(), old.stat().st_mode & 0o777) == (b"new", 0o640)


@posix
def test_what_cannot_be_replaced_is_refused_by_its_name_before_any_work(old, monkeypatch):
    os.mkfifo(pipe := old.with_name("pipe"))
    monkeypatch.setattr(
        os, "access", lambda path, mode: path != old.resolve()
    )  # root may write all
    for path, error, named in [
        (old.parent, IsADirectoryError, old.parent),
        (old.parent / "missing" / "data", FileNotFoundError, old.parent / "missing"),
        (pipe, OSError, pipe),
        (old, PermissionError, old),
    ]:
        for use in writable_target, lambda path: replacing(path).__enter__():
            with pytest.raises(error) as raised:
                use(path)
            assert raised.value.filename == str(named)
    assert sorted(os.listdir(old.parent)) == ["data", "pipe"]
