"""`statewise monitor accept`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.messages import note
from statewise.cli.options import READING, Files, ModelFile, Reading
from statewise.cli.options.output import model_destination
from statewise.cli.options.reading import load_model

EXAMPLES = ("monitor.json new-setting.csv -o monitor.json",)


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    output: Annotated[str, Parameter(name=["--output", "-o"], metavar="MODEL")],
    reading: Reading = READING,
) -> None:
    """Take a log as healthy too, such as a new setting that raised an alarm.

    Args:
        output: The file for the changed monitor, which may be the old one's.
    """
    path, monitor = model_destination(output, *files), load_model(model, "Monitor")
    monitor.accept(reading.read(files, monitor)).save(path)
    note(*monitor.summary().splitlines(), f"Saved the monitor as {path!r}.")
