"""Scores as people read them: health, grades, and alarm events with the sensors that drive them."""

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.data import Sequences
from statewise.health.following import Answers, as_table
from statewise.health.monitor.checks import CHECKS, Findings, sequence_slots

GRADES = np.array(["normal", "weak", "intermediate", "failed"], object)
_GRADE_LIMITS = (1.0, 2.0, 4.0)  # the alarm limit, then each doubling of it
# A plain fault also trips the checks after its own: a shifted sensor's residuals are large, and alike from row to row.
_MOST_TELLING = np.array(
    [CHECKS.index(name) for name in ("silent", "stuck", "limit", "level", "shift", "spread", "dynamics", "likelihood")]
)
_DRIVING_SHARE = 0.5  # of the top sensor's score


def row_answers(findings: Findings, sensors: list[str]) -> Answers:
    """A column for each field. Only a row in alarm names a check and a sensor."""
    score = findings.checks.max(axis=1)
    alarm = score > _GRADE_LIMITS[0]
    return {
        "score": score,
        "health": 1 / (1 + score**2),
        "alarm": alarm,
        "grade": GRADES[np.searchsorted(_GRADE_LIMITS, score)],
        "check": np.where(alarm, np.array(CHECKS, object)[_leading(findings.checks)], None),  # type: ignore[call-overload]
        "sensor": np.where(alarm, np.array(sensors, object)[findings.sensors.argmax(axis=1)], None),  # type: ignore[call-overload]
    }


def row_table(data: Sequences, findings: Findings, sensors: list[str]) -> pl.DataFrame:
    """The answers for the caller's own rows, in their order."""
    owners = sequence_slots(data)
    places = pl.DataFrame({"sequence": _names(data, owners), "row": _own_rows(data, np.arange(data.n_rows), owners)})
    if data.time is not None:
        places = places.with_columns(time=data.time)
    table = places.hstack(as_table(row_answers(findings, sensors)))
    return table if (order := data.caller_order) is None else table[order]


def event_table(data: Sequences, findings: Findings, sensors: list[str]) -> pl.DataFrame:
    """A row for each unbroken stretch of alarm."""
    slots, score = sequence_slots(data), findings.checks.max(axis=1)
    rows = np.flatnonzero(score > _GRADE_LIMITS[0])
    firsts = np.flatnonzero(np.diff(rows + slots[rows], prepend=-2) > 1)
    starts, owners = rows[firsts], slots[rows[firsts]]
    ends = starts + np.diff(firsts, append=len(rows))
    peaks, blame = np.maximum.reduceat(score[rows], firsts), np.add.reduceat(findings.sensors[rows], firsts)
    counts = (blame >= _DRIVING_SHARE * blame.max(axis=1, keepdims=True)).sum(axis=1)
    drivers = [
        [sensors[place] for place in order[:count]] for order, count in zip(np.argsort(-blame), counts, strict=True)
    ]
    table = pl.DataFrame(
        {
            "sequence": _names(data, owners),
            "start": _own_rows(data, starts, owners),
            "end": _own_rows(data, ends, owners),
            "peak": peaks,
            "grade": pl.Series(GRADES.tolist()).gather(np.searchsorted(_GRADE_LIMITS, peaks)),
            "check": pl.Series(CHECKS).gather(
                _leading(np.add.reduceat(findings.checks[rows], firsts) / (ends - starts)[:, None])
            ),
            "sensors": pl.Series(drivers, dtype=pl.List(pl.String)),
            "ongoing": ends == data.offsets[owners + 1],
        }
    )
    return table if data.time is None else table.hstack(data.time_spans(starts, ends).rename({"duration": "elapsed"}))


def _leading(checks: np.ndarray) -> np.ndarray:
    """The most telling check that is past its limit, or else the highest."""
    passed = checks[:, _MOST_TELLING] > _GRADE_LIMITS[0]
    return np.where(passed.any(axis=1), _MOST_TELLING[passed.argmax(axis=1)], checks.argmax(axis=1))


def _names(data: Sequences, owners: np.ndarray) -> pl.Series:
    return pl.Series(owners) if data.names is None else name_series(data.names).gather(owners)


def _own_rows(data: Sequences, stacked: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """Stacked rows as counted from 0 in their sequences, without those that only fill a gap in time."""
    real = data.rows_before
    return np.asarray(real[stacked] - real[data.offsets[owners]])
