"""`statewise segment`."""

from typing import Annotated

from cyclopts import Parameter

import statewise
from statewise.cli.options import MODELLING, OUTPUT, READING, Files, Modelling, Output, Reading
from statewise.cli.options.output import model_destination
from statewise.cli.reporting import Report, ReportFile

EXAMPLES = ("examples/pump.csv --report pump.html", "log.parquet --by unit --states 4 --lags 2 -o segments.csv")


def run(
    files: Files,
    /,
    *,
    save: Annotated[str | None, Parameter(metavar="MODEL")] = None,
    report: ReportFile = None,
    modelling: Modelling = MODELLING,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Find the states in a log, describe them, and list its segments.

    The states are regimes that last. An option of the model other than --states, --stays and --prepare asks for a
    row-by-row HMM instead.

    Args:
        save: Also keep the fitted model in this file.
    """
    destination = output.beside(*files)
    model_path = None if save is None else model_destination(save, *files, result=destination.path)
    page = Report.asked(report, files, destination.path, model_path)
    reading = modelling.adapt(reading)
    data = reading.read(files)
    by_regimes = not modelling.is_row_by_row
    model, findings = (
        (modelling.segmenter(data, reading.label_column), [])
        if by_regimes
        else modelling.fit(data, reading.label_column)
    )

    import polars as pl

    from statewise.cli.accounts import account_of, segments_of

    segments = segments_of(model, data, reading.label_column)
    account = account_of(model, model.summary(), data, segments)
    if model_path is not None:
        if isinstance(model, statewise.Segmenter):
            model.row_model_ = modelling.row_model(model, data)
            reading.keep_in(model.row_model_, data)
        reading.save(model, model_path, data)
    if page is not None:
        from statewise.report.states import states_page
        from statewise.report.tables import Table

        found = states_page(model, data, pl.DataFrame(segments.content))
        found.tables += [Table(part.heading, pl.DataFrame(part.content)) for part in findings if len(part.content)]
        page.write(found)
    destination.write(*findings, *account, segments)
