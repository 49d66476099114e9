"""The page that compares states with labels."""

from collections.abc import Hashable, Mapping
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from statewise import metrics
from statewise.analysis.segments import name_series
from statewise.data import Data, Labels, Sequences
from statewise.data.ordering import run_starts
from statewise.hmm import HMM
from statewise.learn.labels import RowLabels
from statewise.metrics.measures import Evaluation
from statewise.plot.style import ALARM, GREY, colour
from statewise.prepare.recipes import as_modelled
from statewise.report.page import Page
from statewise.report.states import read_for
from statewise.report.tables import Table, span_columns
from statewise.report.timeline import Timeline, Track
from statewise.report.words import counted, listed, measured, share
from statewise.segment import Segmenter
from statewise.validation import Lengths

_FEW_LABELS, _POOR_F1 = 100, 0.7
_ALL_SEEN = 0.95  # of the rows; the fingerprint's estimate is good to a few percent
_LABEL_TERMS = {
    "state": "the model's state that was taken to mean this label.",
    "found": "the share of the label's rows that were given it (recall).",
    "trusted": "the share of the rows given this label that do have it (precision).",
    "F1": "a mean of those two, from 0 to 1.",
}
_MEASURES = {
    "score": "The weighted mean of accuracy, timing and continuity, from 0 to 1.",
    "accuracy": "The share of the labelled rows that are right.",
    "f1": "The mean F1, in which a rare label counts as much as a common one.",
    "labelled_rows": "The rows that have a label.",
    "switches.error": "How far off the changes that were found are, on average, in {unit}s.",
    "switches.matched": "True changes of label that were found.",
    "switches.missed": "True changes of label that were not.",
    "switches.spurious": "Changes of state where the label does not change.",
    "switches.timing": "1 if every change is found on time, and 0 if none is found.",
    "switches.oscillations": "How often the state changes and soon changes back, wrongly.",
    "switches.continuity": "The share of the changes of state that are neither spurious nor such a flicker.",
    "alarms.false_alarms": "Alarms in which every label is normal.",
    "alarms.false_alarm_rate": "The share of the normal rows that are in alarm.",
    "alarms.detected": "Events that raised an alarm.",
    "alarms.missed": "Events that raised none.",
    "alarms.delay": "From the start of an event to its alarm, on average, in {unit}s.",
}


class Prediction(NamedTuple):
    """States that are to be measured."""

    data: Sequences
    path: np.ndarray  # each stacked row's state
    names: list[Hashable]  # the states' names, if they are more than a numbering

    @classmethod
    def by(cls, model: HMM | Segmenter, data: Sequences) -> Self:
        """What a model makes of `data`."""
        modelled, numbered = as_modelled(model.steps_, data), model.states_ == list(range(len(model.states_)))
        return cls(modelled, modelled.align(model.predict(data)), [] if numbered else model.states_)

    def measure(
        self,
        y: Labels,
        match: bool | None,
        step: float | None,
        tolerance: float | None,
        normal: Hashable,
        weights: tuple[float, ...],
    ) -> Evaluation:
        """`metrics.evaluate`, in the data's own time. States are matched unless they are named after the labels."""
        data = self.data
        return metrics.evaluate(
            data.align(y),
            self.path,
            lengths=data.lengths,
            match=not set(RowLabels(data, y).names()) & set(self.names) if match is None else match,
            times=data.time.to_numpy() if data.time is not None and step is None else None,
            step=1.0 if step is None else step,
            tolerance=tolerance,
            normal=normal,
            weights=weights,
        )


def evaluate(
    model: HMM | Segmenter | Labels,
    X: Data,
    y: Labels,
    *,
    lengths: Lengths = None,
    match: bool | None = None,
    step: float | None = None,
    tolerance: float | None = None,
    normal: Hashable = None,
    weights: tuple[float, ...] = (0.4, 0.3, 0.3),
) -> Page:
    """Report how well a model's states agree with labels, and whether it had seen these rows in training.

    Parameters
    ----------
    model : HMM, Segmenter, array of shape (rows,), or str
        A fitted model, the states to measure, or the column of `X` that holds them.
    X : array, frame, Sequences, or a list of sequences
        The data.
    y : array of shape (rows,) or str
        The true labels, or the column of `X` that holds them.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` stacks several.
    match : bool, optional
        Whether each state is first given its best label. By default it is, unless the states are named after the labels.
    step : float, optional
        The seconds from one row to the next, in place of the data's own time.
    tolerance, normal, weights
        As for `statewise.metrics.evaluate`.

    Returns
    -------
    Page
        Save it, or end a notebook's cell with it.

    Examples
    --------
    >>> y = np.repeat([0, 1, 0], 50)
    >>> x = 9 * y + np.random.default_rng(0).normal(size=150)
    >>> sw.report.evaluate(sw.HMM(2).fit(x), x, y).headline
    'Right on 100% of 150 labelled rows, which the model was fitted on'
    """
    if isinstance(model, HMM | Segmenter):
        data = read_for(model, X, lengths)
        prediction, seen = Prediction.by(model, data), share_seen(model, data)
    else:
        columns = [each for each in (model, y) if isinstance(each, str) and not isinstance(X, Sequences)]
        data = Sequences(X, lengths=lengths, ignore=columns)
        prediction, seen = Prediction(data, data.align(model), RowLabels(data, model).names()), None
    result = prediction.measure(y, match, step, tolerance, normal, weights)
    return evaluation_page(result, prediction, y, step, seen)


def share_seen(model: HMM | Segmenter, data: Sequences) -> float | None:
    """About what share of `data` the model was fitted on; None if there is no telling."""
    fingerprint = getattr(model, "fingerprint_", None)  # a model has none if it was given its parameters
    return None if fingerprint is None else fingerprint.share_of(data)


