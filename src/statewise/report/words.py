"""Numbers, times and names in sentences."""

import datetime
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import cast

import numpy as np

from statewise.data import Sequences

_MOST_LISTED = 5
_LONGEST_NAME = 60
_MUCH_MISSING = 0.05  # of a column
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def counted(count: float, noun: str) -> str:
    """A number and its noun, such as "1 row" or "1,200 rows"."""
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,.0f} {noun}{plural * (round(count) != 1)}"


def named(name: object) -> str:
    """A user's name within a sentence."""
    if isinstance(name, int):
        return str(name)
    text = str(name)
    return f"“{text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + '…'}”"


def listed(names: Sequence[object], most: int = _MOST_LISTED) -> str:
    """The first few names."""
    texts = [named(name) for name in names[:most]]
    return joined(texts + [f"{len(names) - most:,} more"] * (len(names) > most))


def joined(texts: Sequence[str]) -> str:
    """With commas, and "and" before the last."""
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def share(fraction: float) -> str:
    """A percentage that is never rounded to all or nothing."""
    if 0 < fraction < 0.001 or 0.999 < fraction < 1:
        return "under 0.1%" if fraction < 0.5 else "over 99.9%"
    return f"{fraction:.0%}" if 0.1 <= fraction <= 0.99 or fraction in (0, 1) else f"{fraction:.1%}"


def unit_of(length: datetime.timedelta) -> tuple[str, int]:
    """The largest unit of which a length of time holds two, and the seconds in that unit."""
    return next((each for each in _UNITS if length.total_seconds() >= 2 * each[1]), ("second", 1))


def measured(size: float, noun: str) -> str:
    """Three digits of a number and its unit, such as "2.5 hours"."""
    return f"{(size := float(f'{size:.3g}')):,.12g} {noun}{'s' * (size != 1)}"


def lasting(line: Mapping[str, object]) -> str:
    """The length of a line of `span_columns`: in time if that is known, and else in rows."""
    if isinstance(length := line.get("length"), datetime.timedelta) and length:
        unit, seconds = unit_of(length)
        return measured(length.total_seconds() / seconds, unit)
    return counted(cast(int, line["rows"]), "row")


def beginning(line: Mapping[str, object]) -> str:
    """Where a line of `span_columns` begins."""
    time = line.get("from")
    place = f"row {line['first row']:,}" if time is None else f"time {time:.15g}" if isinstance(time, Real) else time
    return f"{place} in sequence {named(line['sequence'])}" if "sequence" in line else str(place)


def missing_doubts(data: Sequences) -> list[str]:
    """A sentence on the columns that are often empty, if there are any."""
    if not len(gappy := np.flatnonzero(np.isnan(data.values).mean(axis=0) > _MUCH_MISSING)):
        return []
    names = [data.columns[place] if data.columns else place for place in gappy.tolist()]
    return [f"Over {_MUCH_MISSING:.0%} of the readings are missing in {listed(names)}; answers there rest on less."]
