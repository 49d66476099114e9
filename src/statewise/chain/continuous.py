"""The Markov chain in continuous time."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from numbers import Integral
from typing import ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain.exponential import ExponentialTransitions, exponentials, reachable, with_diagonal
from statewise.chain.inputs import SLOPE_SPREAD, Covariates, find_inputs, given_terms, separated, stacked
from statewise.chain.markov import Chain, Values
from statewise.chain.softmax import count_gradient, damped_steps
from statewise.chain.stationary import stationary_distribution
from statewise.chain.times import as_times, times_in
from statewise.chain.transitions import refuse_transition_bounds
from statewise.data import Data, Sequences
from statewise.engine import Graph, Statistics
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.priors.rules import dirichlet_log_density
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

_FIRST_JUMPS = 0.2  # out of each state in a typical gap, before any data is seen
_LEAST_JUMPS = 1e-100  # in a typical gap: a rate of zero would turn structural


@dataclass(eq=False, kw_only=True)
class RateInputs(Covariates, Stored, tag="RateInputs"):
    """A rate is multiplied by exp(slopes · (inputs - centre)), with the inputs of the row that begins the gap."""


@dataclass(eq=False)
class Continuous(Chain, tag="Continuous"):
    """A Markov chain in continuous time: the transition between two rows is exp(rates × the time between them).

    Pass it as `HMM(chain=...)`, with data that has a `time`. Dates and lengths of time count in days.

    Parameters
    ----------
    rates : array of shape (states, states), optional
        The generator: the rate of jumps from each state (rows) to each other (columns), per unit of time. The diagonal
        is set to minus the rest of its row. A zero rate stays zero. By default, `topology` says which jumps occur.
    inputs : column, list of columns, or dict of slopes, optional
        The columns on which the log rates depend. A row's values hold until the next row.
    exact : int or list of int, optional
        The absorbing states, counted from 0, whose first row is at the very time of entry, such as a death.
    time : str or int, optional
        The column that holds the time, for data that is not `Sequences` with a `time`. A fit notes it.
    start, transitions, can_start, can_move, stationary, start_inputs
        As for `Chain`. `transitions` shows the probabilities over one unit of time.
    step, covariates, time_place : optional
        Set by a fit: the mean gap, the inputs' slopes and scale, and the position of the time among the columns.

    Examples
    --------
    >>> chain = sw.Continuous([[0, 0.5], [0.25, 0]], start=[1, 0], time="day")
    >>> model = sw.HMM(emission=sw.Poisson(rates=[[1], [9]]), chain=chain)
    >>> model.chain_.mean_stays()
    array([2., 4.])
    >>> model.predict(pl.DataFrame({"day": [0.0, 0.01, 30.0], "count": [1, 5, 5]}))
    array([0, 0, 1])
    """

    rates: Values = None
    _: KW_ONLY
    inputs: str | int | Sequence[str] | Sequence[int] | Mapping[str, ArrayLike] | None = None
    exact: int | Sequence[int] | None = None
    time: str | int | None = None
    step: float = field(default=1.0, repr=False)
    covariates: RateInputs | None = field(default=None, repr=False)
    time_place: int | None = field(default=None, repr=False)

    parameters: ClassVar[tuple[str, ...]] = ("start", "rates")
    looks_ahead = takes_times = crawls = True

    @property
    def slopes(self) -> np.ndarray | None:
        """Of each log rate, per unit of each input: (states, states, terms). `rates` holds at the inputs' centre."""
        return None if self.covariates is None else self.covariates.slopes

    @property
    def learned(self) -> tuple[str, ...]:
        return super().learned + ("inputs",) * (self.inputs is not None)

    @property
    def n_states(self) -> int | None:
        return len(self.rates) if np.ndim(self.rates) else super().n_states

    @property
    def n_inputs(self) -> int:
        return super().n_inputs + 1

    @property
    def time_column(self) -> str | None:
        return self.time if isinstance(self.time, str) else None

    @property
    def is_symmetric(self) -> bool:
        return bool(self.can_start.all()) and np.count_nonzero(self.rates > 0) == self.rates.size - len(self.rates)

    @property
    def can_jump(self) -> np.ndarray:
        return np.asarray(self.rates > 0)

    @property
    def _covariates(self) -> Covariates | None:
        return self.covariates

    @property
    def _exact(self) -> list[int]:
        states = [] if self.exact is None else np.atleast_1d(np.array(self.exact, object)).tolist()
        if not all(isinstance(state, Integral) and 0 <= int(state) < len(self.can_start) for state in states):
            raise InputError(f"exact must be states by number, from 0 to {len(self.can_start) - 1}, not {self.exact!r}")
        return sorted(set(map(int, states)))

    def initial(self, data: Sequences | None) -> Self:
        if self.stationary:
            raise InputError("start='stationary' cannot be combined with Continuous: learn the start, or give it")
        chain, states = replace(self) if data is None else self._timed(data), len(self.start)
        check_memory(8 * 4000 * states**2, f"{states:,} states in continuous time")
        if self.rates is None:
            allowed = self.can_move & ~np.eye(states, dtype=bool)
            allowed[self._exact] = False
            chain.rates = _FIRST_JUMPS / chain.step * allowed / np.maximum(allowed.sum(axis=1, keepdims=True), 1)
        if self.inputs is not None and self.covariates is None:
            chain.covariates = RateInputs(**RateInputs.fields_for("inputs", self.inputs, (states, states)))
            if data is not None:
                chain.covariates = chain.covariates._adapted_to(data, keeps_centre=isinstance(self.inputs, dict))
        chain = chain.checked()
        if (forbidden := np.argwhere((chain.rates > 0) & ~self.can_move)).size:
            raise InputError(f"rates{forbidden[0].tolist()} is not zero, but the topology forbids that transition")
        return replace(chain, can_move=reachable(chain.rates))

    def _timed(self, data: Sequences) -> Self:
        times, place = self._times(data)
        gaps = np.delete(np.diff(times), data.offsets[1:-1] - 1)
        name = data.time.name if self.time is None and data.time is not None else self.time
        return replace(self, time=name, time_place=place, step=float(gaps.mean()) if gaps.any() else 1.0)

    def adapted(self, data: Sequences) -> Self:
        return replace(super().adapted(data), covariates=self.covariates and self.covariates._adapted_to(data, True))

    def standardised(self, moments: np.ndarray, keeps_centre: bool) -> Self:
        own = self.covariates and self.covariates._scaled(moments[..., : len(self.covariates.centre)], True)
        return replace(super().standardised(moments, keeps_centre), covariates=own)

    def checked(self) -> Self:
        states = len(self.can_start)
        given = Shapes(states=states).check("rates", self.rates, "states", "states")
        rates = with_diagonal(given)
        if (negative := np.argwhere((rates < 0) & ~np.eye(states, dtype=bool))).size:
            raise InputError(f"rates{negative[0].tolist()} is negative")
        if (positive := given.diagonal() > 0).any():
            raise InputError(
                f"rates has a positive diagonal in row {positive.argmax()}: it takes rates, not probabilities"
            )
        if leaving := [state for state in self._exact if rates[state].any()]:
            raise InputError(f"state {leaving[0]} is exact, so it must be absorbing, but it has rates out of it")
        require_positive("step", np.asarray(self.step))
        own = self.covariates and replace(self.covariates, **self.covariates._checked_fields(states, states))
        return Chain.checked(replace(self, rates=rates, covariates=own))

    def _over(self, gap: float) -> np.ndarray:
        return np.maximum(
            exponentials(gap * self.rates[..., None])[..., 0], np.finfo(float).tiny * reachable(self.rates)
        )

    def transition_matrix(self) -> np.ndarray:
        return self._over(1.0)

    def mean_stays(self) -> np.ndarray:
        """Compute the mean dwell time of each state, in units of time and at the inputs' centre.

        Returns
        -------
        ndarray of shape (states,)
            Infinite for an absorbing state.
        """
        with np.errstate(divide="ignore"):
            return np.asarray(1 / np.abs(self.rates.diagonal()))

    def occupancy(self) -> np.ndarray | None:
        return stationary_distribution(np.maximum(self.rates, 0))  # the elimination never reads the diagonal

    def _times(self, data: Sequences) -> tuple[np.ndarray, int | None]:
        """Each row's time, and the place of the modelled column that holds it, if one does."""
        place, series = None, data.time
        if series is None and data.extra is not None and self.time not in (data.columns or ()):
            series = times_in(data.extra, self.time) if isinstance(self.time, str) else None
        if series is not None:
            times = as_times(series).to_numpy()
            place = self.time_place if self.time in (data.columns or ()) else None
        elif self.time is None or (isinstance(self.time, str) and data.columns is None and self.time_place is None):
            raise InputError(
                "Continuous needs each row's time: use sw.Sequences(frame, time=...), or Continuous(time=...)"
            )
        else:
            column, (place,) = find_inputs(data, [self.time], None if self.time_place is None else [self.time_place])
            column.require_numbers()
            times = column.values[:, 0]
        if not (known := np.isfinite(times)).all():
            raise InputError(f"{data.locate(int(known.argmin()))} has no time")
        if len(back := np.setdiff1d(np.flatnonzero(times[1:] < times[:-1]) + 1, data.offsets)):
            raise InputError(f"{data.locate(int(back[0]))} is earlier than the row before it")
        return times, place

    def split(self, data: Sequences) -> tuple[Sequences, np.ndarray]:
        times, place = self._times(data)
        return separated(data, [*(each._read(data) for each in self._readers), (times[:, None], [place])], True)

    def design_for(self, inputs: Data | None, rows: int) -> np.ndarray:
        times = None if inputs is None else times_in(inputs, self.time_column or "time")
        if inputs is None or (times is None and self._readers):
            columns = [self.time_column or "time", *(key for each in self._readers for key in each.columns)]
            raise InputError(f"Continuous needs the times of the rows: give inputs, a frame with the columns {columns}")
        values = (as_times(inputs) if times is None else times).to_numpy()
        if len(values) != rows or not np.isfinite(values).all():
            raise InputError(f"inputs must have a time for each of the {rows:,} rows")
        return stacked([*given_terms(self._readers, inputs, rows), values[:, None]], np.array([0, rows]), True)

    def for_forecast(self) -> Self:
        return replace(super().for_forecast(), exact=None)

    def sample(self, steps: int, rng: np.random.Generator, inputs: Data | None = None) -> np.ndarray:
        return Chain.sample(replace(self, exact=None), steps, rng, inputs)

    def _moves(self, inputs: np.ndarray, gaps: np.ndarray) -> ExponentialTransitions:
        if (own := self.covariates) is None:
            return ExponentialTransitions(self.rates, self._exact, gaps, None, None)
        effects = own._log_odds(self.rates)
        return ExponentialTransitions(self.rates, self._exact, gaps, own._design(inputs[:, : len(own.centre)]), effects)

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        if inputs is None:
            return Graph(self.start, self._over(self.step))
        times, gaps = inputs[:, -2], np.full(len(inputs), self.step)  # the gap after a last row is never used
        np.subtract(times[1:], times[:-1], out=gaps[:-1], where=inputs[:-1, -1] == 0)
        if gaps.min() < 0:
            row = int(gaps.argmin())
            raise InputError(f"the time goes back, from {times[row]:.15g} to {times[row + 1]:.15g}")
        moves = self._moves(inputs, gaps)
        weights = self._over(self.step)[moves.source, moves.target]
        return self._on_rows(Graph(self.start, weights, moves.source, moves.target, varying=moves), inputs)

    def probabilities_at(
        self, times: np.ndarray, inputs: np.ndarray, filtered: np.ndarray, smoothed: np.ndarray
    ) -> np.ndarray:
        known = inputs[:, -2]
        if (times < known[0]).any():
            raise InputError(f"the time {times.min():.15g} is before the sequence's first row, at {known[0]:.15g}")
        before = known.searchsorted(times, side="right") - 1
        after, inner = np.minimum(before + 1, len(known) - 1), before < len(known) - 1
        rates = self._moves(inputs, np.zeros(1)).rates_at(before)
        since = exponentials(rates * (times - known[before]))
        until = exponentials(rates * np.where(inner, known[after] - times, 0.0))
        for state in self._exact:
            until[:, state] = (until * rates[:, state]).sum(axis=1)
        # A state that was entered exactly at a row is held from that row on, and is not reached between two.
        held = np.isin(np.arange(len(self.start)), self._exact) * filtered[before]
        ahead = np.einsum("ni,ijn->nj", filtered[before] - held, since)
        pulls = count_gradient(smoothed[after], np.einsum("nj,jkn->nk", ahead, until) + held)
        return np.where(inner[:, None], ahead * np.einsum("jkn,nk->nj", until, pulls) + held * pulls, ahead + held)

    def _pseudo_counts(self, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
        """The weak prior's jumps and time: in each state, one typical gap that ends in any state alike."""
        allowed = rules.prior.weak * (self.rates > 0)
        return allowed / (allowed.sum(axis=1, keepdims=True) + 1), allowed * self.step

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        refuse_transition_bounds(rules, "Continuous")
        if any(each is not None for each in (rules.stays, rules.prior.sticky, rules.prior.transitions)):
            raise InputError("Continuous cannot use stays or a prior on transitions")
        chain, (jumps, times) = self._with_best_start(counts, rules, self.transitions), self._pseudo_counts(rules)
        if (own := self.covariates) is None:
            jumps, times = jumps + counts["jumps"][..., 0], times + counts["times"]
            best = np.divide(jumps, times, out=self.rates.copy(), where=times > 0)
            return chain if "rates" in rules.frozen else chain.with_values({"rates": best})
        weights = own._log_odds(self.rates)
        is_slope = np.arange(weights.shape[2]) > 0
        ridge, free = (
            is_slope * rules.prior.weak / SLOPE_SPREAD**2,
            np.where(is_slope, "inputs" not in rules.frozen, "rates" not in rules.frozen),
        )
        gradient, curvature = self._log_gradient(counts) - ridge * weights, counts["curvature"] + np.diag(ridge)
        gradient[..., 0] += jumps - times * self.rates
        curvature[..., 0, 0] += times * self.rates
        steps = damped_steps(curvature * np.outer(free, free), gradient, np.append(1.0, own.reach))
        steps *= (self.rates > 0)[..., None] * free
        return chain.with_values(
            {"rates": self.rates * np.exp(steps[..., 0]), "inputs": own.slopes + steps[..., 1:] / own.scale}
        )

    def _log_gradient(self, counts: Statistics) -> np.ndarray:
        """In the log rates, then in any standardised slopes."""
        if self.covariates is None:
            return np.asarray(counts["jumps"] - (counts["times"] * self.rates)[..., None])
        return np.asarray(
            counts["pull"] - (counts["curvature"] @ self.covariates._log_odds(self.rates)[..., None])[..., 0]
        )

    def seeded(self, path: np.ndarray, offsets: np.ndarray, rules: Rules) -> Self:
        counts = {name: count + 1 / len(self.start) for name, count in self.count_path(path, offsets).items()}
        chain, moves = self._with_best_start(counts, rules, self.transitions), counts["moves"]
        rates = moves / moves.sum(axis=1, keepdims=True) / self.step
        return chain if "rates" in rules.frozen else chain.with_values({"rates": rates})

    def log_prior(self, rules: Rules) -> float:
        jumps, times = self._pseudo_counts(rules)
        slopes = 0.0 if self.covariates is None else self.covariates._slope_prior(rules)
        return (
            super().log_prior(rules)
            + dirichlet_log_density(jumps, self.rates * self.step)
            - float(np.vdot(times, self.rates))
            + slopes
        )

    def parameter_counts(self) -> dict[str, int]:
        rates = int(np.count_nonzero(self.rates > 0))
        slopes = {} if self.covariates is None else {"inputs": rates * len(self.covariates.centre)}
        return {**super().parameter_counts(), "rates": rates, **slopes}

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        allowed, declared = self.rates > 0, super().declare(rules)
        declared["rates"] = Parameter(self.rates * allowed, "positive", ("state", "to"), free=allowed)
        if (own := self.covariates) is not None:
            declared["inputs"] = Parameter(
                own.slopes, "real", ("state", "to", "input"), {"input": own.terms}, allowed[..., None]
            )
        return declared

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        logs = self._log_gradient(counts)
        slopes = {} if self.covariates is None else {"inputs": logs[..., 1:] * self.covariates.scale}
        return {**self._start_gradient(counts), "rates": count_gradient(logs[..., 0], self.rates), **slopes}

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        values, chain = dict(values), self
        if "rates" in values:
            values["rates"] = with_diagonal(np.maximum(values["rates"], _LEAST_JUMPS / self.step) * (self.rates > 0))
        if self.covariates is not None and "inputs" in values:
            chain = replace(self, covariates=replace(self.covariates, slopes=values.pop("inputs")))
        return Chain.with_values(chain, values)

    def take_states(self, order: np.ndarray) -> Self:
        square, own = np.ix_(order, order), self.covariates
        exact = [order.tolist().index(state) for state in self._exact] or None
        own = own and replace(own, slopes=own.slopes[square])
        return replace(super().take_states(order), rates=self.rates[square], covariates=own, exact=exact)
