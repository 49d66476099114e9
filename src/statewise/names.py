"""Finding columns by the names that people type."""

from __future__ import annotations

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from statewise.errors import InputError

if TYPE_CHECKING:
    import numpy as np

Names = str | int | Iterable[str | int] | None
_NAMES_SHOWN = 12
_CHARACTERS_SHOWN = 60


def name_list(names: Names) -> list[str]:
    """No name, one or several, as a list."""
    if names is None:
        return []
    if isinstance(names, str) or not isinstance(names, Iterable):
        return [str(names)]
    return [str(name) for name in names]


def feature_names(columns: Sequence[str] | None) -> np.ndarray:
    """An estimator's `feature_names_in_`, which exists only after a fit on named columns."""
    if columns is None:
        raise AttributeError("feature_names_in_")
    import numpy as np  # the command line's help imports this module

    return np.array(columns, dtype=object)


class NamedColumns:
    """For an estimator that keeps the names it was fitted on in `columns_`."""

    @property
    def feature_names_in_(self) -> np.ndarray:
        """`columns_`, as scikit-learn asks for them."""
        return feature_names(getattr(self, "columns_", None))


def quoted(item: object) -> str:
    """A user's text for a message: short, and with control characters spelled out."""
    text = str(item)
    return repr(text if len(text) <= _CHARACTERS_SHOWN else text[:_CHARACTERS_SHOWN] + "…")


def listed(names: Sequence[object]) -> str:
    """Names for a message, cut short if there are many."""
    more = f" and {len(names) - _NAMES_SHOWN:,} more" if len(names) > _NAMES_SHOWN else ""
    return ", ".join(map(quoted, names[:_NAMES_SHOWN])) + more


def folded(name: str) -> str:
    """A name without its letter case, outer spaces or Unicode spelling."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def words_of(name: str) -> str:
    """A name as lower-case words with a space between them: `timestampMs` and `Timestamp (ms)` are alike."""
    return re.sub(r"[\W_]+", " ", folded(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name))).strip()


def is_named(name: str, pattern: re.Pattern[str]) -> bool:
    """Whether a name matches a pattern of lower-case words, whatever its letter case and punctuation."""
    return bool(pattern.fullmatch(words_of(name)))


def numbered(count: int) -> list[str]:
    """The names of columns that have no header."""
    return [str(place + 1) for place in range(count)]


def find_columns(wanted: Names, available: Sequence[str], argument: str = "") -> list[str]:
    """The `available` names that `wanted` means: exact, or else the only one that differs just in letter case."""
    prefix = f"{argument}: " if argument else ""
    exact = set(available)
    found, missing = [], []
    for name in name_list(wanted):
        matches = [name] if name in exact else [other for other in available if folded(other) == folded(name)]
        if len(matches) > 1:
            raise InputError(f"{prefix}{quoted(name)} could be any of the columns {listed(matches)}")
        found += matches
        if not matches:
            missing.append(name)
    if missing:
        raise InputError(f"{prefix}the data has no column {listed(missing)}; its columns are {listed(available)}")
    require_distinct(found, argument or "the list of columns")
    return found


def modelled_columns(
    available: list[str], columns: Names, ignored: list[str], taken: Sequence[str | None]
) -> list[str]:
    """The `columns` asked for, or by default all that are not `taken` for another role; in both cases less `ignored`."""
    wanted = (
        [name for name in available if name not in taken]
        if columns is None
        else find_columns(columns, available, "columns")
    )
    if not (chosen := [name for name in wanted if name not in ignored]):
        raise InputError(f"no column is left to model among {listed(available)}")
    return chosen


def require_distinct(names: Sequence[str], where: str) -> None:
    """Refuse a column name that occurs twice."""
    if len(set(names)) < len(names):
        raise InputError(f"{where} has the column {quoted(Counter(names).most_common(1)[0][0])} more than once")


def is_pattern(name: str) -> bool:
    """Whether Polars would take a name for a pattern of names."""
    return name == "*" or (name.startswith("^") and name.endswith("$"))


def require_plain(names: Iterable[str]) -> None:
    """Refuse a name that Polars would take for a pattern, even in the methods of a series."""
    for name in names:
        if is_pattern(name):
            raise InputError(f"the column name {quoted(name)} would be taken for a pattern of names: rename it")
