"""`statewise evaluate`."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Any

from cyclopts import Parameter

import statewise
from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, READING, Output, Reading
from statewise.cli.options.lists import items
from statewise.cli.options.modelling import as_typed
from statewise.cli.parts import Part
from statewise.cli.reporting import Report, ReportFile
from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.data import Sequences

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
    data, path, named = _decoded(paths, reading) if predicted is None else _given(paths, reading, predicted)

    import polars as pl

    from statewise.learn.labels import RowLabels

    labels = RowLabels(data, reading.label_column).names()
    if match is None:
        match = not named or not set(labels) & set(named)
    timed = data.time is not None and step is None
    if not timed and step is None:
        note("There is no time column, so times are in rows; --step gives the seconds in one.")
    truth = data.align(reading.label_column)
    result = statewise.metrics.evaluate(
        truth,
        path,
        lengths=data.lengths,
        match=match,
        times=data.time.to_numpy() if data.time is not None and timed else None,
        step=1.0 if step is None else step,
        tolerance=tolerance,
        normal=None if normal is None else _label(normal, labels),
        weights=shares,
    )
    parts = _by_label(result, labels), _figures(pl.DataFrame([result.to_dict()]))
    if page is not None:
        from statewise.report.states import evaluate_page

        shown = data if predicted is None else data.with_values(data.values[:, :0])  # its one column is the path
        page.write(evaluate_page(result, shown, truth, path, step), *parts)
    destination.write(*parts)


def _label(typed: str, labels: list[Any]) -> Any:
    """The label that was typed, which in the file may be a number or a truth value."""
    alike = (label for label in labels if str(label).casefold() == typed.casefold())
    return typed if typed in labels else next(alike, as_typed(typed))


def _decoded(paths: list[str], reading: Reading) -> tuple[Sequences, Any, list[Any]]:
    """The data, each stacked row's state, and the states' names if they are more than a numbering."""
    model, data = reading.read_for(paths[0], paths[1:], "HMM", "Segmenter")

    from statewise.cli.rows import as_modelled

    modelled = as_modelled(model, data)
    numbered = model.states_ == list(range(len(model.states_)))
    return modelled, modelled.align(model.predict(data)), [] if numbered else model.states_


def _given(paths: list[str], reading: Reading, column: str) -> tuple[Sequences, Any, list[Any]]:
    import numpy as np

    data = replace(reading, columns=()).read(paths, columns=[column])
    path = data.values[:, 0]
    if not data.levels:
        return data, path, []
    names = data.levels[0].tolist()
    return data, np.array([*names, None], object)[np.nan_to_num(path, nan=len(names)).astype(int)], names


def _by_label(result: Any, labels: list[Any]) -> Part:
    import polars as pl

    from statewise.analysis.segments import name_series

    table = pl.DataFrame({"label": name_series(labels), "f1": [result.f1_by_label.get(label) for label in labels]})
    if result.matching is not None:
        note("Each state was given the label that it fits best; --no-match compares their names.")
        states = {label: int(state) if isinstance(state, float) else state for state, label in result.matching.items()}
        table = table.hstack([pl.Series("state", [states.get(label) for label in labels], strict=False)])
    return Part("labels", table, "Labels")


def _figures(figures: Any) -> Part:
    import polars as pl

    from statewise.cli.tables import as_text

    readable = pl.DataFrame({"measure": figures.columns, "value": [as_text(figure).item() for figure in figures]})
    return Part("measures", figures, "Measures", readable)
