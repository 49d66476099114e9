"""The page about alarms."""

from collections import Counter

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from statewise.data import Data, Sequences, as_sequences
from statewise.health.monitor import Monitor
from statewise.health.monitor.answers import GRADES
from statewise.plot.style import ALARM, PALETTE
from statewise.report.page import Page
from statewise.report.tables import Table, span_columns, stacked_spans, unnamed
from statewise.report.timeline import Signal, Timeline, Track, stacked_like
from statewise.report.words import beginning, counted, lasting, listed, missing_doubts, named, share
from statewise.validation import Lengths

_GRADE_COLOURS = [PALETTE[1], ALARM, PALETTE[8]]  # darker as they get worse
_CHANCE = 2  # times the false alarm rate: up to this, healthy data could have raised the alarms
_MOST_EXPLAINED, _FEWEST_EXPLAINED = (
    8_000_000,
    8,
)  # readings that get a normal range, in 0.5 GB; but always so many sensors
_SIGNS = {
    "likelihood": "an unusual pattern",
    "shift": "a shift",
    "spread": "more noise",
    "dynamics": "a changed rhythm",
    "level": "a changed level",
    "stuck": "a stuck reading",
    "silent": "no readings",
    "limit": "a limit passed",
}
_TERMS = {
    "grade": "weak up to a peak score of 2, intermediate up to 4, and failed above that.",
    "peak score": "how far the readings were from healthy ones, where 1 is the alarm limit.",
    "sensors": "those that drive the alarm, the strongest first.",
}
_LEGEND = (
    "The score says how far the readings are from healthy ones, and raises an alarm if it stays over the dashed limit. "
    "The blue band is each sensor's normal range. The sensors that stray most come first."
)


def monitor(model: Monitor, X: Data, *, lengths: Lengths = None, age: ArrayLike = 0) -> Page:
    """Report a monitor's alarms, or its nearest miss, with each sensor against its normal range.

    Parameters
    ----------
    model : Monitor
        A fitted monitor.
    X, lengths, age
        As for `Monitor.assess`.

    Returns
    -------
    Page
        Save it, or end a notebook's cell with it.

    Examples
    --------
    >>> healthy, later = np.random.default_rng(0).normal(size=(2, 1000, 2))
    >>> later[700:, 1] += 12
    >>> sw.report.monitor(sw.Monitor().fit(healthy), later).headline
    '1 alarm, still on at the end'
    """
    data = as_sequences(X, lengths, columns=model.columns_)
    answers, events = model.assess(data, age=age), model.events(unnamed(data), age=age)
    rows = stacked_like(data, answers)
    scores, spans = rows["score"].to_numpy(), stacked_spans(data, events)
    codes = rows["grade"].replace_strict(GRADES.tolist(), range(-1, len(GRADES) - 1)).to_numpy()
    sensors = _sensors(model, data, events, int(np.nanargmax(scores)), age)
    track = Track.of_rows("Alarm", GRADES[1:].tolist(), codes, data.offsets, _GRADE_COLOURS)
    signals = [Signal("Score", scores.round(3), limit=1, is_score=True), *sensors]
    learned, *caveats = model.summary().replace("that rate", "the false alarm rate").splitlines()
    page = Page("", [], Timeline(data, [track], signals, legend=_LEGEND), missing_doubts(data), notes=[learned])
    if len(events):
        page.answer = _alarm_table(data, events, spans, [signal.name for signal in signals])
        in_alarm, rate, ongoing = answers["alarm"].to_numpy().mean(), model.false_alarm_rate, events["ongoing"].sum()
        state = f"{ongoing:,} of them " * (len(events) > 1) + "still on at the end" if ongoing else "now over"
        page.headline = f"{counted(len(events), 'alarm')}, {state}"
        page.finding = _alarms_told(page.answer.frame, events["sensors"].to_list())
        page.finding.append(f"In alarm: {share(in_alarm)} of the rows. Healthy data gives up to about {share(rate)}.")
        if in_alarm <= _CHANCE * rate and codes.max() == 0:
            page.doubts.append("So few weak alarms could all be false.")
        page.doubts.append(
            "Any change from the healthy data can raise an alarm: a new load or setting, as well as a fault."
        )
    else:
        page.headline = f"No alarm in {counted(data.part_lengths.sum(), 'row')}"
        page.finding = [_nearest_miss(data, scores, sensors[0].name)]
        page.doubts.append(
            "A fault that these sensors do not feel, or that was already in the healthy data, raises no alarm."
        )
    page.doubts += caveats
    return page


def _sensors(model: Monitor, data: Sequences, events: pl.DataFrame, peak: int, age: ArrayLike) -> list[Signal]:
    """Each with its normal range. Those that drive alarms come first, then those that stray most at the `peak`."""
    names = list(data.columns or model.columns_ or map(str, range(data.n_columns)))
    signals = {name: Signal(name, values) for name, values in zip(names, data.values.T, strict=True)}
    blame, straying = Counter[str](), dict[str, float]()
    for drivers, weight in events.select("sensors", pl.col("peak") * (pl.col("end") - pl.col("start"))).rows():
        blame.update({name: weight / (place + 1) for place, name in enumerate(drivers)})
    most = max(_MOST_EXPLAINED // data.n_rows, _FEWEST_EXPLAINED)
    wanted = None if len(names) <= most else sorted(names, key=lambda name: -blame[name])[:most]
    for (name,), own in model.explain(data, wanted, age=age).group_by("sensor"):
        low, high, scores = stacked_like(data, own.select("low", "high", "score")).to_numpy().T
        signals[name].band, signals[name].band_name, straying[name] = (low, high), "normal:", scores[peak]
    return sorted(signals.values(), key=lambda signal: (-blame[signal.name], -straying.get(signal.name, -np.inf)))


def _alarm_table(
    data: Sequences, events: pl.DataFrame, spans: tuple[np.ndarray, np.ndarray], signals: list[str]
) -> Table:
    frame = span_columns(data, *spans).hstack(
        events.select(
            "grade",
            pl.col("peak").round(2).alias("peak score"),
            pl.col("sensors").list.join(", "),
            pl.col("check").replace(_SIGNS).alias("sign"),
            pl.col("ongoing").alias("still on"),
        )
    )
    leads = events["sensors"].list.first().replace_strict(signals[1:], range(1, len(signals)), default=0)
    return Table("Alarms", frame, spans, _TERMS, leads=leads.to_numpy())


def _alarms_told(alarms: pl.DataFrame, drivers: list[list[str]]) -> list[str]:
    worst = alarms["peak score"].arg_max() or 0
    places = {"first": 0, "worst": worst} if worst else {"first and worst" if len(alarms) > 1 else "alarm": 0}
    sentences = []
    for which, place in places.items():
        line = alarms.row(place, named=True)
        cause = f" It is driven by {listed(drivers[place])}, with {line['sign']}." if drivers[place] else ""
        sentences.append(
            f"The {which} begins at {beginning(line)}, lasts {lasting(line)} and reaches a score of "
            f"{line['peak score']:,.1f}, against a limit of 1.{cause}"
        )
    return sentences


def _nearest_miss(data: Sequences, scores: np.ndarray, sensor: str) -> str:
    peak = np.nanargmax(scores, keepdims=True)
    place, score = beginning(span_columns(data, peak, peak + 1).row(0, named=True)), scores[peak].item()
    brief = " It was too brief to raise an alarm." * (score > 1)
    return (
        f"The nearest miss is at {place}: a score of {score:.2f}, against a limit of 1, "
        f"with {named(sensor)} straying most.{brief}"
    )
