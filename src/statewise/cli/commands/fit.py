"""`statewise fit`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from statewise.cli.messages import note
from statewise.cli.options import MODELLING, READING, Files, Modelling, Reading
from statewise.cli.options.output import model_destination, show

EXAMPLES = ("examples/pump.csv --states 4 -o pump.json", "runs/ --labels activity --lags 1 -o model.json")


def run(
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="MODEL")],
    modelling: Modelling = MODELLING,
    reading: Reading = READING,
) -> None:
    """Fit a model and save it.

    Args:
        output: The file for the model.
    """
    path = model_destination(output, *files)
    data = reading.read(files)
    model, findings = modelling.fit(data, reading.label_column)
    model.save(path)
    note(f"Saved the model as {path!r}.")

    from statewise.cli.accounts import account_of, segments_of

    segments = segments_of(model, data, reading.label_column)
    show([*findings, *account_of(model, model.summary(), data, segments)], sys.stdout)
