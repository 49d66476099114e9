"""`statewise sample`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.options import OUTPUT, ModelFile, Output
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part

EXAMPLES = ("pump.json --rows 1000 -o simulated.csv",)


def run(
    model: ModelFile,
    /,
    *,
    rows: Annotated[int | None, Parameter(name=["--rows", "-n"])] = None,
    seed: int = 0,
    given: Annotated[str | None, Parameter(metavar="FILE")] = None,
    output: Output = OUTPUT,
) -> None:
    """Simulate a sequence, and its states, from a saved model.

    Args:
        rows: How many rows; by default 100, or those of --given.
        seed: The same seed gives the same rows.
        given: A file with a line for each row to come, for a model that needs its time, inputs or predictors.
    """
    from statewise.cli.ahead import sample_table

    destination = output.beside(model, *filter(None, [given]))
    destination.write(Part("rows", sample_table(load_model(model), rows, seed, given)))
