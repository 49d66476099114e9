"""`statewise show`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.options import OUTPUT, READING, ModelFile, Output, Reading
from statewise.cli.options.reading import load_model

EXAMPLES = ("pump.json", "pump.json today.csv --format json")


def run(
    model: ModelFile,
    /,
    *files: Annotated[str, Parameter(help="Data to check the model against.")],
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Describe a saved model, and say what to doubt."""
    destination = output.beside(model, *files)
    fitted, data = reading.read_for(model, files) if files else (load_model(model), None)

    from statewise.cli.accounts import account_of, transitions_of

    destination.write(*account_of(fitted, data), transitions_of(fitted), main=0)