def evaluation_page(
    result: Evaluation, prediction: Prediction, y: Labels, step: float | None, seen: float | None
) -> Page:
    """The page for `prediction.measure(y, ...)`, where the model was fitted on the share `seen` of the rows."""
    data, labels = prediction.data, list(result.f1_by_label)
    is_dated = step is not None or (data.time is not None and data.time.dtype.is_temporal())
    unit = "second" if is_dated else "row" if data.time is None else "time unit"
    places = {label: place for place, label in enumerate(labels)}
    given = result.matching if result.matching is not None else {label: label for label in labels}
    truth = _codes(data.align(y), places, -1)
    codes = _codes(
        prediction.path, {state: places[label] for state, label in given.items() if label in places}, len(labels)
    )
    names = [*labels, *["no label"] * bool((codes == len(labels)).any())]
    is_wrong = (truth >= 0) & (codes != truth)
    tracks = [
        Track.of_rows("Predicted", names, codes, data.offsets, [*map(colour, range(len(labels))), GREY]),
        Track.of_rows("Labelled", labels, truth, data.offsets),
        Track.of_rows("Errors", ["wrong"], is_wrong - 1, data.offsets, [ALARM]),
    ]
    figures = result.to_dict()
    measures = {
        "measure": list(figures),
        "value": [float(figure) for figure in figures.values()],
        "meaning": [_MEASURES[name].format(unit=unit) for name in figures],
    }
    tables = [_errors(data, names, truth, codes), Table("Measures", pl.DataFrame(measures))]
    headline = f"Right on {share(result.accuracy)} of {counted(result.labelled_rows, 'labelled row')}"
    if seen:
        headline += f", {'which' if seen >= _ALL_SEEN else 'some of which'} the model was fitted on"
    return Page(
        headline,
        _finding(result, unit, truth)
        + ["The model shows no sign of having seen these rows in training."] * (seen == 0),
        Timeline.of(data, tracks),
        _doubts(result, seen),
        _by_label(result, truth, codes),
        [table for table in tables if len(table.frame)],
    )


def _codes(cells: np.ndarray, known: Mapping[Hashable, int], otherwise: int) -> np.ndarray:
    codes = np.full(len(cells), otherwise)
    for name, code in known.items():
        codes[cells == name] = code
    return codes


def _finding(result: Evaluation, unit: str, truth: np.ndarray) -> list[str]:
    switches, alarms = result.switches, result.alarms
    guessing = np.bincount(truth[truth >= 0]).max() / result.labelled_rows
    finding = [f"Always guessing the commonest label would be right on {share(guessing)}."]
    if changes := switches.matched + switches.missed:
        error = f", on average {measured(switches.error, unit)} off" if switches.matched else ""
        finding.append(f"Of {counted(changes, 'true change')} of label, it found {switches.matched:,}{error}.")
    finding.append(f"It made {counted(switches.spurious, 'change')} where the label does not change.")
    if alarms is not None:
        delay = f", on average after {measured(alarms.delay, unit)}" if alarms.detected else ""
        events, false = counted(alarms.detected + alarms.missed, "event"), counted(alarms.false_alarms, "false alarm")
        finding.append(f"Of {events}, it detected {alarms.detected:,}{delay}, with {false}.")
    return finding


def _doubts(result: Evaluation, seen: float | None) -> list[str]:
    doubts = []
    if seen is None:
        doubts.append("There is no telling whether these rows were used in training. If so, expect worse on new ones.")
    elif seen:
        part = "This is" if seen >= _ALL_SEEN else f"About {share(seen)} of the rows are"
        doubts.append(f"{part} the model's training data, so expect it to do less well on new rows.")
    if poor := [label for label, f1 in result.f1_by_label.items() if f1 < _POOR_F1]:
        doubts.append(f"It often misses, or wrongly gives, the label{'s' * (len(poor) > 1)} {listed(poor)}.")
    if result.labelled_rows < _FEW_LABELS:
        doubts.append(f"With only {counted(result.labelled_rows, 'labelled row')}, these figures are rough.")
    if result.matching is not None:
        doubts.append("Each state was first given the label that it fits best, which flatters the figures a little.")
    return doubts


def _by_label(result: Evaluation, truth: np.ndarray, codes: np.ndarray) -> Table:
    labels, known = list(result.f1_by_label), truth >= 0
    rows, given, right = (
        pl.Series(np.bincount(each, minlength=len(labels))[: len(labels)])
        for each in (truth[known], codes[known], truth[truth == codes])
    )
    figures = {"rows": rows, "found": right / rows, "trusted": right / given, "F1": list(result.f1_by_label.values())}
    frame = pl.DataFrame({"label": name_series(labels)} | figures)
    if result.matching is not None:
        states = {
            label: f"{state:g}" if isinstance(state, float) else str(state) for state, label in result.matching.items()
        }
        frame.insert_column(1, pl.Series("state", [states.get(label) for label in labels], pl.String))
    return Table("Labels", frame, terms=_LABEL_TERMS, shares=("found", "trusted"))


def _errors(data: Sequences, names: list[Hashable], truth: np.ndarray, codes: np.ndarray) -> Table:
    edges = np.append(run_starts(truth * len(names) + codes, data.offsets), data.n_rows)
    wrong = np.flatnonzero(((truth >= 0) & (codes != truth))[edges[:-1]])
    starts, ends, words = edges[wrong], edges[wrong + 1], name_series(names)
    frame = pl.DataFrame({"labelled": words.gather(truth[starts]), "predicted": words.gather(codes[starts])})
    return Table("Errors", frame.hstack(span_columns(data, starts, ends)), (starts, ends))
