"""No command writes to what it reads."""

import fnmatch
import os
import stat
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import TextIO

from statewise.errors import InputError


def protect_inputs(target: str | None, inputs: Sequence[str]) -> None:
    """Refuse to write to `target` (None for standard output) if it is read, or would be when the command is run again."""
    written = _identity(sys.stdout if target is None else target)
    if target is not None:
        if os.path.isdir(target or "."):
            raise InputError(f"cannot write {target!r}: it is a folder")
        if not os.path.isdir(os.path.dirname(os.path.abspath(target))):
            raise InputError(f"cannot write {target!r}: its folder does not exist")
    name = "standard output" if target is None else repr(target)
    for path in inputs:
        if written and any(written == _identity(sys.stdin if file == "-" else file) for file in _files(path)):
            raise InputError(f"{name} is also read, through {path!r}: write somewhere else")
        if target is not None and _would_be_read(target, os.path.expanduser(path)):
            raise InputError(f"{name} would be among the files read through {path!r}: write somewhere else")


def _files(path: str) -> list[str]:
    if path == "-" or os.path.isfile(path):
        return [path]
    from statewise.io.sources import expand  # brings in Polars, which watch does without

    try:
        return expand(path)
    except InputError:
        return []  # reading it says why


def _identity(file: str | TextIO) -> tuple[int, int] | None:
    """What an ordinary file has in common under all its paths and links."""
    with suppress(OSError, ValueError):
        status = os.stat(file) if isinstance(file, str) else os.fstat(file.fileno())
        if stat.S_ISREG(status.st_mode):
            return status.st_dev, status.st_ino
    return None


def _would_be_read(target: str, path: str) -> bool:
    folder, name = os.path.split(os.path.realpath(target))
    if os.path.isdir(path):
        from statewise.io.sources import DATA_FILE

        return folder == os.path.realpath(path) and bool(DATA_FILE.fullmatch(name))
    pattern_folder, pattern = os.path.split(os.path.realpath(path))
    return path != "-" and folder == pattern_folder and fnmatch.fnmatchcase(name, pattern)
