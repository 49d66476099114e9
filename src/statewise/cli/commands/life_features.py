"""`statewise life features`."""

from __future__ import annotations

from typing import TYPE_CHECKING

from statewise.cli.messages import note, progress_bar
from statewise.cli.options import OUTPUT, Files, Output
from statewise.cli.options.lists import Names, items
from statewise.cli.options.output import Part
from statewise.errors import InputError

if TYPE_CHECKING:
    import polars as pl

EXAMPLES = ("bearing1 bearing2 bearing3 -o histories.csv",)
_ONE_WAY = 0.99  # the share of a clock's steps that are not backwards; it may wrap round. A vibration has about half


def run(folders: Files, /, *, columns: Names = (), bands: int = 8, output: Output = OUTPUT) -> None:
    """Turn each unit's folder of vibration snapshots into a history, with a row of features for each file.

    Args:
        columns: Those with vibration; by default all that are not clocks or counters.
        bands: The number of frequency bands.
    """
    import polars as pl

    from statewise.data import Sequences, as_sequences, read_table
    from statewise.io.sources import expand, short_names
    from statewise.names import listed
    from statewise.prepare import VibrationFeatures

    destination, lines, signals = output.beside(*folders), [], items(columns)
    with progress_bar("reading snapshots"):
        for unit, folder in zip(short_names([each.rstrip("/\\") for each in folders]), folders, strict=True):
            for snapshot, path in enumerate(expand(folder), 1):
                table = read_table(path)
                signals = signals or _signals(table, path)
                step = VibrationFeatures(table.height, bands=bands)
                try:
                    features = step.fit_transform(Sequences(table, columns=signals))
                except InputError as error:
                    raise InputError(f"{path!r}: {error}") from None
                line = dict(zip(step.get_feature_names_out(), as_sequences(features).values[0], strict=True))
                lines.append({"unit": unit, "cycle": snapshot} | line)
    note(f"Took the vibration from column(s) {listed(signals)} of {len(lines):,} snapshots.")
    destination.write(Part("histories", pl.DataFrame(lines)))


def _signals(table: pl.DataFrame, path: str) -> list[str]:
    """The numeric columns that are no clocks or counters."""
    numeric = [column for column in table if column.dtype.is_numeric()]
    if not (found := [column.name for column in numeric if (column.diff() >= 0).sum() < _ONE_WAY * (len(column) - 1)]):
        raise InputError(f"no column of {path!r} vibrates: name some with --columns")
    return found
