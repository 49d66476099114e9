"""The first-order chain, whose methods are also the contract that richer chains keep."""

from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from statewise.chain.stationary import stationary_distribution
from statewise.chain.transitions import best_start, best_transitions, prior_start_counts, prior_transition_counts
from statewise.data import Sequences
from statewise.engine import Graph, Statistics
from statewise.engine.simulation import walk
from statewise.errors import InputError
from statewise.priors import Rules
from statewise.priors.rules import dirichlet_log_density
from statewise.storage import Stored
from statewise.validation import Shapes, require_distributions


@dataclass(eq=False)
class Chain(Stored):
    """Named states, and a graph of engine states that stands for them.

    A named state has one emission or several (`owners`), and an emission is shown by one engine state or several
    (the graph's `emits`). Here all three are the same.
    """

    start: np.ndarray
    transitions: np.ndarray
    can_start: np.ndarray  # false where a zero is structural
    can_move: np.ndarray
    stationary: bool = False  # whether the start is tied to the stationary distribution

    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions")  # the names that `frozen` may hold

    @property
    def owners(self) -> np.ndarray:
        """The named state that each of the emission's states belongs to."""
        return np.arange(len(self.can_start))

    @property
    def is_symmetric(self) -> bool:
        """Whether the structure treats all states alike, so that they can be put in any order."""
        loops = np.eye(len(self.can_start), dtype=bool)
        return bool(self.can_start.all() and self.can_move[~loops].all() and len(set(self.can_move[loops])) == 1)

    def mean_stays(self) -> np.ndarray:
        """The rows that a stay in each named state lasts on average; infinite where it never ends."""
        with np.errstate(divide="ignore"):
            return np.asarray(1 / np.maximum(1 - np.diagonal(self.transitions), 0))

    def checked(self) -> Self:
        """A copy whose parameters are valid arrays; an `InputError` if they are not."""
        shapes = Shapes(states=len(self.can_start))
        start = shapes.check("start", self.start, "states")
        transitions = shapes.check("transitions", self.transitions, "states", "states")
        require_distributions("start", start)
        require_distributions("transitions", transitions)
        can_start = checked_mask("starts", self.can_start, start.shape)
        can_move = checked_mask("moves", self.can_move, transitions.shape)
        return replace(self, start=start, transitions=transitions, can_start=can_start, can_move=can_move)

    def with_transitions(self, transitions: Any) -> Self:
        """A checked copy with these transitions, whose moves are all allowed."""
        chain = replace(self, transitions=transitions).checked()
        if chain.stationary and (shares := stationary_distribution(chain.transitions)) is not None:
            chain = replace(chain, start=shares)
        return replace(chain, can_move=chain.can_move | (chain.transitions > 0))

    def split(self, data: Sequences) -> tuple[Sequences, Any]:
        """The columns that the emission sees, and whatever `graph` needs from the others."""
        return data, None

    def graph(self, inputs: Any = None) -> Graph:
        """The engine's view."""
        return Graph(self.start, self.transitions)

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        """A copy with the best parameters for the engine's expected counts."""
        transitions = best_transitions(self, counts, rules)
        return replace(self, start=best_start(self, counts["start"], transitions, rules), transitions=transitions)

    def count_path(self, path: np.ndarray, offsets: np.ndarray) -> Statistics:
        """The starts and moves in a path of the emission's states, where -1 is unknown."""
        states = len(self.owners)
        pairs = (path[:-1] + 1) * (states + 1) + (path[1:] + 1)
        pairs[offsets[1:-1] - 1] = 0
        moves = np.bincount(pairs, minlength=(states + 1) ** 2).reshape(states + 1, -1)[1:, 1:]
        starts = np.bincount(path[offsets[:-1]] + 1, minlength=states + 1)[1:]
        return {"start": starts.astype(float), "moves": moves.astype(float)}

    def seeded(self, path: np.ndarray, offsets: np.ndarray, rules: Rules) -> Self:
        """A copy fitted to a guess at the path, with room left for every allowed move."""
        spare = 1 / len(self.owners)
        return self.maximise({name: count + spare for name, count in self.count_path(path, offsets).items()}, rules)

    def log_prior(self, rules: Rules) -> float:
        """The log prior of the parameters, up to a constant."""
        return dirichlet_log_density(prior_transition_counts(self, rules), self.transitions) + self._start_prior(rules)

    def _start_prior(self, rules: Rules) -> float:
        return 0.0 if self.stationary else dirichlet_log_density(prior_start_counts(self, rules), self.start)

    def parameter_counts(self) -> dict[str, int]:
        """The number of free values in each parameter."""
        return {
            "start": 0 if self.stationary else int(self.can_start.sum()) - 1,
            "transitions": int(self.can_move.sum()) - len(self.can_move),
        }

    def take_states(self, order: np.ndarray) -> Self:
        """A copy with the named states in this order."""
        square = np.ix_(order, order)
        return replace(
            self,
            start=self.start[order],
            transitions=self.transitions[square],
            can_start=self.can_start[order],
            can_move=self.can_move[square],
        )

    def sample(self, steps: int, rng: np.random.Generator, inputs: Any = None) -> np.ndarray:
        """A path of the emission's states."""
        graph = self.graph(inputs)
        return np.asarray(graph.shown[walk(graph, steps, rng)])

    def _check_restored(self) -> None:
        self.checked()


def checked_mask(what: str, mask: Any, shape: tuple[int, ...]) -> np.ndarray:
    """The allowed `what` as a boolean array of this shape."""
    if np.shape(mask) != shape:
        raise InputError(f"the allowed {what} have the shape {np.shape(mask)}, not {shape}")
    return np.asarray(mask, dtype=bool)


def refuse_bounded_moves(rules: Rules, argument: str) -> None:
    """Bounds hold one matrix, and a chain with this `argument` has many."""
    if rules.bounds is not None and rules.bounds.transitions:
        raise InputError(f"bounds on transitions cannot be combined with {argument}")
