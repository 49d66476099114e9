"""Where a command's result goes, and in which format."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple, TextIO

from cyclopts import Group, Parameter

from statewise.cli.guard import protect_inputs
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
