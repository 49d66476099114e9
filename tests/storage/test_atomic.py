import errno
import os
import stat
import subprocess
import sys

import pytest

from statewise.errors import InputError
from statewise.storage import write_atomically


@pytest.fixture
def old(tmp_path):
    path = tmp_path / "model.json"
    path.write_bytes(b"old")
    return path


def test_a_full_disk_leaves_the_old_file_and_no_litter(old, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match=r"model\.json.*No space"), write_atomically(old) as file:
        file.write(b"new")
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_an_interrupt_leaves_the_old_file_and_no_litter(old):
    with pytest.raises(KeyboardInterrupt), write_atomically(old):
        raise KeyboardInterrupt
    assert old.read_bytes() == b"old"
    assert list(old.parent.iterdir()) == [old]


def test_a_kill_while_writing_leaves_the_old_file(old):
    code = (
        "import sys; from statewise.storage import write_atomically\n"
        "with write_atomically(sys.argv[1]) as file:\n"
        "    file.write(b'half'); file.flush(); print('writing', flush=True); input()"
    )
    with subprocess.Popen([sys.executable, "-c", code, old], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as writer:
        assert writer.stdout.readline().strip() == b"writing"
        writer.kill()
        writer.wait()
    assert old.read_bytes() == b"old"


def test_a_link_is_followed_and_permissions_are_kept(old):
    old.chmod(0o640)
    link = old.with_name("latest")
    link.symlink_to(old)
    with write_atomically(link) as file:
        file.write(b"new")
    assert link.is_symlink()
    assert (old.read_bytes(), stat.S_IMODE(old.stat().st_mode)) == (b"new", 0o640)


def test_a_new_file_has_the_usual_permissions(old):
    with write_atomically(old.with_name("new")):
        pass
    assert old.with_name("new").stat().st_mode == old.stat().st_mode


def test_a_pipe_is_written_through(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        with write_atomically(tmp_path / "pipe") as file:
            file.write(b"new")
        assert reader.read() == b"new"


def test_a_stream_that_appends_to_a_file_keeps_what_is_there(old):
    with old.open("ab") as stream, write_atomically(f"/dev/fd/{stream.fileno()}") as file:
        file.write(b"new")
    assert old.read_bytes() == b"oldnew"


@pytest.mark.parametrize("name", ["absent/model.json", ".", "model.json/inside"])
def test_an_impossible_place_is_a_clear_error(old, name):
    with pytest.raises(InputError, match="cannot write"), write_atomically(old.parent / name):
        pass


@pytest.mark.skipif(sys.platform == "win32", reason="a folder cannot be synced there")
def test_the_folder_is_synced_after_the_swap(tmp_path, monkeypatch):
    synced, path = [], tmp_path / "model.json"
    monkeypatch.setattr(os, "fsync", lambda file: synced.append((stat.S_ISDIR(os.fstat(file).st_mode), path.exists())))
    with write_atomically(path) as file:
        file.write(b"new")
    assert synced == [(False, False), (True, True)]


def test_a_swap_that_windows_denies_for_a_moment_is_tried_again(tmp_path, monkeypatch):
    denials, swap = [PermissionError(errno.EACCES, "in use")] * 2, os.replace

    def replace(*paths):
        if denials:
            raise denials.pop()
        swap(*paths)

    monkeypatch.setattr(sys, "platform", "win32")
    monkeypatch.setattr(os, "replace", replace)
    with write_atomically(tmp_path / "model.json") as file:
        file.write(b"new")
    assert (tmp_path / "model.json").read_bytes() == b"new"
