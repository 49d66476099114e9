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
    rows: Annotated[int, Parameter(name=["--rows", "-n"])] = 100,
    seed: int = 0,
    output: Output = OUTPUT,
) -> None:
    """Simulate a sequence, and its states, from a saved model.

    Args:
        rows: How many rows.
        seed: The same seed gives the same rows.
    """
    from statewise.cli.ahead import sample_table

    destination = output.beside(model)
    destination.write(Part("rows", sample_table(load_model(model), rows, seed)))
