"""Transitions in continuous time: exp(rates × gap) for each row, and the expected jumps and times in between.

Both methods add only non-negative terms, so that rare transitions keep their digits, and neither needs eigenvectors.
Rows that share their rates take uniformisation: a Poisson mixture of the powers of one matrix. Very long gaps, and
rates that differ from row to row, take scaling and squaring.
"""

import math

import numpy as np

from statewise.chain.softmax import count_gradient
from statewise.engine import Statistics, Workspace, add_statistics
from statewise.engine.compiler import inline, kernel
from statewise.engine.graph import SAFE_TRANSITION
from statewise.engine.kernels.functions import exp
from statewise.engine.kernels.lanes import WIDTH, Value, filled_like, load, max_lanes, maximum, store
from statewise.engine.likelihood import LEAST_WEIGHT, TransitionWeights, single_columns, weigh

_MOST_EVENTS = 100.0  # the fastest rate × the gap, up to which uniformisation is the quicker method
_TAYLOR_REACH, _TAYLOR_TERMS = 0.5, 13  # with a term more for each state, the series is then exact to rounding
_LARGEST_LOG_RATE = 100.0  # so that nothing overflows, whatever the inputs


@inline
def _product(left: np.ndarray, right: np.ndarray, i: int, j: int) -> Value:
    total = load(left, (i, 0)) * load(right, (0, j))
    for k in range(1, len(left)):
        total += load(left, (i, k)) * load(right, (k, j))
    return total


@kernel
def _scale_and_square(matrices: np.ndarray, directions: np.ndarray, scratch: np.ndarray) -> None:
    """Replace each generator (states, states, step) by its exponential, and any direction by the derivative along it."""
    states, derives = len(matrices), len(directions) > 0
    base, way = scratch[0], scratch[1]
    for t in range(matrices.shape[2]):
        power, slope, next_power, next_slope = scratch[2], scratch[3], scratch[4], scratch[5]
        fastest = filled_like(load(matrices, (0, 0, t)), 0.0)
        for i in range(states):
            fastest = maximum(0.0 - load(matrices, (i, i, t)), fastest)
        squarings = max(math.frexp(max_lanes(fastest) / _TAYLOR_REACH)[1], 0)
        shrink = 0.5**squarings
        for i in range(states):
            for j in range(states):
                store(base, (i, j), (load(matrices, (i, j, t)) + fastest * (1.0 if i == j else 0.0)) * shrink)
                store(way, (i, j), load(directions, (i, j, t)) * shrink if derives else fastest)
                store(power, (i, j), 1.0 if i == j else 0.0)
                store(slope, (i, j), 0.0)
        for term in range(_TAYLOR_TERMS + states, -squarings, -1):  # Horner's rule down to 1, then the squarings
            left, left_slope, factor = (base, way, 1.0 / term) if term > 0 else (power, slope, 1.0)
            for i in range(states):
                total = filled_like(fastest, 0.0)
                for j in range(states):
                    value = _product(left, power, i, j) * factor + (1.0 if i == j and term > 0 else 0.0)
                    store(next_power, (i, j), value)
                    total += value
                    if derives:
                        store(
                            next_slope,
                            (i, j),
                            (_product(left, slope, i, j) + _product(left_slope, power, i, j)) * factor,
                        )
                if term <= 1:  # rows sum to 1, which undoes the shift and keeps rounding errors from doubling
                    total = 1.0 / total
                    for j in range(states):
                        store(next_power, (i, j), load(next_power, (i, j)) * total)
                        store(next_slope, (i, j), load(next_slope, (i, j)) * total)
            power, slope, next_power, next_slope = next_power, next_slope, power, slope
        for i in range(states):
            for j in range(states):
                store(matrices, (i, j, t), load(power, (i, j)))
                if derives:
                    store(directions, (i, j, t), load(slope, (i, j)))


def exponentials(generators: np.ndarray, directions: np.ndarray | None = None) -> np.ndarray:
    """The exponential of each of (states, states, count) generators or, with `directions`, its derivative along each."""
    states, _, count = generators.shape
    both = np.zeros((1 if directions is None else 2, states, states, count + -count % WIDTH))
    both[0, ..., :count], both[-1, ..., :count] = generators, generators if directions is None else directions
    lanes = both.reshape(len(both), states, states, -1, WIDTH)
    _scale_and_square(lanes[0], lanes[-1][: 0 if directions is None else states], np.zeros((6, states, states, WIDTH)))
    return both[-1, ..., :count]


