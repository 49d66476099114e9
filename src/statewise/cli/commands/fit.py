"""`statewise fit`."""

import sys
from typing import Annotated

from cyclopts import Parameter

from statewise.cli.messages import note
from statewise.cli.options import MODELLING, READING, Files, Modelling, Reading
from statewise.cli.options.large import LARGE, Large
from statewise.cli.options.output import model_destination, show

EXAMPLES = ("examples/pump.csv --states 4 -o pump.json", "runs/ --labels activity --lags 1 -o model.json")


def run(
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="MODEL")],
    checkpoint: Annotated[str | None, Parameter(metavar="FILE")] = None,
    modelling: Modelling = MODELLING,
    reading: Reading = READING,
    large: Large = LARGE,
) -> None:
    """Fit a model and save it.

    Args:
        output: The file for the model.
        checkpoint: A file that keeps the steps done. The same command then carries on from there.
    """
    path = model_destination(output, *files)
    checkpoint = None if checkpoint is None else model_destination(checkpoint, *files, result=path)
    reading = modelling.adapt(reading)
    with large.opened(files, reading) as scan:
        if scan is None:
            data = reading.read(files)
        else:
            from statewise.cli.scans import first_rows

            data = first_rows(scan)
        model, findings = modelling.fit(data, reading.label_column, scan, checkpoint)
    reading.save(model, path, data if scan is None else scan)
    note(f"Saved the model as {path!r}.")

    from statewise.cli.accounts import account_of, segments_of

    segments = segments_of(model, data, reading.label_column) if scan is None else None
    show([*findings, *account_of(model, model.summary(), data, segments)], sys.stdout)
