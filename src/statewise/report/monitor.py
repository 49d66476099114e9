"""The page about alarms."""

from collections import Counter
from typing import Any

from statewise.data import Sequences
from statewise.health.monitor.answers import GRADES
from statewise.plot.style import ALARM, PALETTE
from statewise.report.page import Page
from statewise.report.states import missing_doubts
from statewise.report.timeline import Signal, Timeline, Track, every_row
from statewise.report.words import counted, listed, named, share, span

_GRADE_COLOURS = [PALETTE[1], ALARM, PALETTE[8]]  # darker as they get worse
_CHANCE = 2  # times the false alarm rate: up to this, healthy data could have raised the alarms


def monitor_page(monitor: Any, data: Sequences, events: Any, age: Any = 0) -> Page:
    """The page for a `Monitor`, the data that it checked, and the `events` that it found there."""
    rows = monitor.assess(every_row(data), age=age)
    in_alarm, rate = rows["alarm"].mean(), monitor.false_alarm_rate
    codes = rows["grade"].replace_strict(GRADES.tolist(), range(-1, len(GRADES) - 1)).to_numpy()
    track = Track.of_rows("Alarm", GRADES[1:].tolist(), codes, data.offsets, _GRADE_COLOURS)
    timeline = Timeline.of(data, [track], [Signal("Health (1 is best)", rows["health"].to_numpy().round(3))])
    doubts = missing_doubts(data)
    if len(events):
        ongoing = events["ongoing"].sum()
        headline = f"{counted(len(events), 'alarm')}, " + (
            f"{ongoing:,} of them " * (len(events) > 1) + "still on at the end" if ongoing else "now over"
        )
        finding = [f"In alarm: {share(in_alarm)} of the rows, where healthy data gives up to about {share(rate)}."]
        worst = int(events["peak"].arg_max())
        places = (
            {"The alarm": 0}
            if len(events) == 1
            else {"The first": 0, "The worst": worst}
            if worst
            else {"The first and worst": 0}
        )
        finding += [f"{which} {_told(events.row(place, named=True), len(data) > 1)}" for which, place in places.items()]
        blame = Counter(dict(rows["sensor"].drop_nulls().value_counts().rows()))
        timeline.signals[1:] = sorted(timeline.signals[1:], key=lambda signal: -blame[signal.name])
        if in_alarm <= _CHANCE * rate and codes.max() == 0:
            doubts.append("So few weak alarms could all be false.")
        doubts.append("Any change from the healthy data can raise an alarm: a new load or setting, as well as a fault.")
    else:
        headline = f"No alarm in {counted(len(rows), 'row')}"
        finding = [f"The highest score is {share(rows['score'].max())} of the alarm limit."]
        doubts.append(
            "A fault that these sensors do not feel, or that was already in the healthy data, raises no alarm."
        )
    learned, *caveats = monitor.summary().replace("that rate", "the false alarm rate").splitlines()
    return Page(headline, finding, timeline, doubts + caveats, notes=[learned])


def _told(event: dict[str, Any], with_sequence: bool) -> str:
    start = event.get("start_time", f"row {event['start']:,}")
    length = span(event["elapsed"]) if event.get("elapsed") else counted(event["end"] - event["start"], "row")
    where = f" in {named(event['sequence'])}" * with_sequence
    cause = f" It is driven by {listed(event['sensors'])}." if event["sensors"] else ""
    return f"begins at {start}{where}, lasts {length} and is graded {event['grade']}.{cause}"
