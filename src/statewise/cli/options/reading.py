"""How a command reads tables and saved models."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import TYPE_CHECKING, Annotated, Any, Self

from cyclopts import Group, Parameter

import statewise
from statewise.cli.messages import note
from statewise.cli.options.lists import Names, as_flag, items, single
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.data import Sequences
    from statewise.out_of_core import Scan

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
        max_gap: The longest outage, in rows, that does not start a new sequence.
        no_gaps: Count the rows as evenly spaced, whatever their times.
        time_format: A strftime pattern for the time, such as "%y-%m-%d %H:%M".
        tags: In a long table of times, tags and values, the column of sensor names; "" if it is not one.
        step: Put rows at this even step, such as 10s, each with the mean of its readings.
        hold: A reading stands until the next one, as in a log that records only changes.
    """

    by: Names = ()
    time: Names = ()
    columns: Names = ()
    ignore: Names = ()
    encoding: str | None = None
    separator: str | None = None
    decimal: Annotated[str | None, Parameter(metavar="MARK")] = None
    missing: Annotated[Names, Parameter(allow_leading_hyphen=True, metavar="WORD")] = ()
    max_gap: Annotated[int | None, Parameter(metavar="ROWS")] = None
    no_gaps: bool = False
    time_format: Annotated[str | None, Parameter(metavar="PATTERN")] = None
    tags: Names = ()
    step: Annotated[str | None, Parameter(metavar="TIME")] = None
    hold: Annotated[bool | None, Parameter(negative="--no-hold")] = None

    @property
    def tag_column(self) -> list[str] | None:
        """The library's `tags`: None if it is left to be found."""
        return items(self.tags) if self.tags else None

    @property
    def keys(self) -> list[str] | None:
        """The library's `by`: None if it is left to be found."""
        return items(self.by) if self.by else None

    @property
    def longest_gap(self) -> int | None:
        """The longest outage that is filled; None if gaps are left alone."""
        from statewise.io.options import require_usable_gap
        from statewise.io.sampling import LONGEST_FILLED_GAP

        if self.no_gaps and self.max_gap is not None:
            raise InputError("--no-gaps cannot go with --max-gap")
        require_usable_gap(self.max_gap)
        return None if self.no_gaps else LONGEST_FILLED_GAP if self.max_gap is None else self.max_gap

    def as_fitted(self, model: object, names: Sequence[str] | None) -> Self:
        """These options, with those that were left out as they were for the model's own data.

        `names` are the columns at hand, and None if they are not known yet.
        """
        from statewise.io.options import ReadOptions

        fitted, recalled = ReadOptions.of(model), dict[str, Any]()
        if fitted.missing and not self.missing:
            recalled["missing"] = as_flag(fitted.missing)
        if self.max_gap is None and not self.no_gaps:
            recalled |= {"max_gap": fitted.max_gap, "no_gaps": fitted.no_gaps}
        if self.step is None and fitted.resampled:
            recalled["step"] = str(fitted.step)
        if self.hold is None and fitted.hold:
            recalled["hold"] = True
        if not self.tags and fitted.tags is not None and (names is None or set(fitted.tags) <= set(names)):
            recalled["tags"] = as_flag(fitted.tags)
        if names is not None:
            taken = [*items(self.by), *items(self.time), *items(self.columns), *items(self.ignore)]
            if not self.by and (keys := fitted.keys_among(names, taken, note)) is not None:
                recalled["by"] = as_flag(keys)
            if not self.time and (time := fitted.time_among(names, taken)):
                recalled["time"] = as_flag([time])
        return replace(self, **recalled)

    @property
    def separator_character(self) -> str | None:
        """The separator, if it was given."""
        return {"tab": "\t", r"\t": "\t", "space": " "}.get(self.separator or "", self.separator)

    def columns_for(self, fitted: Sequence[str] | None, width: int) -> Sequence[str] | None:
        """The columns to read for a saved model, in its order: its own, or those that --columns puts in their place."""
        from statewise.names import folded, listed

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
        sheet: The sheet of a workbook, or the array of a .npz or .mat file.
        dayfirst: Whether 01/02/2024 is the first of February.
        transposed: Whether each line of bare numbers is a sensor, and not a time step.
    """

    labels: Names = ()
    header: int | None = None
    sheet: str | None = None
    dayfirst: Annotated[bool | None, Parameter(negative="--no-dayfirst")] = None
    transposed: Annotated[bool | None, Parameter(negative="--no-transposed")] = None

    @property
    def label_column(self) -> str | None:
        """The `y` of the library's methods."""
        return single("--labels", self.labels)

    def read(self, paths: Sequence[str], model: Any = None, columns: Sequence[str] | None = None) -> Sequences:
        """The data, after saying what was made of it: as a saved `model` needs it, or else in these `columns`."""
        from statewise.data.assemble import arrange
        from statewise.io.options import Dialect, ReadOptions, option
        from statewise.io.sources import load
        from statewise.io.times import fits_format
        from statewise.names import listed

        needed = columns if model is None else model.columns_
        wanted = self.columns_for(needed, len(needed)) if needed else items(self.columns)
        path, missing = paths[0] if len(paths) == 1 else list(paths), items(self.as_fitted(model, None).missing)
        given = self.encoding, self.separator_character, self.decimal, self.header
        fitted = ReadOptions.of(model)
        dialect = Dialect(
            *given, missing, self.sheet, self.dayfirst, self.transposed, self.time_format, fitted.date_order
        )
        table = load(path, dialect, self.keys or fitted.by)
        if not self.time_format and (pattern := fitted.time_format):  # unless this file spells its times otherwise
            all_columns, widths = table.frame.get_columns(), range(1, pattern.count(" ") + 2)
            if any(
                fits_format(all_columns[at : at + width], pattern) for at in range(len(all_columns)) for width in widths
            ):
                dialect = replace(dialect, time_format=pattern)
        options = self.as_fitted(model, table.frame.columns)
        roles = options.keys, single("--time", options.time), wanted or None, items(self.ignore), self.label_column
        try:
            data = arrange(
                table, path, dialect, *roles, options.longest_gap, options.tag_column, options.step, bool(options.hold)
            )
        except InputError as error:
            if not needed or self.columns or not (absent := str(error).partition(f"{option('columns')}: ")[2]):
                raise
            raise InputError(
                f"{absent}. If the model's columns go by other names here, give those with --columns"
            ) from None
        if table.is_headerless and not self.columns:
            fitted.require_width(table.frame.width)
        note(*data.notes)
        if needed:
            if len(data.columns or ()) != len(needed):
                raise InputError(f"the model needs the columns {listed(needed)}, but some were left out")
            data.columns = tuple(needed)
        return data

    def save(self, model: Any, path: str, data: Sequences | Scan) -> None:
        """Save a model with the way in which its data was read, so that the flags need not be given again."""
        self.keep_in(model, data)
        model.save(path)

    def keep_in(self, model: Any, data: Sequences | Scan) -> None:
        """Note in a model how its data was read."""
        from statewise.io.options import ReadOptions

        is_one_column, step = bool(self.time) or len(data.time_columns) == 1, data.time_step
        ReadOptions(
            by=list(data.key_columns) or self.keys,
            time=data.time_columns[0] if is_one_column else None,
            missing=items(self.missing),
            max_gap=self.max_gap,
            no_gaps=self.no_gaps,
            step=step.total_seconds() if isinstance(step, timedelta) else step,
            width=getattr(data, "unnamed_width", None),
            time_format=self.time_format,
            date_order=getattr(data, "date_order", None),
            tags=[found] if (found := getattr(data, "tag_column", None)) else self.tag_column,
            resampled=getattr(data, "is_resampled", False),
            hold=bool(self.hold),
        ).keep_in(model)

    def read_for(self, model_path: str, paths: Sequence[str], *kinds: str) -> tuple[Any, Sequences]:
        """A saved model, as `load_model` gives it, and the data in the columns that it was fitted on."""
        model = load_model(model_path, *kinds)
        return model, self.read(paths, model)


def load_model(path: str, *kinds: str, fitted: bool = True) -> Any:
    """What a model file holds, which must be one of the public classes `kinds`, by default an HMM.

    Where only an HMM will do, a segmenter that a command saved gives the plain HMM of its states.
    """
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    model, kinds = statewise.load(path), kinds or ("HMM",)
    if kinds == ("HMM",) and hasattr(model, "row_model_"):
        model = model.row_model_
    if not any(isinstance(model, getattr(statewise, kind)) for kind in kinds):
        raise InputError(f"{path!r} holds a saved {type(model).__name__}, and this command needs {' or '.join(kinds)}")
    try:
        if fitted:
            check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"{path!r} holds a model that was saved before it was fitted") from None
    return model
