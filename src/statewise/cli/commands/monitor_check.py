"""`statewise monitor check`."""

from typing import Annotated, Literal

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.cli.reporting import Report, ReportFile

EXAMPLES = ("monitor.json today.csv", "monitor.json today.csv --per row -o health.csv")


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    per: Literal["event", "row"] = "event",
    age: Annotated[int, Parameter(metavar="ROWS")] = 0,
    report: ReportFile = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """List the alarms in a log, with the sensors that drive each.

    Args:
        per: A line for each alarm, or the health of every row.
        age: The rows that the machine ran between its healthy data and this log: a first guess at its phase.
    """
    import polars as pl

    destination = output.beside(model, *files)
    page = Report.asked(report, [model, *files], destination.path)
    monitor = load_model(model, "Monitor")
    data = reading.read(files, monitor)
    events = monitor.events(data, age=age)
    rows = (events["end"] - events["start"]).sum()
    note(f"{len(events):,} alarm(s), over {rows:,} of {data.part_lengths.sum():,} rows.")
    alarms = Part("alarms", events.with_columns(pl.col("sensors").list.join(", ")))
    if page is not None:
        page.write(statewise.report.monitor(monitor, data, age=age))
    destination.write(Part("health", monitor.assess(data, age=age)) if per == "row" else alarms)