def with_diagonal(rates: np.ndarray) -> np.ndarray:
    """Generators, whose rows sum to 0, with these rates off the diagonal. States are the first two axes."""
    generators, states = np.array(rates, dtype=float), np.arange(len(rates))
    generators[states, states] = 0.0
    generators[states, states] -= generators.sum(axis=1)
    return generators


def reachable(rates: np.ndarray) -> np.ndarray:
    """Whether each state leads to each other in any number of jumps."""
    reach = (rates > 0) | np.eye(len(rates), dtype=bool)
    for _ in range(len(rates).bit_length()):
        reach = reach @ reach
    return np.asarray(reach)


@kernel
def _terms_for(events: float, hops: int) -> int:
    """How many Poisson terms leave out less than a rounding error, even of a transition that takes so many jumps."""
    return int(events + 8 * math.sqrt(events)) + 8 + hops


@kernel
def _mix_powers(events: np.ndarray, powers: np.ndarray, hops: int, poisson: np.ndarray, out: np.ndarray) -> None:
    """out[t] = powers @ poisson[t], the probabilities of 0, 1, ... events when events[t] are expected."""
    for t in range(len(events)):
        mean = load(events, (t,))
        share = exp(0.0 - mean)
        for count in range(poisson.shape[1]):
            store(poisson, (t, count), share)
            share *= mean * (1.0 / (count + 1))
        terms, last = min(_terms_for(max_lanes(mean), hops), poisson.shape[1]), len(powers) - 1
        for e0 in range(0, last + 1, 5):  # five sums at a time stay in registers
            e1, e2, e3, e4 = min(e0 + 1, last), min(e0 + 2, last), min(e0 + 3, last), min(e0 + 4, last)
            a = b = c = d = e = filled_like(mean, LEAST_WEIGHT)
            for n in range(terms):
                x = load(poisson, (t, n))
                a, b, c = a + x * load(powers, (e0, n)), b + x * load(powers, (e1, n)), c + x * load(powers, (e2, n))
                d, e = d + x * load(powers, (e3, n)), e + x * load(powers, (e4, n))
            store(out, (t, e0), a)
            store(out, (t, e1), b)
            store(out, (t, e2), c)
            store(out, (t, e3), d)
            store(out, (t, e4), e)


