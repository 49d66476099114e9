"""`statewise select`."""

import re
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import statewise
from statewise.cli.messages import progress_bar
from statewise.cli.options import OUTPUT, READING, Files, Output, Reading
from statewise.cli.options.lists import Names, items
from statewise.cli.options.modelling import DESIGN, MODEL, Design
from statewise.cli.options.output import model_destination
from statewise.cli.parts import Part
from statewise.cli.reporting import Report, ReportFile
from statewise.errors import InputError
from statewise.limits import check_limit

EXAMPLES = ("examples/pump.csv --states 2-6", "log.csv --lags 0,1,2 --covariance full,diag --save best.json")
_RANGE = re.compile(r"([0-9]{1,9})(?:(?:-|\.\.|:)([0-9]{1,9}))?")


def run(
    files: Files,
    /,
    *,
    states: Annotated[Names, Parameter(group=MODEL, metavar="RANGE")] = (),
    lags: Annotated[Names, Parameter(group=MODEL, metavar="RANGE")] = (),
    covariance: Annotated[Names, Parameter(group=MODEL, metavar="SHAPES")] = (),
    criterion: Literal["bic", "aic", "icl", "held-out"] = "bic",
    save: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    report: ReportFile = None,
    design: Design = DESIGN,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Compare numbers of states and lags, and list the candidates, best first.

    Args:
        states: The numbers to try, such as 2-6 or 2,4,8; by default 1-8.
        lags: The numbers to try; by default from 0 to what the data suggests.
        covariance: The shapes to try, among full, diag, tied and spherical.
        criterion: What ranks the candidates.
        save: Keep the best model, fitted to all the data, in this file.
    """
    tried = {"states": _numbers("states", states), "lags": _numbers("lags", lags), "covariance": items(covariance)}
    destination = output.beside(*files)
    model_path = None if save is None else model_destination(save, *files, result=destination.path)
    page = Report.asked(report, files, destination.path, model_path)
    data = design.adapt(reading).read(files)
    with progress_bar("starting") as progress:
        arguments = design.arguments(data)
        if design.emission in (None, "gaussian") and "lags" in arguments["emission"].get_params():
            del arguments["emission"]  # the library's own default gives plain states when no lags win
        grid: dict[str, Any] = {name: values for name, values in tried.items() if values}
        selection = statewise.select(data, **grid, criterion=criterion, progress=progress, **arguments)
    if model_path is not None:
        reading.save(selection.best, model_path, data)
    settings = selection.table.columns[: selection.table.columns.index("parameters")]
    best = " ".join(f"--{name} {selection.table[name][0]}" for name in settings)
    findings = [f"Best by {criterion}, on {selection.rows:,} rows: {best}", *selection.notes]
    candidates = Part("candidates", selection.table, "Candidates")
    if page is not None:
        page.write(statewise.report.select(selection, data), findings[0])
    destination.write(Part("notes", findings), candidates)


def _numbers(name: str, values: tuple[str, ...]) -> list[int]:
    numbers: list[int] = []
    for text in items(values):
        if not (found := _RANGE.fullmatch(text)) or int(found[2] or found[1]) < int(found[1]):
            raise InputError(f"--{name} takes whole numbers or ranges such as 2-6, not {text!r}")
        check_limit(name, last := int(found[2] or found[1]))
        numbers += range(int(found[1]), last + 1)
    return numbers
