"""`statewise show`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.options import OUTPUT, READING, ModelFile, Output, Reading
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part

EXAMPLES = ("pump.json", "pump.json today.csv --format json")
_RESIDUALS = "Pseudo-residuals (a right model gives mean 0, deviation 1, and 0 for the others)"


def run(
    model: ModelFile,
    /,
    *files: Annotated[str, Parameter(help="Data to check the model against.")],
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Describe a saved model, and say what to doubt."""
    destination = output.beside(model, *files)
    fitted = load_model(model, "HMM", "Segmenter")
    data = reading.read(files, fitted) if files else None

    from statewise.cli.accounts import account_of, segments_of, transitions_of

    summary = fitted.summary(data)
    segments = None if data is None else segments_of(fitted, data, reading.label_column)
    title, states, profiles, doubts = account_of(fitted, summary, data, segments)
    residuals = [] if summary.residuals is None else [Part("residuals", summary.residuals, _RESIDUALS)]
    destination.write(title, states, profiles, *transitions_of(fitted), *residuals, doubts, main=1)