class ExponentialTransitions(TransitionWeights):
    """The possible transitions over each of `gaps`, in order of target.

    With a `design` (rows, terms), whose first term is 1, a row's log rates are effects · its terms. A
    transition into an `exact` state is the density of entering it at the end of the gap.

    Statistics, for each pair of states: the expected "jumps", and the expected "times" spent in the first state. With a
    design, the objective in the effects to second order instead, as "pull" and "curvature".
    """

    def __init__(
        self,
        rates: np.ndarray,
        exact: list[int],
        gaps: np.ndarray,
        design: np.ndarray | None,
        effects: np.ndarray | None,
    ) -> None:
        self.rates, self._gaps, self._design, self._effects = rates, gaps, design, effects
        self.target, self.source = np.nonzero(reachable(rates).T)
        self.states, count = len(self.source), len(rates)
        self._fastest = float(-rates.diagonal().min()) or 1.0
        self._step = np.eye(count) + rates / self._fastest
        self._hops = (
            1 if np.count_nonzero(rates > 0) == self.states - count else count - 1
        )  # the most that an edge needs
        powers = [np.eye(count)]
        for _ in range(
            1, _terms_for(min(self._fastest * gaps.max(), _MOST_EVENTS), self._hops) if design is None else 0
        ):
            powers.append(powers[-1] @ self._step)
        self._powers = np.ascontiguousarray(np.array(powers)[:, self.source, self.target].T)
        edge = np.full((count, count), -1)
        edge[self.source, self.target] = np.arange(self.states)
        # For each edge into an exact state: each state that it may be entered from, and the edge that leads there.
        self._entries = [
            (
                edge[origin, state],
                state,
                [(last, edge[origin, last]) for last in np.flatnonzero((rates[:, state] > 0) & (edge[origin] >= 0))],
            )
            for state in exact
            for origin in np.flatnonzero(edge[:, state] >= 0)
            if origin != state
        ]
        self.width, self.cost = len(powers) + 6 * count**2 * (design is not None), self.states * len(powers)

        if design is None and self.states == count**2:
            extremes = rates[..., None] * [gaps.min(), gaps.max()]
            self.is_mixing = bool(exponentials(extremes).min() >= SAFE_TRANSITION)

    def rates_at(self, rows: np.ndarray) -> np.ndarray:
        """(states, states, *rows.shape), or with axes of length 1 if all rows have the same."""
        if self._design is None or self._effects is None:
            return self.rates.reshape(self.rates.shape + (1,) * rows.ndim)
        rates, allowed = np.zeros(self.rates.shape + rows.shape), self.rates > 0
        logs = np.tensordot(self._effects[allowed], self._design[rows], (1, rows.ndim))
        rates[allowed] = np.exp(np.minimum(logs, _LARGEST_LOG_RATE))
        return with_diagonal(rates)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.densities(rows, out, space)
        np.log(out, out=out)

    def densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace) -> None:
        gaps, marks = self._gaps.take(rows), space.marks
        squared = marks["squared"] = (gaps > _MOST_EVENTS / self._fastest) | (self._design is not None)
        if self._design is None:
            events = np.where(squared, 0.0, gaps * self._fastest)
            terms = min(_terms_for(events.max(), self._hops), self._powers.shape[1])
            marks["poisson"] = space.array("poisson", len(rows), terms, WIDTH)
            _mix_powers(events, self._powers, self._hops, marks["poisson"], out)
        if squared.any():
            marks["generators"] = self.rates_at(rows[squared]) * gaps[squared]
            found = exponentials(marks["generators"])[self.source, self.target]
            out.swapaxes(1, 2)[squared] = np.maximum(found, LEAST_WEIGHT).T
        rates = marks["rates"] = self.rates_at(rows) if self._entries else self.rates
        for edge, state, ways in self._entries:
            out[:, edge] = sum((out[:, before] * rates[last, state] for last, before in ways), LEAST_WEIGHT)
        marks["weights"] = out

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.accumulate_slopes(rows, np.divide(weights, space.marks["weights"], out=weights), space, statistics)

    def accumulate_slopes(self, rows: np.ndarray, slopes: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        marks, count, pulls, squared = space.marks, len(self.rates), slopes, space.marks["squared"]
        design = np.broadcast_to(1.0, (*rows.shape, 1)) if self._design is None else self._design[rows]
        jumps = np.zeros((count, count, design.shape[2]))
        exposure = np.zeros((*jumps.shape, design.shape[2]))  # the jumps that the rates predict, by pairs of terms
        for edge, state, ways in self._entries:
            for last, before in ways:
                pulls[:, before] += (pull := pulls[:, edge] * marks["rates"][last, state])
                jumps[last, state] += np.tensordot(pull * marks["weights"][:, before], design, 2)
            pulls[:, edge] = 0.0
        if squared.any():
            directions, generators, terms = np.zeros(marks["generators"].shape), marks["generators"], design[squared]
            directions[self.target, self.source] = pulls.swapaxes(1, 2)[squared].T
            pulls.swapaxes(1, 2)[squared] = 0.0
            slopes = exponentials(generators, directions).swapaxes(0, 1)  # of the likelihood in each generator
            jumps += (slopes * generators) @ terms
            exposure += np.tensordot(slopes.diagonal().T[:, None] * generators, terms[:, :, None] * terms[:, None], 1)
        add_statistics(statistics, {"jumps": jumps, "exposure": exposure})
        if self._design is None:
            sums, terms = Statistics(), marks["poisson"].shape[1]
            weigh(pulls, marks["poisson"], single_columns(terms), space, sums, "powers")
            statistics.setdefault("powers", np.zeros(self._powers.shape))[:, :terms] += sums["powers"]

    def finish(self, statistics: Statistics) -> Statistics:
        jumps, exposure = statistics["jumps"], statistics["exposure"]
        if self._design is None:  # the slope in each power, carried back to the matrix by Horner's rule
            pulls = np.zeros((self._powers.shape[1], *self.rates.shape))
            pulls[:, self.source, self.target] = statistics["powers"].T
            later = slopes = np.zeros(self.rates.shape)
            for pull in pulls[:0:-1]:
                later = pull + later @ self._step.T
                slopes = later + self._step.T @ slopes
            rates = self.rates / self._fastest
            jumps = jumps + (slopes * rates)[..., None]
            exposure = exposure + (slopes.diagonal()[:, None] * rates)[..., None, None]
        allowed = self.rates > 0
        jumps, exposure = jumps * allowed[..., None], exposure * allowed[..., None, None]
        if self._effects is None:
            return {"jumps": jumps, "times": count_gradient(exposure[..., 0, 0], self.rates)}
        return {"curvature": exposure, "pull": jumps - exposure[..., 0] + (exposure @ self._effects[..., None])[..., 0]}
