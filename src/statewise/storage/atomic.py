"""Writing a file so that a failure leaves the old one whole."""

import errno
import os
import secrets
import stat
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from statewise.errors import InputError

# These name a stream that is already open. It may lead to an ordinary file, which must not be replaced.
_OPEN_STREAMS = ("/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/fd/")
_PAUSES = (0.01, 0.05, 0.2, 0.5, 1.0)  # seconds; Windows denies a swap while a virus scanner or a reader has the file


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` only once the block has ended without an error.

    A symbolic link is followed and an existing file keeps its permissions. Pipes and devices are written directly.
    """
    target = Path(path)
    try:
        if str(target).startswith(_OPEN_STREAMS) or (target.exists() and not target.is_file()):
            with target.open("ab") as file:
                yield file
        else:
            with _replacing(Path(os.path.realpath(target))) as file:
                yield file
    except BrokenPipeError:
        raise  # the reader has left, which is no fault of the input
    except OSError as error:
        raise InputError(f"cannot write {str(target)!r}: {error.strerror or error}") from error


@contextmanager
def _replacing(target: Path) -> Iterator[BinaryIO]:
    exists = target.exists()
    if exists and not os.access(target, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is read-only")
    mode = stat.S_IMODE(target.stat().st_mode) if exists else 0o666  # less the umask
    draft = target.with_name(f".statewise-{secrets.token_hex(8)}.part")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            if exists:
                draft.chmod(mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        _swap(draft, target)
    finally:
        draft.unlink(missing_ok=True)
    with suppress(OSError):  # Windows and some file systems cannot sync a folder
        folder = os.open(target.parent, os.O_RDONLY)
        try:
            os.fsync(folder)  # or a power cut could bring the old file back
        finally:
            os.close(folder)


def _swap(draft: Path, target: Path) -> None:
    for pause in _PAUSES if sys.platform == "win32" else ():
        with suppress(PermissionError):
            return os.replace(draft, target)
        time.sleep(pause)
    os.replace(draft, target)
