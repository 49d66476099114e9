"""`statewise sample`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, ModelFile, Output
from statewise.cli.options.output import Part
from statewise.cli.options.reading import load_model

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
    destination = output.beside(model)
    fitted = load_model(model)

    import polars as pl

    from statewise.cli.rows import beside, modelled_columns, state_column

    values, path = fitted.sample(rows, seed)
    if fitted.steps_:
        note("These are rows as the model sees them, after its preparing steps.")
    values = values.reshape(rows, -1)
    names = modelled_columns(fitted, values.shape[1])
    table = pl.DataFrame([pl.Series(name, cells, strict=False) for name, cells in zip(names, values.T, strict=True)])
    destination.write(Part("rows", beside(table, state_column(path))))
