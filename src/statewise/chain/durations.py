"""Dwell-time distributions: the argument `Durations`, its hazards, and its M-step.

The M-step takes (2, ages) counts of one state's stays that went on, and that ended, at each age. A stay that is cut
short by the end of its sequence is counted only as going on, which handles right-censoring.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import betainc, gammainc

from statewise.chain.markov import Values
from statewise.chain.softmax import count_gradient
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.storage import Stored
from statewise.validation import Shapes, numbers, require_choice, require_distributions, require_positive

TABLE, POISSON, NEGATIVE_BINOMIAL = "table", "poisson", "negative-binomial"
_PARAMETERS = {NEGATIVE_BINOMIAL: ("means", "shapes"), POISSON: ("means",), TABLE: ("table",)}
_PER_STATE = ("shortest", "longest", "means", "shapes", "table")
_SMALLEST_TAIL = 1e-290  # below this, SciPy's tail probabilities lose their digits
_LOG_LIMITS = [(np.log(1e-6), np.log(1e7)), (np.log(0.05), np.log(1e4))]  # of the mean and shape, for unending stays
_USUAL_SHAPE, _SHAPE_SPREAD = 3.0, 2.0  # the weak prior is log-normal: about 0.05 to 160
_STEP = 1e-3  # in log parameters, for a five-point difference, whose error is then about 1e-11
_HINT_SPREAD = 0.1  # of the log mean about `stays`; worth some thirty stays of the usual shape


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
    mean, *shape = np.exp(point)
    return betainc(counts, shape[0], mean / (mean + shape[0])) if shape else gammainc(counts, mean)


def _log_masses(point: np.ndarray, count: int) -> np.ndarray:
    """The log-probabilities of 0 to `count` - 1, and of all the rest."""
    mean, *shape = np.exp(point)
    counts = np.arange(1, count + 2)
    if shape:
        zero = -shape[0] * np.log1p(mean / shape[0])
        ratios = (counts - 1 + shape[0]) * mean / (mean + shape[0]) / counts
    else:
        zero, ratios = -mean, mean / counts
    masses = zero + np.concatenate([[0.0], np.cumsum(np.log(ratios[:-1]))])
    rest = _tail(point, count)
    masses[-1] = np.log(rest) if rest > _SMALLEST_TAIL else masses[-1] - np.log1p(-ratios[-1])
    return np.asarray(masses)


def held_hazards(
    durations: Durations, state: int, reach: int, ages: int, point: np.ndarray | None = None
) -> np.ndarray:
    """Log hazards for so many `ages`, which stop changing at the age `reach`."""
    return log_hazards(durations, state, reach, point)[:, np.minimum(np.arange(ages), reach - 1)]


def declared(durations: Durations, ending: np.ndarray) -> Parameter:
    """The table, or each state's mean and any shape. Only the states that are `ending` have free values."""
    if (table := durations.table) is not None:
        labels = {"rows": list(range(1, table.shape[1] + 1))}
        return Parameter(table, "simplex", ("state", "rows"), labels, (table > 0) & ending[:, None])
    values = np.column_stack([getattr(durations, name) for name in durations.given])
    least, most = np.exp(_LOG_LIMITS[: values.shape[1]]).T[:, None] + np.outer(
        durations.shortest, [1, 0][: values.shape[1]]
    )
    names = [name.removesuffix("s") for name in durations.given]
    return Parameter(values, "positive", ("state", "dwell time"), {"dwell time": names}, ending[:, None], least, most)


def with_declared(durations: Durations, values: np.ndarray) -> Durations:
    """A copy with values in the form of `declared`."""
    parts = [values] if durations.family == TABLE else values.T
    changes: dict[str, Any] = dict(zip(durations.given, parts, strict=True))
    return replace(durations, **changes)


def gradient(durations: Durations, state: int, by_age: np.ndarray, reach: int) -> np.ndarray:
    """The gradient of one state's expected log-likelihood, in the form of `declared`.

    A family's tail probability has no derivative in closed form, so that function of the counts is differenced.
    """
    if durations.family == TABLE:
        row, (going, ending) = (
            durations.table[state],
            np.pad(by_age, [(0, 0), (0, durations.table.shape[1] - by_age.shape[1])]),
        )
        censored = np.append(0.0, going[:-1]) - going - ending
        return np.asarray(count_gradient(ending, row) + np.cumsum(count_gradient(censored, np.cumsum(row[::-1])[::-1])))
    fit, point = FamilyFit(durations, state, False, np.nan), point_of(durations, state)
    trials = [
        [fit.objective(point + n * step, by_age, reach) for n in (-2, -1, 1, 2)] for step in _STEP * np.eye(len(point))
    ]
    return np.asarray(np.array(trials) @ [1, -8, 8, -1] / (12 * _STEP * np.exp(point)))


def _counts_by_age(table: np.ndarray) -> np.ndarray:
    """The counts of one stay that is spread over its lengths as in a row of `table`."""
    return np.array([np.append(np.cumsum(table[:0:-1])[::-1], 0.0), table])


def prior_stay_counts(table: np.ndarray, rules: Rules) -> np.ndarray:
    """The weak prior of a table: one stay, spread over the lengths that are allowed."""
    return np.asarray(rules.prior.weak * (table > 0) / (table > 0).sum(axis=-1, keepdims=True))


def best_table(row: np.ndarray, by_age: np.ndarray, rules: Rules) -> np.ndarray:
    """The likeliest probabilities of each length. An age that no stay reached keeps its hazard."""
    ages = by_age.shape[1]
    old = _counts_by_age(row[:ages])
    counts = by_age * (old > 0) + _counts_by_age(prior_stay_counts(row[:ages], rules))
    counts = np.where(counts.sum(axis=0) > 0, counts, old)
    going, ending = counts / counts.sum(axis=0)
    fitted = np.zeros(len(row))
    fitted[:ages] = ending * np.append(1.0, np.cumprod(going[:-1]))
    return np.where(row > 0, np.maximum(fitted, np.finfo(float).tiny), 0.0)


@dataclass(frozen=True)
class FamilyFit:
    """The part of the objective that one state's mean and shape decide."""

    durations: Durations
    state: int
    weak: bool
    hint: float  # the typical stay, or NaN

    def log_prior(self, point: np.ndarray) -> float:
        """Up to a constant."""
        mean = np.log((self.durations.shortest[self.state] + np.exp(point[0])) / self.hint) / _HINT_SPREAD
        shape = self.weak * (point[1:] - np.log(_USUAL_SHAPE)) / _SHAPE_SPREAD
        return float(-0.5 * ((mean**2 if mean == mean else 0.0) + shape @ shape))

    def objective(self, point: np.ndarray, by_age: np.ndarray, reach: int) -> float:
        """The expected log-likelihood and the prior. Counts of impossible lengths, from a guessed path, are left out."""
        hazards = held_hazards(self.durations, self.state, reach, by_age.shape[1], point)
        return float(np.vdot(by_age, np.where(hazards > -np.inf, hazards, 0.0))) + self.log_prior(point)

    def improved(self, point: np.ndarray, by_age: np.ndarray, reach: int) -> np.ndarray:
        """The best point, which is no worse than this one."""
        stays = by_age[:, 0].sum() + 1  # so that tolerances are per stay

        def loss(trial: np.ndarray) -> float:
            return -self.objective(trial, by_age, reach) / stays

        best = minimize(loss, point, method="L-BFGS-B", bounds=_LOG_LIMITS[: len(point)], options={"ftol": 1e-11})
        return np.asarray(best.x) if best.fun < loss(point) else point
