"""The `--report` flag: where the page goes, and which files it says that it is about."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, NamedTuple

from cyclopts import Parameter

from statewise.cli.messages import note, remedy_with_flags
from statewise.cli.options.output import protect_inputs
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.report import Page

ReportFile = Annotated[
    str | None,
    Parameter(metavar="FILE.html", help="Also write a page with the finding and a timeline. It works offline."),
]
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

    def write(self, page: Page, *notes: str) -> None:
        """Write the page. Its part for the analyst gains the `notes`, and names flags in place of arguments."""
        page.notes = [*notes, *map(remedy_with_flags, page.notes)]
        # Only the last part of a path, since the page is meant to be handed on.
        names = ["standard input" if path == "-" else os.path.basename(os.path.abspath(path)) for path in self.inputs]
        page.source = ", ".join(names[:_MOST_SOURCES]) + ", …" * (len(names) > _MOST_SOURCES)
        page.save(self.path)
        note(f"Wrote the report {self.path!r}.")
