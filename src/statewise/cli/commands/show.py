"""`statewise show`."""

from typing import Annotated

from cyclopts import Parameter

from statewise.cli.options import OUTPUT, READING, ModelFile, Output, Reading
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.errors import InputError

EXAMPLES = ("pump.json", "pump.json today.csv --format json", "pump.json pump.csv --estimates")
_RESIDUALS = "Pseudo-residuals (a right model gives mean 0, deviation 1, and 0 for the others)"


def run(
    model: ModelFile,
    /,
    *files: Annotated[str, Parameter(help="Data to check the model against.")],
    estimates: Annotated[
        bool, Parameter(help="Print each parameter with its error and 95% interval. Give the data of the fit.")
    ] = False,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Describe a saved model, and say what to doubt."""
    destination = output.beside(model, *files)
    if estimates and not files:
        raise InputError("--estimates needs the data that the model was fitted to: name its files after the model")
    fitted = load_model(model, "HMM") if estimates else load_model(model, "HMM", "Segmenter")
    data = reading.read(files, fitted) if files else None

    if estimates:
        table = fitted.estimates(data, y=reading.label_column)
        destination.write(Part("estimates", table, "Estimates, with 95% intervals"))
        return

    from statewise.cli.accounts import account_of, parameters_of, segments_of

    summary = fitted.summary(data)
    segments = None if data is None else segments_of(fitted, data, reading.label_column)
    title, states, profiles, doubts = account_of(fitted, summary, data, segments)
    residuals = [] if summary.residuals is None else [Part("residuals", summary.residuals, _RESIDUALS)]
    destination.write(title, states, profiles, *parameters_of(summary, profiles), *residuals, doubts, main=1)
