"""`statewise life fit`."""

from __future__ import annotations

import sys
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note, progress_bar
from statewise.cli.options import READING, Files, Reading
from statewise.cli.options.lists import Names, items
from statewise.cli.options.output import Part, model_destination, show
from statewise.errors import InputError
from statewise.names import listed, quoted

if TYPE_CHECKING:
    from statewise.data import Sequences

EXAMPLES = (
    "histories.csv --by unit --time cycle --horizon 125 -o life.json",
    "histories.csv --by unit --running 17,18 -o life.json",
    "cells.csv --fails-at capacity=1.4 -o life.json",
)
_SNAPSHOT_ROWS = 256  # files that all have one length, of at least this, were cut by a recorder and not by failure


def run(
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="MODEL")],
    horizon: Annotated[float | None, Parameter(metavar="ROWS")] = None,
    fails_at: Annotated[Names, Parameter(metavar="COLUMN=VALUE")] = (),
    repairs: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    running: Names = (),
    censored: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    reading: Reading = READING,
) -> None:
    """Learn remaining life from units that ran from new to failure.

    Args:
        output: The file for the model.
        horizon: Count any longer life as this many rows.
        fails_at: A unit has failed once this column crosses this value; no failure is then needed.
        repairs: The column that is 1 where a unit was made new; by default one named like replaced; "" for none.
        running: The units that had not failed by their last row.
        censored: A column that is 1 in the last row of such units, and otherwise 0.
    """
    import numpy as np

    path = model_destination(output, *files)
    if reading.labels:
        raise InputError(
            "life fit takes no --labels: a unit's last row is its failure, unless --censored says otherwise"
        )
    if running and censored:
        raise InputError("give either --running or --censored")
    data = replace(reading, labels=() if censored is None else (censored,)).read(files)
    starts = data.part_lengths if data.part_starts is None else np.diff(data.part_starts, append=data.rows_before[-1])
    if len(starts) > 2 and starts.min() == starts.max() >= _SNAPSHOT_ROWS and not (fails_at or running or censored):
        raise InputError(
            f"all {len(starts):,} files have {starts[0]:,} rows, so they are snapshots and not lives: "
            "make a history of each unit's folder with statewise life features"
        )
    model = statewise.Prognoser(horizon, fails_at=_limits(items(fails_at)) or None, repairs=repairs)
    with progress_bar("learning how units wear"):
        model.fit(data, censored=_marks(data, items(running)) if running else censored)
    reading.save(model, path, data)
    unused = [name for name in data.columns or () if name not in (model.columns_ or ())]
    note(
        f"Learned from {model.n_failed_:,} failures and {model.n_censored_:,} running units, in "
        f"{model.n_conditions_} operating condition(s). A typical life is {model.typical_life_:,.0f} rows.",
        *[f"Each mark in {quoted(model.repairs_)} ends a life."] * (model.repairs_ is not None),
        *[f"Left out {listed(unused)}, which only numbers the units."] * bool(unused),
        *["Too few units have failed, so it learned from their trends, extrapolated to the limits."] * model.simulated_,
        f"Saved the model as {path!r}.",
    )
    show([Part("summary", model.summary(), "Errors and 90% intervals")], sys.stdout)


def _limits(given: list[str]) -> dict[str, float]:
    try:
        return {name.strip(): float(value) for name, value in (each.rsplit("=", 1) for each in given)}
    except ValueError:
        raise InputError("--fails-at takes a column and a number, as in capacity=1.4") from None


def _marks(data: Sequences, running: list[str]) -> list[bool]:
    from statewise.cli.rows import sequence_names

    names = list(map(str, sequence_names(data)))
    if unknown := sorted(set(running) - set(names)):
        raise InputError(f"--running: there is no unit {listed(unknown)}; the units are {listed(names)}")
    chosen = set(running)
    return [name in chosen for name in names]
