"""The pages about states: a segmentation, a choice of model, and a comparison with labels."""

from functools import partial
from typing import Any

import numpy as np

from statewise import plot
from statewise.analysis.segments import name_series
from statewise.data import Sequences
from statewise.plot.style import ALARM, GREY, colour
from statewise.report.page import Page, Picture
from statewise.report.timeline import Timeline, Track
from statewise.report.words import counted, listed, named, share, span

_MOST_DESCRIBED = 6  # states
_UNSURE = 0.8  # a segment's mean probability
_MUCH_MISSING = 0.05  # of a column
_CLOSE = 6.0  # in BIC, AIC or ICL: odds of 20 to 1
_FEW_LABELS, _POOR_F1 = 100, 0.7


def segment_page(model: Any, data: Sequences, segments: Any) -> Page:
    """The page for `model.segments(...)`. `data` holds the rows that the segments count."""
    names, real = model.states_, real_rows(data)
    codes = segments["state"].replace_strict(name_series(names), range(len(names))).to_numpy()
    lengths, confidence = segments["duration"].to_numpy(), segments["confidence"].to_numpy()
    track = Track("State", names, real[np.cumsum(lengths) - lengths], codes, confidence)
    rows = np.bincount(codes, lengths, len(names))
    path, marks = np.repeat(codes, np.diff(track.starts, append=data.n_rows)), []
    timeline = Timeline.of(data, [track])
    standing = np.array([_standing(signal.values, path, len(names)) for signal in timeline.signals])
    standing[list(data.levels)] = 0
    for state in np.argsort(-rows, kind="stable")[: min(_MOST_DESCRIBED, np.count_nonzero(rows))].tolist():
        own = segments.filter(codes == state)
        typical = own.sort("duration").row(len(own) // 2, named=True)
        length = span(typical["elapsed"]) if typical.get("elapsed") else counted(typical["duration"], "row")
        marks.append(
            f"State {named(names[state])} takes {share(rows[state] / rows.sum())} of the rows, in "
            f"{counted(len(own), 'segment')} of {'typically ' * (len(own) > 1)}{length}."
            + _mark_of(standing[:, rows > 0], standing[:, state], timeline)
        )
    order = np.argsort(-np.abs(standing) @ rows, kind="stable")  # the columns that tell most come first
    if len(order) > _MOST_DESCRIBED:
        timeline.signals = [timeline.signals[place] for place in order]
    doubts = missing_doubts(data)
    if unsure := int((confidence < _UNSURE).sum()):
        doubts.append(f"The model is less than {_UNSURE:.0%} sure of {unsure:,} of {counted(len(codes), 'segment')}.")
    within = f" of {counted(len(data), 'sequence')}" * (len(data) > 1)
    headline = f"{counted(len(np.flatnonzero(rows)), 'state')} and {counted(len(codes), 'segment')}"
    return Page(f"{headline} in {counted(len(real), 'row')}{within}", marks, timeline, doubts)


def real_rows(data: Sequences) -> np.ndarray:
    """The stacked rows that do more than fill a gap in time."""
    return np.arange(data.n_rows) if data.positions is None else np.flatnonzero(data.positions >= 0)


def missing_doubts(data: Sequences) -> list[str]:
    """A sentence on the columns that are often empty, if there are any."""
    if not len(gappy := np.flatnonzero(np.isnan(data.values).mean(axis=0) > _MUCH_MISSING)):
        return []
    names = [data.columns[place] if data.columns else place + 1 for place in gappy.tolist()]
    return [f"Over {_MUCH_MISSING:.0%} of the readings are missing in {listed(names)}; answers there rest on less."]


def _standing(values: np.ndarray, path: np.ndarray, states: int) -> np.ndarray:
    """Each state's mean, in deviations of the column from the column's mean."""
    known = np.isfinite(values)
    values, path = values[known], path[known]
    if not len(values) or not (deviation := values.std()):
        return np.zeros(states)
    sums = np.bincount(path, (values - values.mean()) / deviation, states)
    return sums / np.maximum(np.bincount(path, minlength=states), 1)


def _mark_of(everyone: np.ndarray, own: np.ndarray, timeline: Timeline) -> str:
    """The column in which a state stands furthest beyond all others, if it does so by half a deviation."""
    if everyone.shape[1] < 2:
        return ""
    ranked = np.sort(everyone, axis=1)
    leads = np.array([own - ranked[:, -2], ranked[:, 1] - own])
    side, column = np.unravel_index(leads.argmax(), leads.shape)
    name = named(timeline.signals[column].name)
    return f" It has the {('highest', 'lowest')[side]} mean {name}." if leads.max() > 0.5 else ""


def select_page(selection: Any, criterion: str, data: Sequences, segments: Any) -> Page:
    """The page for `select`, with the segments of its best model."""
    table, page = selection.table, segment_page(selection.best, data, segments)
    settings, column = table.columns[1 : table.columns.index("parameters")], criterion.replace("-", "_")

    def described(place: int) -> str:
        row = table.row(place, named=True)
        details = [
            counted(row[name], name[:-1]) if row[name] and name[-1] == "s" else f"{row[name] or 'no'} {name}"
            for name in settings
        ]
        return " with ".join(filter(None, [counted(row["states"], "state"), " and ".join(details)]))

    by = "held-out likelihood" if column == "held_out" else criterion.upper()
    finding = [f"They were compared by {by} on {counted(selection.rows, 'row')}."]
    if len(table) > 1:
        lead = abs(table[column][0] - table[column][1])
        finding[0] += f" The runner-up is {described(1)}, behind by {lead:,.{3 if column == 'held_out' else 1}f}."
        if column != "held_out" and lead < _CLOSE:
            page.doubts.append("The runner-up is so close that the data hardly tells the two apart.")
    if unsound := len(table) - table["sound"].sum():
        page.doubts.append(f"{unsound:,} of the candidates had an empty or collapsed state, and are ranked last.")
    page.headline = f"The best of {counted(len(table), 'candidate')} is {described(0)}"
    page.finding = [*finding, *page.finding]
    page.doubts += selection.notes
    page.pictures.append(Picture.drawn("How the candidates compare", partial(plot.selection, selection, criterion)))
    return page


def evaluate_page(result: Any, data: Sequences, truth: np.ndarray, predicted: np.ndarray, step: float | None) -> Page:
    """The page for `metrics.evaluate`, given its stacked inputs and the `step` in seconds, if one was stated."""
    unit = "rows" if data.time is None else "seconds" if data.time.dtype.is_temporal() else "units of time"
    unit = unit if step is None else "seconds"
    labels = list(result.f1_by_label)
    given = result.matching if result.matching is not None else {label: label for label in labels}
    true_codes = _codes(truth, {label: place for place, label in enumerate(labels)}, -1)
    codes = _codes(
        predicted, {state: labels.index(label) for state, label in given.items() if label in labels}, len(labels)
    )
    spare = ["no label"] * bool((codes == len(labels)).any())
    wrong = np.where((true_codes >= 0) & (codes != true_codes), 0, -1)
    tracks = [
        Track.of_rows("Predicted", [*labels, *spare], codes, data.offsets, [*map(colour, range(len(labels))), GREY]),
        Track.of_rows("Labelled", labels, true_codes, data.offsets),
        Track.of_rows("Errors", ["wrong"], wrong, data.offsets, [ALARM]),
    ]
    switches, alarms, doubts = result.switches, result.alarms, []
    finding = [f"Macro F1 is {result.f1:.3f}, and the combined score {result.score:.3f} out of 1."]
    if true_switches := switches.matched + switches.missed:
        error = f", on average {switches.error:.3g} {unit} off" * bool(switches.matched)
        finding.append(f"Of {counted(true_switches, 'true switch')}, it found {switches.matched:,}{error}.")
    finding.append(f"It made {counted(switches.spurious, 'spurious switch')}.")
    if alarms is not None:
        delay = f", on average after {alarms.delay:.3g} {unit}" * bool(alarms.detected)
        events, false = counted(alarms.detected + alarms.missed, "event"), counted(alarms.false_alarms, "false alarm")
        finding.append(f"Of {events}, it detected {alarms.detected:,}{delay}, with {false}.")
    if poor := [label for label, f1 in result.f1_by_label.items() if f1 < _POOR_F1]:
        doubts.append(f"F1 is below {_POOR_F1} for {listed(poor)}.")
    if result.labelled_rows < _FEW_LABELS:
        doubts.append(f"With only {counted(result.labelled_rows, 'labelled row')}, these figures are rough.")
    if result.matching is not None:
        doubts.append("Each state was first given the label that it fits best, which flatters the figures a little.")
    doubts.append("If the model was fitted on these same rows, expect it to do less well on new ones.")
    headline = f"Right on {share(result.accuracy)} of {counted(result.labelled_rows, 'labelled row')}"
    return Page(headline, finding, Timeline.of(data, tracks), doubts)


def _codes(cells: np.ndarray, known: dict[Any, int], otherwise: int) -> np.ndarray:
    codes = np.full(len(cells), otherwise)
    for name, code in known.items():
        codes[cells == name] = code
    return codes
