"""`statewise diagnose run`."""

from typing import Literal

import statewise
from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, READING, Files, Output, Reading
from statewise.cli.options.reading import load_model
from statewise.cli.parts import Part
from statewise.cli.reporting import Report, ReportFile

EXAMPLES = ("faults.json today.wav", "faults.json today.csv --per window --top 1")


def run(
    library: str,
    files: Files,
    /,
    *,
    per: Literal["recording", "window"] = "recording",
    top: int = 3,
    report: ReportFile = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Rank the library's faults for each recording, or say that it fits none.

    Args:
        library: A file that diagnose add wrote.
        per: An answer for each recording, or for each window of it.
        top: How many faults to list for each.
    """
    import polars as pl

    destination = output.beside(library, *files)
    page = Report.asked(report, [library, *files], destination.path)
    diagnoser = load_model(library, "Diagnoser")
    data = reading.read(files, diagnoser)
    table = diagnoser.rank(data, top, per_window=per == "window")
    if strays := table.filter(rank=1)["unknown"].sum():
        note(f"{strays:,} {per}(s) fit no known fault: their ranks only show the nearest.")
    answer = pl.when("unknown").then(pl.lit("unknown")).otherwise(pl.col("fault").cast(pl.String))
    table = table.with_columns(answer=pl.when(pl.col("rank") == 1).then(answer).forward_fill()).drop("unknown")
    diagnosis = Part("diagnosis", table.select("sequence", "answer", pl.exclude("sequence", "answer")))
    if page is not None:
        page.write(statewise.report.diagnose(diagnoser, data))
    destination.write(diagnosis)
