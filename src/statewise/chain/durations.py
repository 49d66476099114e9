"""Dwell-time distributions: the argument `Durations`, and its hazards."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np

from statewise.chain.markov import Values
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.storage import Stored
from statewise.validation import Shapes, numbers, require_choice, require_distributions, require_positive

TABLE, POISSON, NEGATIVE_BINOMIAL = "table", "poisson", "negative-binomial"
_PARAMETERS = {NEGATIVE_BINOMIAL: ("means", "shapes"), POISSON: ("means",), TABLE: ("table",)}
_PER_STATE = ("shortest", "longest", "means", "shapes", "table")
_SMALLEST_TAIL = 1e-290  # below this, SciPy's tail probabilities lose their digits


@dataclass(eq=False)
class Durations(Stored, tag="Durations"):
    """The dwell-time distributions of a semi-Markov model, in rows. Pass it as `HMM(durations=...)`.

    Parameters
    ----------
    family : "negative-binomial", "poisson" or "table", default "negative-binomial"
        The distribution of the rows past `shortest`. A table has a free probability for each length.
    shortest : int or array of shape (states,), default 1
        The shortest stay.
    longest : int or array of shape (states,), optional
        The longest stay, at which the family is truncated. By default a stay may have any length.
    means : float or array of shape (states,), optional
        The mean dwell time, before truncation.
    shapes : float or array of shape (states,), optional
        Of the negative binomial: 1 is geometric, as in a plain chain, and a large one is nearly Poisson.
    table : array of shape (states, longest), optional
        The probability that a stay lasts 1, 2, ... rows. A zero stays zero.

    Examples
    --------
    >>> durations = sw.Durations("poisson", means=[3, 8])
    >>> emission = sw.Poisson(rates=[[1], [9]])
    >>> model = sw.HMM(emission=emission, start=[1, 0], transitions=[[0, 1], [1, 0]], durations=durations)
    >>> model.chain_.mean_stays().round(6)
    array([3., 8.])
    """

    family: str = NEGATIVE_BINOMIAL
    _: KW_ONLY
    shortest: Values = 1
    longest: Values = None
    means: Values = None
    shapes: Values = None
    table: Values = None

    @property
    def given(self) -> list[str]:
        """The family's parameters that have a value."""
        return [name for name in _PARAMETERS[self.family] if getattr(self, name) is not None]

    @property
    def is_complete(self) -> bool:
        """Whether it can be used without a fit."""
        return len(self.given) == len(_PARAMETERS[self.family])

    @property
    def n_states(self) -> int | None:
        """The number of states, if some value shows it."""
        return next((len(value) for name in _PER_STATE if np.ndim(value := getattr(self, name))), None)


def checked_durations(durations: Durations, states: int | None = None) -> Durations:
    """A copy whose values are valid arrays, with an axis of states if their number is known."""
    family = str(durations.family).lower().replace("_", "-").replace(" ", "-")
    require_choice("the family of durations", family, _PARAMETERS)
    shapes, values = Shapes(states=states), dict[str, Any]()
    for name in _PER_STATE:
        if (value := getattr(durations, name)) is None and name != "shortest":
            continue
        if name not in ("shortest", "longest", *_PARAMETERS[family]):
            raise InputError(f"{family} durations have no {name}")
        title = "durations" if name == "table" else f"the durations' {name}"
        value = numbers(title, value)
        if name == "table":
            require_distributions(title, shapes.check(title, value, "states", "rows"))
        else:
            require_positive(title, shapes.check(title, value, "states") if value.ndim else value)
        if name in ("shortest", "longest"):
            check_limit("rows in a stay", value.max())
            if (value % 1).any():
                raise InputError(f"{title} must be a whole number of rows")
            value = value.astype(int)
        values[name] = value if value.ndim or states is None else np.full(states, value)
    checked = replace(durations, family=family, **values)
    _require_agreement(checked)
    return checked


def _require_agreement(durations: Durations) -> None:
    if durations.longest is not None and np.any(durations.longest < durations.shortest):
        raise InputError("the durations' longest is less than their shortest")
    if durations.means is not None and np.any(durations.means <= durations.shortest):
        raise InputError("the durations' means must be more than their shortest")
    if durations.table is not None:
        check_limit("rows in a stay", durations.table.shape[1])
        if durations.table[~allowed_lengths(durations, *durations.table.shape)].any():
            raise InputError("the table of durations allows a stay outside their shortest and longest")
    elif durations.family == TABLE and durations.longest is None:
        raise InputError("a table of durations needs its size: use statewise.Durations('table', longest=...)")


