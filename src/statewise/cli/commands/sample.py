"""`statewise sample`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.messages import note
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
    destination = output.beside(model)
    fitted = load_model(model)

    from statewise.cli.ahead import require_no_inputs
    from statewise.cli.rows import cell_column, modelled_columns, side_by_side

    require_no_inputs(fitted, "sample", from_start=True)
    values, path = fitted.sample(rows, seed)
    if fitted.steps_:
        note("These are rows as the model sees them, after its preparing steps.")
    values = values.reshape(rows, -1)
    names = modelled_columns(fitted, values.shape[1])
    columns = [cell_column(name, cells) for name, cells in zip(names, values.T, strict=True)]
    destination.write(Part("rows", side_by_side([*columns, cell_column("state", path)])))
