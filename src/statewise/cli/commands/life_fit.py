"""`statewise life fit`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note, progress_bar
from statewise.cli.options import READING, Files, Reading
from statewise.cli.options.lists import Names, items
from statewise.cli.options.output import model_destination
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.data import Sequences

EXAMPLES = (
    "histories.csv --by unit --time cycle --horizon 125 -o life.json",
    "histories.csv --by unit --running 17,18 -o life.json",
)


def run(
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="MODEL")],
    horizon: Annotated[float | None, Parameter(metavar="ROWS")] = None,
    running: Names = (),
    censored: Annotated[str | None, Parameter(metavar="COLUMN")] = None,
    reading: Reading = READING,
) -> None:
    """Learn remaining life from units that ran from new to failure.

    Args:
        output: The file for the model.
        horizon: Count any longer life as this many rows.
        running: The units that had not failed by their last row.
        censored: A column that is 1 in the last row of such units, and otherwise 0.
    """
    path = model_destination(output, *files)
    if reading.labels:
        raise InputError(
            "life fit takes no --labels: a unit's last row is its failure, unless --censored says otherwise"
        )
    if running and censored:
        raise InputError("give either --running or --censored")
    data = replace(reading, labels=() if censored is None else (censored,)).read(files)
    with progress_bar("learning how units wear"):
        model = statewise.Prognoser(horizon).fit(data, censored=_marks(data, items(running)) if running else censored)
    reading.save(model, path, data)
    note(
        f"Learned from {model.n_failed_:,} failures and {model.n_censored_:,} running units, in "
        f"{model.n_conditions_} operating condition(s). A typical life is {model.typical_life_:,.0f} rows.",
        f"Saved the model as {path!r}.",
    )


def _marks(data: Sequences, running: list[str]) -> list[bool]:
    from statewise.cli.rows import sequence_names
    from statewise.names import listed

    names = list(map(str, sequence_names(data)))
    if unknown := sorted(set(running) - set(names)):
        raise InputError(f"--running: there is no unit {listed(unknown)}; the units are {listed(names)}")
    chosen = set(running)
    return [name in chosen for name in names]
