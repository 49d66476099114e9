"""The semi-Markov chain, which gives each state an explicit dwell-time distribution.

The engine sees a state for each age of a stay, that is, for the rows that it has lasted so far. The hazard at an age is
the probability that the stay ends there. All of a state's stays end through one junction of the graph.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from statewise.chain import durations as dwell
from statewise.chain.durations import NEGATIVE_BINOMIAL, TABLE, Durations, FamilyFit, point_of, tail_age
from statewise.chain.markov import Chain
from statewise.data import Sequences
from statewise.engine import Graph, Statistics
from statewise.errors import InputError
from statewise.limits import LIMITS, check_limit
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.priors.rules import dirichlet_log_density
from statewise.validation import Shapes

# The share of stays that may fall in the geometric tail, past the ages that have an engine state each.
_GIVEN_TAIL = 1e-14  # exact to rounding
_FITTED_TAIL = 1e-4  # what a fit aims for; every age costs time in every row
_WIDEST_TAIL = 1e-3  # above this, a fit adds ages
_BEYOND_DATA = 4  # times the longest sequence: as far as a fit follows ages, so that censored stays keep their family
_UNLISTED_TAIL = 1e-12  # left out of the table that users read
_LEAST_LOG_HAZARD = -690.0  # so that no length that the family allows underflows to impossible
_FIRST_EXCESS, _FIRST_SHAPE = 10.0, 1.0  # before any data is seen


@dataclass(eq=False, kw_only=True)
class SemiMarkov(Chain, tag="SemiMarkov"):
    """`transitions` gives the next state when a stay ends. A state that leads only to itself never ends."""

    durations: Durations
    ages: np.ndarray  # each state's engine states; the last stands for all later ages too
    reach: np.ndarray  # the age from which each state's hazard is constant; at most `ages`
    most_ages: int = 0  # how far `maximise` may take `ages`; 0 keeps the graph's shape, as streams need
    alike: bool = False  # whether the user gave every state the same settings

    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions", "durations")

    @classmethod
    def on(cls, chain: Chain, asked: Durations) -> Self:
        """`chain` with these durations, and neutral ones where they are left to a fit."""
        states = len(chain.start)
        durations = dwell.checked_durations(asked, states)
        if durations.family == TABLE and durations.table is None:
            check_limit("engine states", durations.longest.sum())
            allowed = dwell.allowed_lengths(durations, states, durations.longest.max())
            durations.table = allowed / allowed.sum(axis=1, keepdims=True)
        if durations.family != TABLE and durations.means is None:
            durations.means = durations.shortest + _FIRST_EXCESS
        if durations.family == NEGATIVE_BINOMIAL and durations.shapes is None:
            durations.shapes = np.full(states, _FIRST_SHAPE)
        most, tail = LIMITS["rows in a stay"], _GIVEN_TAIL if asked.given else _FITTED_TAIL
        if asked.given and durations.family != TABLE:
            check_limit("rows in a stay", durations.means.max())
        ages = np.array([tail_age(durations, state, tail, most) for state in range(states)])
        check_limit("engine states", ages.sum())
        return cls(**vars(chain), durations=durations, ages=ages, reach=ages, alike=asked.n_states is None)

    def adapted(self, data: Sequences) -> Self:
        limit = min(LIMITS["rows in a stay"], LIMITS["engine states"] // len(self.ages))
        return replace(super().adapted(data), most_ages=min(limit, _BEYOND_DATA * int(data.lengths.max())))

    @property
    def is_symmetric(self) -> bool:
        return self.alike and super().is_symmetric

    @property
    def _absorbing(self) -> np.ndarray:
        return np.asarray((self.can_move == np.eye(len(self.can_move), dtype=bool)).all(axis=1))

    @property
    def _edges(self) -> np.ndarray:
        """Where each state's engine states begin, then their number."""
        return np.append(0, np.cumsum(np.where(self._absorbing, 1, self.ages)))

    def _hazards(self, state: int) -> np.ndarray:
        if self._absorbing[state]:
            return np.array([[1.0], [0.0]])
        logs = dwell.held_hazards(self.durations, state, self.reach[state], self.ages[state])
        return np.asarray(np.exp(np.maximum(logs, _LEAST_LOG_HAZARD)) * (logs > -np.inf))

    def mean_stays(self) -> np.ndarray:
        means = []
        for going, ending in map(self._hazards, range(len(self.ages))):
            reached = np.append(1.0, np.cumprod(going[:-1]))
            with np.errstate(divide="ignore"):
                means.append(reached[:-1].sum() + reached[-1] / ending[-1])
        return np.asarray(np.array(means) * super().mean_stays())

    def dwell_survival(self, rows: np.ndarray) -> np.ndarray:
        table = self.duration_table()
        return np.pad(table[:, ::-1].cumsum(axis=1)[:, ::-1], [(0, 0), (0, 1)])[:, np.minimum(rows - 1, table.shape[1])]

    def duration_table(self) -> np.ndarray:
        if self.durations.family == TABLE:
            return np.asarray(self.durations.table)
        rows = []
        for hazards in map(self._hazards, range(len(self.ages))):
            going, ending = hazards[:, np.minimum(np.arange(LIMITS["rows in a stay"]), hazards.shape[1] - 1)]
            reached = np.append(1.0, np.cumprod(going[:-1]))
            rows.append((ending * reached)[reached > _UNLISTED_TAIL] if ending.any() else ending[:1])
        return np.array([np.pad(row, (0, max(map(len, rows)) - len(row))) for row in rows])

    def checked(self) -> Self:
        chain = super().checked()
        if not isinstance(self.durations, Durations):
            raise InputError("the chain's durations must be a statewise.Durations")
        durations, shapes = dwell.checked_durations(self.durations, len(chain.start)), Shapes(states=len(chain.start))
        if not durations.is_complete:
            raise InputError("the chain's durations lack a parameter")
        ages, reach = (shapes.check(name, getattr(self, name), "states").astype(int) for name in ("ages", "reach"))
        check_limit("rows in a stay", ages.max())
        check_limit("engine states", ages.sum())
        if durations.family == TABLE or durations.longest is not None:
            ages = reach = np.array([tail_age(durations, state, 0.0, 0) for state in range(len(ages))])
        if (reach < durations.shortest).any() or (ages < reach).any():
            raise InputError("the chain's ages do not cover its durations")
        return replace(chain, durations=durations, ages=ages, reach=reach, most_ages=0)

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        edges, states = self._edges, len(self.ages)
        nodes, emits = np.arange(edges[-1]), np.repeat(np.arange(states), np.diff(edges))
        hazards = np.concatenate([self._hazards(state) for state in range(states)], axis=1)
        left, entered = np.nonzero(self.can_move)
        start = np.zeros(edges[-1])
        start[edges[:-1]] = self.start
        graph = Graph(
            start,
            np.concatenate([*hazards, self.transitions[left, entered]]),
            source=np.concatenate([nodes, nodes, edges[-1] + left]),
            target=np.concatenate([np.minimum(nodes + 1, edges[emits + 1] - 1), edges[-1] + emits, edges[entered]]),
            emits=emits,
            junctions=states,
            memory=int(np.diff(edges).max()),
        )
        return self._on_rows(graph, inputs)

    def _sorted_counts(self, counts: Statistics) -> tuple[Statistics, list[np.ndarray]]:
        """The counts between stays, and each state's counts by age."""
        edges, moves = self._edges, np.zeros(self.can_move.shape)
        by_age, moves[self.can_move] = np.split(counts["moves"], [2 * edges[-1]])
        between = {**counts, "start": counts["start"][edges[:-1]], "moves": moves}
        return between, np.split(by_age.reshape(2, -1), edges[1:-1], axis=1)

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        between, by_age = self._sorted_counts(counts)
        chain = super().maximise(between, without_stays(rules))
        return chain if "durations" in rules.frozen else chain._with_durations(by_age, rules)

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        return {**super().declare(rules), "durations": dwell.declared(self.durations, ~self._absorbing)}

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        between, by_age = self._sorted_counts(counts)
        own = np.zeros(dwell.declared(self.durations, ~self._absorbing).value.shape)
        for state in np.flatnonzero(~self._absorbing).tolist():
            own[state] = dwell.gradient(self.durations, state, by_age[state], self.reach[state])
        return {**self._matrix_gradient(between), "durations": own}

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        chain = super().with_values({name: value for name, value in values.items() if name != "durations"})
        if "durations" in values:
            chain.durations = dwell.with_declared(self.durations, values["durations"])
        return chain

    def _with_durations(self, by_age: list[np.ndarray], rules: Rules) -> Self:
        ending = np.flatnonzero(~self._absorbing)
        if self.durations.family == TABLE:
            table = self.durations.table.copy()
            for state in ending:
                table[state] = dwell.best_table(table[state], by_age[state], rules)
            return replace(self, durations=replace(self.durations, table=table))
        fits, ages, reach = self._fits(rules), self.ages.copy(), self.reach.copy()
        points = np.array([point_of(self.durations, state) for state in range(len(ages))])
        for state in ending:
            points[state], reach[state], ages[state] = self._best_family(fits[state], by_age[state])
        return replace(self, durations=dwell.at_points(self.durations, points), ages=ages, reach=reach)

    def _best_family(self, fit: FamilyFit, by_age: np.ndarray) -> tuple[np.ndarray, int, int]:
        """A state's new point, reach and ages. Added ages keep the last hazard until they have counts, so EM never loses."""
        old, ages, reach = point_of(self.durations, fit.state), int(self.ages[fit.state]), int(self.reach[fit.state])
        point = fit.improved(old, by_age, ages)
        before = fit.objective(old, by_age, reach)
        if self.most_ages:
            wanted = tail_age(self.durations, fit.state, _FITTED_TAIL, self.most_ages, point)
            if 3 * wanted < 2 * ages and fit.objective(point, by_age, wanted) >= before:
                return point, wanted, wanted
        if fit.objective(point, by_age, ages) < before:
            return fit.improved(old, by_age, reach), reach, ages
        if self.most_ages and tail_age(self.durations, fit.state, _WIDEST_TAIL, self.most_ages, point) > ages:
            return point, ages, min(wanted, 4 * ages)
        return point, ages, ages

    def _fits(self, rules: Rules) -> list[FamilyFit]:
        hints = _typical_stays(rules)
        return [FamilyFit(self.durations, state, rules.prior.weak, hint) for state, hint in enumerate(hints)]

    def seeded(self, path: np.ndarray, offsets: np.ndarray, rules: Rules) -> Self:
        counts = {name: count + 1 / len(self.ages) for name, count in self.count_path(path, offsets).items()}
        np.fill_diagonal(counts["moves"], 1 / len(self.ages))
        chain = Chain.maximise(self, counts, without_stays(rules))
        if "durations" in rules.frozen:
            return chain
        begins = np.union1d(np.flatnonzero(np.diff(path)) + 1, offsets[:-1])
        lengths, owners = np.diff(begins, append=len(path)), path[begins]
        own = [lengths[owners == state] for state in range(len(self.ages))]
        if self.durations.family == TABLE:
            return replace(chain, durations=_seeded_table(self.durations, own))
        # A guessed path has many spurious short stays, so weigh each stay by its length, and keep the spread wide.
        hints = _typical_stays(rules)
        means = np.where(np.isnan(hints), [(each @ each + 1) / (each.sum() + 1) for each in own], hints)
        excess = np.maximum(means - self.durations.shortest, 1.0)
        durations = dwell.at_points(self.durations, np.log(np.column_stack([excess, np.full(len(own), _FIRST_SHAPE)])))
        most = self.most_ages or int(self.ages.max())
        ages = np.array([tail_age(durations, state, _WIDEST_TAIL, most) for state in range(len(own))])
        return replace(chain, durations=durations, ages=ages, reach=ages)

    def log_prior(self, rules: Rules) -> float:
        if self.durations.family == TABLE:
            own = dirichlet_log_density(dwell.prior_stay_counts(self.durations.table, rules), self.durations.table)
        else:
            own = sum(fit.log_prior(point_of(self.durations, fit.state)) for fit in self._fits(rules))
        return super().log_prior(without_stays(rules)) + own

    def parameter_counts(self) -> dict[str, int]:
        table = self.durations.table
        each = len(self.durations.given) if table is None else (table > 0).sum(axis=1) - 1
        return {**super().parameter_counts(), "durations": int((each * ~self._absorbing).sum())}

    def take_states(self, order: np.ndarray) -> Self:
        own = {
            "durations": dwell.reordered(self.durations, order),
            "ages": self.ages[order],
            "reach": self.reach[order],
        }
        return replace(super().take_states(order), **own)  # type: ignore[arg-type]


def without_stays(rules: Rules) -> Rules:
    """The rules for the transitions between stays. `stays` applies to the durations instead."""
    return rules if rules.stays is None else rules.once("between stays", lambda: replace(rules, stays=None))


def _typical_stays(rules: Rules) -> np.ndarray:
    return np.broadcast_to(np.array(rules.stays, dtype=float), len(rules.states))


def _seeded_table(durations: Durations, lengths: list[np.ndarray]) -> Durations:
    """The mean of the present table and that of the guessed stays, so that no length starts out nearly impossible."""
    rows = durations.table.shape[1]
    found = np.array([np.bincount(np.minimum(each, rows) - 1, minlength=rows) for each in lengths])
    found = found * (durations.table > 0) + durations.table
    return replace(durations, table=(found / found.sum(axis=1, keepdims=True) + durations.table) / 2)
