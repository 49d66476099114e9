"""`statewise evaluate`."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, READING, Output, Reading
from statewise.cli.options.lists import items
from statewise.cli.options.modelling import as_typed
from statewise.cli.parts import Part
from statewise.cli.reporting import Report, ReportFile
from statewise.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import polars as pl

    from statewise.data import Sequences
    from statewise.metrics.measures import Evaluation

EXAMPLES = ("model.json test.csv --labels activity", "results.csv --labels truth --predicted guess --normal idle")


def run(
    paths: Annotated[list[str], Parameter(metavar="MODEL FILES")],
    /,
    *,
    predicted: Annotated[str | None, Parameter(metavar="NAME")] = None,
    match: Annotated[bool | None, Parameter(negative="--no-match")] = None,
    step: Annotated[float | None, Parameter(metavar="SECONDS")] = None,
    tolerance: Annotated[float | None, Parameter(metavar="SECONDS")] = None,
    normal: Annotated[str | None, Parameter(metavar="LABEL")] = None,
    weights: Annotated[str, Parameter(metavar="A,T,C")] = "0.4,0.3,0.3",
    report: ReportFile = None,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Measure a saved model's states, or a column of them, against --labels.

    Args:
        paths: A saved model, then the data. With --predicted, only the data.
        predicted: The column of states to measure, in place of a model.
        match: First give each state its best label. The default, unless the states are named after the labels.
        step: The time from one row to the next, in place of a time column.
        tolerance: The furthest that a switch may lie from the true one.
        normal: The label that is no alarm. Adds false alarms and detection delay.
        weights: Those of accuracy, timing and continuity in the score.
    """
    if reading.label_column is None:
        raise InputError("name the column of true states with --labels")
    if predicted is None and len(paths) < 2:
        raise InputError("give a model and a file, or a file and the column of its states with --predicted")
    try:
        shares = tuple(map(float, items((weights,))))
    except ValueError:
        raise InputError(f"--weights takes three numbers such as 0.4,0.3,0.3, not {weights!r}") from None
    destination = output.beside(*paths)
    page = Report.asked(report, paths, destination.path)
    if predicted is None:
        model, data = reading.read_for(paths[0], paths[1:], "HMM", "Segmenter")
    else:
        model, data = None, replace(reading, columns=()).read(paths, columns=[predicted])

    import polars as pl

    from statewise.learn.labels import RowLabels
    from statewise.report.evaluation import Prediction, evaluation_page, share_seen

    prediction = Prediction(*_given(data)) if model is None else Prediction.by(model, data)
    labels = RowLabels(prediction.data, reading.label_column).names()
    if prediction.data.time is None and step is None:
        note("There is no time column, so times are in rows; --step gives the seconds in one.")
    if seen := None if model is None else share_seen(model, data):
        note(f"The model was fitted on about {seen:.0%} of these rows, so expect it to do less well on new ones.")
    calm = None if normal is None else _label(normal, labels)
    result = prediction.measure(reading.label_column, match, step, tolerance, calm, shares)
    if page is not None:
        page.write(evaluation_page(result, prediction, reading.label_column, step, seen))
    destination.write(_by_label(result, labels), _figures(pl.DataFrame([result.to_dict()])))


def _label(typed: str, labels: list[Any]) -> Any:
    """The label that was typed, which in the file may be a number or a truth value."""
    alike = (label for label in labels if str(label).casefold() == typed.casefold())
    return typed if typed in labels else next(alike, as_typed(typed))


def _given(data: Sequences) -> tuple[Sequences, np.ndarray, list[Hashable]]:
    """The data without its one column, that column as a path, and the states' names if they are words."""
    import numpy as np

    bare, path = data.with_values(data.values[:, :0]), data.values[:, 0]
    if not data.levels:
        return bare, path, []
    names = data.levels[0].tolist()
    return bare, np.array([*names, None], object)[np.nan_to_num(path, nan=len(names)).astype(int)], names


def _by_label(result: Evaluation, labels: list[Any]) -> Part:
    import polars as pl

    from statewise.analysis.segments import name_series

    table = pl.DataFrame({"label": name_series(labels), "f1": [result.f1_by_label.get(label) for label in labels]})
    if result.matching is not None:
        note("Each state was given the label that it fits best; --no-match compares their names.")
        states = {label: int(state) if isinstance(state, float) else state for state, label in result.matching.items()}
        table = table.hstack([pl.Series("state", [states.get(label) for label in labels], strict=False)])
    return Part("labels", table, "Labels")


def _figures(figures: pl.DataFrame) -> Part:
    import polars as pl

    from statewise.cli.tables import as_text

    readable = pl.DataFrame({"measure": figures.columns, "value": [as_text(figure).item() for figure in figures]})
    return Part("measures", figures, "Measures", readable)
