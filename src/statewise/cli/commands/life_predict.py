"""`statewise life predict`."""

import copy
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.options.lists import Names, items
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.cli.reporting import Report, ReportFile
from statewise.errors import InputError

EXAMPLES = (
    "life.json fleet.csv --by unit --within 30",
    "life.json fleet.csv --by unit --service-cost 1 --failure-cost 10 --lead-time 5",
)
_FLAGS = {
    "unfamiliar": "unlike any in training",
    "missing_sensors": "short of readings",
    "late_start": "not new at the first row",
}


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    per: Literal["unit", "row"] = "unit",
    level: float = 0.9,
    quantiles: Annotated[Names, Parameter(metavar="LEVEL")] = (),
    within: Annotated[Names, Parameter(metavar="ROWS")] = (),
    service_cost: float | None = None,
    failure_cost: float | None = None,
    lead_time: Annotated[str, Parameter(metavar="ROWS")] = "0",
    report: ReportFile = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Say how many rows each unit has left and, given costs, when to service it.

    Args:
        per: An answer after each unit's last row, or after every row.
        level: The chance that the truth lies between low and high.
        quantiles: Add these quantiles of the rows left.
        within: Add the chance of failing within so many rows, or a time such as 2d.
        service_cost: The cost of a planned service.
        failure_cost: The cost of a failure.
        lead_time: The rows from booking a service to having it, or a time.
    """
    destination = output.beside(model, *files)
    page = Report.asked(report, [model, *files], destination.path)
    if (service_cost is None) != (failure_cost is None):
        raise InputError("service advice needs both --service-cost and --failure-cost")
    fitted = load_model(model, "Prognoser")
    sensors = copy.copy(fitted)  # a file need not have the column of repairs
    sensors.columns_ = fitted.columns_ and tuple(name for name in fitted.columns_ if name != fitted.repairs_)
    data = reading.read(files, sensors)
    if per == "unit" and data.names and data.key_columns:  # a unit whose clock starts again has ended a life
        data = data.take([name != later for name, later in zip(data.names, [*data.names[1:], object()], strict=True)])
    questions: dict[str, Any] = {
        "level": level,
        "quantiles": items(quantiles),
        "within": items(within),
        "costs": None if service_cost is None else (service_cost, failure_cost),
        "lead_time": int(lead_time) if lead_time.isdecimal() else lead_time,
    }
    table = fitted.assess(data, every_row=per == "row", **questions)
    for flag, meaning in _FLAGS.items():
        if units := table.filter(flag)["sequence"].n_unique():
            note(f"{units:,} unit(s) are {meaning} (see {flag}), so their intervals are wider.")
    if fitted.horizon is not None:
        note(f"Lives beyond the horizon are given as {fitted.horizon:g} rows.")
    if page is not None:
        page.write(statewise.report.life(fitted, data, **questions))
    destination.write(Part("life", table.sort("rank", maintain_order=True) if "rank" in table.columns else table))
