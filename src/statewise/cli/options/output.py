"""Where a command's result goes, and in which format. No command writes to what it reads."""

from __future__ import annotations

import fnmatch
import os
import stat
import sys
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TextIO

from cyclopts import Group, Parameter

from statewise.cli.messages import note
from statewise.cli.parts import Part
from statewise.errors import InputError

_BY_EXTENSION = {
    ".csv": "csv",
    ".tsv": "tsv",
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".parquet": "parquet",
    ".txt": "table",
}


@Parameter(name="*", group=Group("Output", sort_key=3))
@dataclass(frozen=True, kw_only=True)
class Output:
    """Results go to standard output, and notes to standard error.

    Args:
        format: By default a table, or what the extension of the output file says.
        output: Write the result to this file.
    """

    format: Literal["table", "csv", "tsv", "json", "jsonl", "parquet"] | None = None
    output: Annotated[str | None, Parameter(name=["--output", "-o"], metavar="FILE")] = None

    def beside(self, *inputs: str) -> Destination:
        """The place to write to, checked against all that the command reads. Ask for it before the work begins."""
        path = None if self.output in (None, "-") else os.path.expanduser(self.output or "")
        protect_inputs(path, inputs)
        extension = "" if path is None else os.path.splitext(path)[1].lower()
        format = self.format or (_BY_EXTENSION.get(extension) if extension else "table" if path is None else "csv")
        if format is None:
            raise InputError(
                f"cannot tell the format of {path!r}: end it in {', '.join(_BY_EXTENSION)}, or give --format"
            )
        if format == "parquet" and path is None and sys.stdout.isatty():
            raise InputError("Parquet cannot be shown on a terminal: name a file with -o")
        return Destination(path, format)


class Destination(NamedTuple):
    """A file, or standard output, and a format."""

    path: str | None
    format: str

    def write(self, *parts: Part, main: int = -1) -> None:
        """Write a result. A format that holds one table gets `parts[main]`, and the person is shown the others."""
        from statewise.cli.exports import export
        from statewise.storage import write_atomically

        others = [part for part in parts if part is not parts[main]]
        blocks = export(parts if self.format in ("table", "json") else [parts[main]], self.format)
        if self.path is not None:
            with write_atomically(self.path) as file:
                file.writelines(blocks)
            show(others, sys.stdout)
            note(f"Wrote {self.path!r}.")
        elif self.format == "table":
            show(parts, sys.stdout)
        else:
            if self.format != "json":
                show(others, sys.stderr)
            write_all(blocks)


def model_destination(path: str, *inputs: str, result: str | None = None) -> str:
    """The file to save a model in, checked against all that the command reads, and against its other `result` file."""
    path = os.path.expanduser(path)
    if path == "-":
        raise InputError("a model is saved in a file, not on standard output: name one, such as model.json")
    if result is not None and os.path.realpath(result) == os.path.realpath(path):
        raise InputError(f"{path!r} cannot hold both the model and the result")
    protect_inputs(path, inputs)
    return path


def show(parts: Sequence[Part], stream: TextIO) -> None:
    """Print parts for a person: on a terminal they are fitted to its width, and long tables are shortened."""
    from statewise.cli.tables import lay_out, print_on_terminal

    if stream.isatty():
        print_on_terminal(parts, stream)
    else:
        write_all((block.encode(stream.encoding, "backslashreplace") for block in lay_out(parts)), stream)


def write_all(blocks: Iterable[bytes], stream: TextIO | None = None) -> None:
    """Write and flush, by default to standard output."""
    stream = stream or sys.stdout
    stream.flush()
    for block in blocks:
        rest = memoryview(block)
        while rest:  # under python -u the stream is raw, and may take only a part
            rest = rest[stream.buffer.write(rest) :]
    stream.buffer.flush()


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
