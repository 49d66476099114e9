"""Numbers, times and names in sentences."""

import datetime
from collections.abc import Sequence
from typing import Any

_MOST_LISTED = 5
_LONGEST_NAME = 60
_UNITS = (("day", 86_400), ("hour", 3600), ("minute", 60))


def counted(count: float, noun: str) -> str:
    """A number and its noun, such as "1 row" or "1,200 rows"."""
    plural = "es" if noun.endswith("ch") else "s"
    return f"{count:,.0f} {noun}{plural * (round(count) != 1)}"


def named(name: Any) -> str:
    """A user's name within a sentence."""
    if isinstance(name, int):
        return str(name)
    text = str(name)
    return f"“{text if len(text) <= _LONGEST_NAME else text[:_LONGEST_NAME] + '…'}”"


def listed(names: Sequence[Any]) -> str:
    """The first few names."""
    texts = [named(name) for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        texts.append(f"{len(names) - _MOST_LISTED:,} more")
    return " and ".join(filter(None, [", ".join(texts[:-1]), texts[-1]]))


def share(fraction: float) -> str:
    """A percentage that is never rounded to all or nothing."""
    if 0 < fraction < 0.001 or 0.999 < fraction < 1:
        return "under 0.1%" if fraction < 0.5 else "over 99.9%"
    return f"{fraction:.0%}" if 0.1 <= fraction <= 0.99 or fraction in (0, 1) else f"{fraction:.1%}"


def span(length: Any) -> str:
    """A length of time in the largest unit of which it holds two, or a plain number of the file's own units."""
    if not isinstance(length, datetime.timedelta):
        return f"{length:,.6g} in the file's time"
    seconds = length.total_seconds()
    unit, size = next((each for each in _UNITS if seconds >= 2 * each[1]), ("second", 1))
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}{'s' * (seconds != 1)}"
