"""The `--report` flag: where the page goes, and a command's result as its tables."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter

from statewise.cli.guard import protect_inputs
from statewise.cli.messages import note
from statewise.cli.parts import Part
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.report import Page

ReportFile = Annotated[
    str | None,
    Parameter(metavar="FILE.html", help="Also write a page with the finding and a timeline. It works offline."),
]
_MOST_ROWS, _MOST_COLUMNS, _LONGEST_CELL = 200, 50, 80  # of a table in the page
_MOST_SOURCES = 4


class Report(NamedTuple):
    """A file to write a page to, and the files that the page is about."""

    path: str
    inputs: Sequence[str]

    @classmethod
    def asked(cls, path: str | None, inputs: Sequence[str], *results: str | None) -> Report | None:
        """The report, if any, checked against all else that the command reads and writes. Ask before the work begins."""
        if path is None:
            return None
        protect_inputs(path := os.path.expanduser(path), inputs)
        if not path.lower().endswith((".html", ".htm")):  # so a forgotten name cannot make a data file the report
            raise InputError(f"--report takes a file name that ends in .html, not {path!r}")
        if os.path.realpath(path) in [os.path.realpath(result) for result in results if result is not None]:
            raise InputError(f"{path!r} cannot hold both the report and another result")
        return cls(path, inputs)

    def write(self, page: Page, *parts: Part) -> None:
        """Write the page, with the parts' tables at its end, and their doubts and other sentences in their places."""
        import polars as pl

        from statewise.cli.tables import as_text
        from statewise.report import Table

        for part in parts:
            if isinstance(part.content, list):
                (page.doubts if part.name == "doubts" else page.notes).extend(part.content)
            elif len(whole := part.content if part.readable is None else part.readable):
                shown = whole[:_MOST_ROWS, :_MOST_COLUMNS]
                cells = pl.DataFrame([as_text(column).str.slice(0, _LONGEST_CELL) for column in shown])
                page.tables.append(
                    Table(part.heading or part.name.capitalize(), shown.columns, cells.rows(), whole.shape)
                )
        # Only the last part of a path, since the page is meant to be handed on.
        names = ["standard input" if path == "-" else os.path.basename(os.path.abspath(path)) for path in self.inputs]
        page.source = ", ".join(names[:_MOST_SOURCES]) + ", …" * (len(names) > _MOST_SOURCES)
        page.write(self.path)
        note(f"Wrote the report {self.path!r}.")