def allowed_lengths(durations: Durations, states: int, rows: int) -> np.ndarray:
    """Whether `shortest` and `longest` let each state last 1, 2, ... `rows` rows."""
    lengths = np.broadcast_to(np.arange(1, rows + 1), (states, rows))
    longest = rows if durations.longest is None else durations.longest
    return np.asarray((lengths >= np.reshape(durations.shortest, (-1, 1))) & (lengths <= np.reshape(longest, (-1, 1))))


def reordered(durations: Durations, order: np.ndarray) -> Durations:
    """A copy with these states in this order."""
    values = {name: value[order] for name in _PER_STATE if (value := getattr(durations, name)) is not None}
    return replace(durations, **values)


def point_of(durations: Durations, state: int) -> np.ndarray:
    """A state's parameters, unconstrained: the log of its mean past `shortest`, and of any shape."""
    return np.log(
        [
            durations.means[state] - durations.shortest[state],
            *([] if durations.shapes is None else [durations.shapes[state]]),
        ]
    )


def at_points(durations: Durations, points: np.ndarray) -> Durations:
    """A copy with each state's parameters, in the form of `point_of`."""
    shapes = np.exp(points[:, 1]) if durations.family == NEGATIVE_BINOMIAL else None
    return replace(durations, means=durations.shortest + np.exp(points[:, 0]), shapes=shapes)


def log_hazards(durations: Durations, state: int, ages: int, point: np.ndarray | None = None) -> np.ndarray:
    """(2, ages) log-probabilities that a stay of 1, 2, ... rows goes on, and that it ends."""
    masses = np.full(ages + 1, -np.inf)  # the last is for all longer stays
    with np.errstate(divide="ignore", invalid="ignore"):
        if durations.family == TABLE:
            masses[:-1] = np.log(durations.table[state, :ages])
        else:
            first = durations.shortest[state] - 1
            masses[first:] = _log_masses(point_of(durations, state) if point is None else point, ages - first)
            if durations.longest is not None:
                masses[durations.longest[state] :] = -np.inf
        surviving = np.logaddexp.accumulate(masses[::-1])[::-1]
        return np.array([surviving[1:], masses[:-1]]) - surviving[:-1]


def tail_age(durations: Durations, state: int, share: float, most: int, point: np.ndarray | None = None) -> int:
    """The age, at most `most`, that only this share of a state's stays outlast; or the longest stay, if it has one."""
    if durations.family == TABLE:
        return int(np.flatnonzero(durations.table[state])[-1]) + 1
    if durations.longest is not None:
        return int(durations.longest[state])
    point, shortest = point_of(durations, state) if point is None else point, int(durations.shortest[state])
    counts = np.unique(np.geomspace(1, max(most - shortest + 1, 1), 100).round().astype(int))
    enough = _tail(point, counts) <= share
    return shortest - 1 + int(counts[enough.argmax() if enough.any() else -1])


def as_durations(durations: object) -> Durations:
    """The `Durations` that a model's argument stands for."""
    if isinstance(durations, str):
        durations = Durations(durations)
    elif not isinstance(durations, Durations):
        durations = Durations(TABLE, table=durations)
    elif durations.table is not None and durations.family == NEGATIVE_BINOMIAL:
        durations = replace(durations, family=TABLE)
    return checked_durations(durations)


def _tail(point: np.ndarray, counts: Any) -> Any:
    """The probability of at least so many."""
    from scipy.special import betainc, gammainc

    mean, *shape = np.exp(point)
    return betainc(counts, shape[0], mean / (mean + shape[0])) if shape else gammainc(counts, mean)


def _log_masses(point: np.ndarray, count: int) -> np.ndarray:
    """The log-probabilities of 0 to `count` - 1, and of all the rest."""
    mean, *shape = np.exp(point)
    counts = np.arange(1, count + 2)
    if shape:
        zero, ratios = (
            -shape[0] * np.log1p(mean / shape[0]),
            (counts - 1 + shape[0]) * mean / (mean + shape[0]) / counts,
        )
    else:
        zero, ratios = -mean, mean / counts
    masses = zero + np.concatenate([[0.0], np.cumsum(np.log(ratios[:-1]))])
    rest = _tail(point, count)
    masses[-1] = np.log(rest) if rest > _SMALLEST_TAIL else masses[-1] - np.log1p(-ratios[-1])
    return np.asarray(masses)
