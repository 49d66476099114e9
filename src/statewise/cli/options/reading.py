"""How a command reads tables and saved models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Group, Parameter

import statewise
from statewise.cli.messages import note
from statewise.cli.options.lists import Names, items, single
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.data import Sequences

Files = Annotated[
    list[str], Parameter(help="Files, folders or patterns (a sequence per file), or - for standard input.")
]
ModelFile = Annotated[str, Parameter(help="A saved model, such as one that statewise fit wrote.")]


_GROUP = Group("Reading", sort_key=2)


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class Lines:
    """What applies to live rows as well as to files.

    Args:
        by: The columns that tell sequences or machines apart; "" for none.
        time: The column with each row's time.
        columns: The columns to model. Repeat the flag, or put commas between names.
        ignore: Columns to leave out.
        encoding: The text's encoding, such as cp1252, if it is not UTF-8.
        separator: The character between cells, or "tab" or "space".
        decimal: The decimal mark, a point or a comma.
        missing: Further words or numbers that stand for a missing value.
    """

    by: Names = ()
    time: Names = ()
    columns: Names = ()
    ignore: Names = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: Annotated[str | None, Parameter(metavar="MARK")] = None
    missing: Annotated[Names, Parameter(allow_leading_hyphen=True, metavar="WORD")] = ()

    @property
    def separator_character(self) -> str | None:
        """The separator, if it was given."""
        return {"tab": "\t", r"\t": "\t", "space": " "}.get(self.separator or "", self.separator)

    def columns_for(self, fitted: Sequence[str] | None, width: int) -> Sequence[str] | None:
        """The columns to read for a saved model, in its order: its own, or those that --columns puts in their place."""
        from statewise.data.names import folded, listed

        asked = items(self.columns)
        if not asked or sorted(map(folded, asked)) == sorted(map(folded, fitted or ())):
            return fitted
        if len(asked) != width:
            own = f": {listed(fitted)}" if fitted else ""
            raise InputError(f"--columns names {len(asked)} column(s), but the model needs {width}{own}")
        if fitted:
            note(f"Took {listed(asked)} for the model's {listed(fitted)}, in that order.")
        return asked


LINES = Lines()


@Parameter(name="*", group=_GROUP)
@dataclass(frozen=True, kw_only=True)
class Reading(Lines):
    """What is not given is found from the file.

    Args:
        labels: A column of known states; its cells may be empty.
        header: The line with the column names, from 1; 0 if there is none.
        sheet: The sheet of a workbook, or the array of a .npz file.
        dayfirst: Whether 01/02/2024 is the first of February.
        max_gap: The longest outage, in rows, that does not start a new sequence.
    """

    labels: Names = ()
    header: int | None = None
    sheet: str | None = None
    dayfirst: Annotated[bool | None, Parameter(negative="--no-dayfirst")] = None
    max_gap: int | None = None

    @property
    def label_column(self) -> str | None:
        """The `y` of the library's methods."""
        return single("--labels", self.labels)

    def read(self, paths: Sequence[str], fitted_columns: Sequence[str] | None = None) -> Sequences:
        """The data, after saying what was made of it. `fitted_columns` are those that a saved model needs."""
        from statewise.data import read
        from statewise.data.names import listed

        wanted = self.columns_for(fitted_columns, len(fitted_columns)) if fitted_columns else items(self.columns)
        data = read(
            paths[0] if len(paths) == 1 else list(paths),
            by=items(self.by) if self.by else None,
            time=single("--time", self.time),
            columns=wanted or None,
            ignore=items(self.ignore),
            labels=self.label_column,
            **({} if self.max_gap is None else {"max_gap": self.max_gap}),
            encoding=self.encoding,
            separator=self.separator_character,
            decimal=self.decimal,
            header=self.header,
            missing=items(self.missing),
            sheet=self.sheet,
            dayfirst=self.dayfirst,
        )
        note(*data.notes)
        if fitted_columns:
            if len(data.columns or ()) != len(fitted_columns):
                raise InputError(f"the model needs the columns {listed(fitted_columns)}, but some were left out")
            data.columns = tuple(fitted_columns)
        return data

    def read_for(self, model_path: str, paths: Sequence[str], kind: str = "HMM") -> tuple[Any, Sequences]:
        """A saved model, and the data in the columns that it was fitted on."""
        model = load_model(model_path, kind)
        return model, self.read(paths, model.columns_)


def load_model(path: str, *kinds: str) -> Any:
    """What a model file holds, which must be one of the public classes `kinds`, by default an HMM that is ready for use."""
    model, kinds = statewise.load(path), kinds or ("HMM",)
    if not any(isinstance(model, getattr(statewise, kind)) for kind in kinds):
        raise InputError(f"{path!r} holds a saved {type(model).__name__}, and this command needs {' or '.join(kinds)}")
    if isinstance(model, statewise.HMM) and not model.__sklearn_is_fitted__():
        raise InputError(f"{path!r} holds a model that was saved before it was fitted")
    return model
