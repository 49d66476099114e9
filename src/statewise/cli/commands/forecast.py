"""`statewise forecast`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.parts import Part
from statewise.errors import InputError

EXAMPLES = ("pump.json examples/pump.csv --steps 20", "model.json fleet.csv --by unit --level 0.99 -o ahead.csv")


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    steps: int | None = None,
    level: float = 0.9,
    given: Annotated[str | None, Parameter(metavar="FILE")] = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Forecast the states and readings that follow each sequence's last row.

    Args:
        steps: How many rows ahead; by default 10, or those of --given.
        level: The probability that a reading falls between its low and high.
        given: A file with a line for each row to come, for a model that needs its time, inputs or predictors.
    """
    from statewise.cli.ahead import forecast_table

    if not 0 < level < 1:
        raise InputError(f"--level must lie between 0 and 1, such as 0.9, not {level:g}")
    destination = output.beside(model, *files, *filter(None, [given]))
    destination.write(Part("steps", forecast_table(*reading.read_for(model, files), steps, level, given)))
