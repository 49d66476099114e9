"""Scores as people read them: health, grades, and alarm events with the sensors that drive them."""

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.data import Sequences
from statewise.data.ordering import owners
from statewise.health.following import Answers, as_table
from statewise.health.monitor.checks import CHECKS, Findings

GRADES = np.array(["normal", "weak", "intermediate", "failed"], object)
_GRADE_LIMITS = (1.0, 2.0, 4.0)  # the alarm limit, then each doubling of it
# A plain fault also trips the checks after its own: a shifted sensor's residuals are large, and alike from row to row.
_MOST_TELLING = np.array(
    [CHECKS.index(name) for name in ("silent", "stuck", "limit", "level", "shift", "spread", "dynamics", "likelihood")]
)
_DRIVING_SHARE = 0.5  # of the top sensor's score
_BAND = 3.0  # deviations on each side of what is expected


def row_answers(findings: Findings, sensors: list[str]) -> Answers:
    """A column for each field. Only a row in alarm names a check and a sensor."""
    score, alarm = findings.checks.max(axis=1), findings.alarm
    return {
        "score": score,
        "health": 1 / (1 + score**2),
        "alarm": alarm,
        "grade": GRADES[alarm * _alarm_grades(score)],
        "check": np.where(alarm, np.array(CHECKS, object)[_leading(findings.checks)], None),  # type: ignore[call-overload]
        "sensor": np.where(alarm, np.array(sensors, object)[findings.sensors.argmax(axis=1)], None),  # type: ignore[call-overload]
    }


def row_table(data: Sequences, findings: Findings, sensors: list[str]) -> pl.DataFrame:
    """The answers for the caller's own rows, in their order."""
    return _placed(data, as_table(row_answers(findings, sensors)))


def sensor_table(data: Sequences, findings: Findings, sensors: list[str], chosen: list[int]) -> pl.DataFrame:
    """The caller's rows for each chosen sensor in turn: its reading, what was expected, and its score."""
    tables = []
    for place in chosen:
        expected, band = findings.expected[:, place], _BAND * findings.scales[:, place]
        numbers = {
            "reading": data.values[:, place],
            "expected": expected,
            "low": expected - band,
            "high": expected + band,
        }
        table = pl.DataFrame(numbers | {"score": findings.sensors[:, place]}, nan_to_null=True)
        tables.append(_placed(data, table.select(pl.lit(sensors[place]).alias("sensor"), pl.all())))
    return pl.concat(tables)


def event_table(data: Sequences, findings: Findings, sensors: list[str], merge: int) -> pl.DataFrame:
    """A row for each alarm. Stretches of alarm with at most `merge` rows between them are one."""
    rows, score = np.flatnonzero(findings.alarm), findings.checks.max(axis=1)
    slots = owners(data.offsets)[rows]
    firsts = np.flatnonzero((np.diff(rows, prepend=0) > merge + 1) | (np.diff(slots, prepend=-1) > 0))
    starts, machines, sizes = rows[firsts], slots[firsts], np.diff(firsts, append=len(rows))
    ends = rows[firsts + sizes - 1] + 1
    peaks, blame = np.maximum.reduceat(score[rows], firsts), np.add.reduceat(findings.sensors[rows], firsts)
    counts = (blame >= _DRIVING_SHARE * blame.max(axis=1, keepdims=True)).sum(axis=1)
    drivers = [
        [sensors[place] for place in order[:count]] for order, count in zip(np.argsort(-blame), counts, strict=True)
    ]
    table = pl.DataFrame(
        {
            "sequence": _names(data, machines),
            "start": _own_rows(data, starts, machines),
            "end": _own_rows(data, ends, machines),
            "peak": peaks,
            "grade": pl.Series(GRADES.tolist()).gather(_alarm_grades(peaks)),
            "check": pl.Series(CHECKS).gather(
                _leading(np.add.reduceat(findings.checks[rows], firsts) / sizes[:, None])
            ),
            "sensors": pl.Series(drivers, dtype=pl.List(pl.String)),
            "ongoing": ends == data.offsets[machines + 1],
        }
    )
    return table if data.time is None else table.hstack(data.time_spans(starts, ends).rename({"duration": "elapsed"}))


def _placed(data: Sequences, table: pl.DataFrame) -> pl.DataFrame:
    slots = owners(data.offsets)
    places = pl.DataFrame({"sequence": _names(data, slots), "row": _own_rows(data, np.arange(data.n_rows), slots)})
    table = (places if data.time is None else places.with_columns(time=data.time)).hstack(table)
    return table if (order := data.caller_order) is None else table[order]


def _alarm_grades(scores: np.ndarray) -> np.ndarray:
    """An alarm that hysteresis holds below the limit is still a weak one."""
    return np.maximum(np.searchsorted(_GRADE_LIMITS, scores), 1)


def _leading(checks: np.ndarray) -> np.ndarray:
    """The most telling check that is past its limit, or else the highest."""
    passed = checks[:, _MOST_TELLING] > _GRADE_LIMITS[0]
    return np.where(passed.any(axis=1), _MOST_TELLING[passed.argmax(axis=1)], checks.argmax(axis=1))


def _names(data: Sequences, slots: np.ndarray) -> pl.Series:
    return pl.Series(slots) if data.names is None else name_series(data.names).gather(slots)


def _own_rows(data: Sequences, stacked: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """Stacked rows as counted from 0 in their sequences, without those that only fill a gap in time."""
    real = data.rows_before
    return np.asarray(real[stacked] - real[data.offsets[slots]])
