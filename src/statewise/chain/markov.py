"""The first-order Markov chain. Every other chain, built in or a user's, is a subclass of it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from statewise.chain import softmax
from statewise.chain.inputs import Covariates, StartInputs, given_terms, separated, stacked
from statewise.chain.simulation import simulate
from statewise.chain.softmax import count_gradient
from statewise.chain.stationary import best_stationary_transitions, stationary_distribution, stationary_gradient
from statewise.chain.transitions import (
    best_within,
    refuse_transition_bounds,
    transition_pseudo_counts,
    transition_range,
)
from statewise.data import Data, Sequences
from statewise.engine import Graph, Statistics
from statewise.engine.graph import Opening
from statewise.engine.relisting import waiting
from statewise.errors import InputError
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.priors.rules import dirichlet_log_density, normalised
from statewise.storage import Stored
from statewise.validation import Shapes, require_distributions

# A parameter: an array once the chain is checked. Until then it may be nested lists, or None if it is left to a fit.
Values: TypeAlias = np.ndarray | Any


@dataclass(eq=False, kw_only=True)
class Chain(Stored, tag="Chain"):
    """How the hidden states follow each other: a first-order Markov chain, and the base class of every other chain.

    Your own chain is a dataclass that names its `parameters` and overrides `initial`, `transition_matrix` and
    `maximise`. The other methods have defaults that suit any first-order chain. Methods return changed copies, which
    `dataclasses.replace` makes. `statewise.testing.check_chain` tests a chain against this contract.

    Parameters
    ----------
    start : array of shape (states,), optional
        The probability of each state at the first row.
    transitions : array of shape (states, states), optional
        The probability of each next state (columns) from each state (rows). If it is not among `parameters`, it is a
        summary that `checked` keeps equal to `transition_matrix()`.
    can_start, can_move : boolean arrays of the same two shapes, optional
        False where a zero is structural. `HMM` sets them from its `topology` and from the zeros that were given.
    stationary : bool, default False
        Whether `start` is tied to the stationary distribution.
    start_inputs : optional
        The columns that the start depends on, and its `slopes` (states, terms). `HMM` sets it from its `start_inputs`.

    Examples
    --------
    >>> chain = sw.Chain(start=[1, 0], transitions=[[0.75, 0.25], [0.5, 0.5]])
    >>> sw.HMM(emission=sw.Poisson(rates=[[1], [9]]), chain=chain).chain_.mean_stays()
    array([4., 2.])
    """

    start: Values = None
    transitions: Values = None
    can_start: Values = field(default=None, repr=False)
    can_move: Values = field(default=None, repr=False)
    stationary: bool = False
    start_inputs: StartInputs | None = field(default=None, repr=False)

    parameters: ClassVar[tuple[str, ...]] = ("start", "transitions")  # what a fit learns, and `frozen` may name
    takes_times: ClassVar[bool] = False  # whether the time between rows counts, so that no gap may be filled or split

    def initial(self, data: Sequences | None) -> Self:
        """Give a starting value to each of this chain's own parameters that has none.

        Parameters
        ----------
        data : Sequences or None
            The training data, or None for a model that is used without a fit.

        Returns
        -------
        Chain
            A complete copy. `start`, `transitions` and the two masks are already filled in, so `len(self.start)` is
            the number of states.
        """
        return self

    def transition_matrix(self) -> np.ndarray:
        """Compute the transition probabilities from the chain's parameters.

        Returns
        -------
        ndarray of shape (states, states)
            Each row sums to 1. The zeros that it has after `initial` are taken to be structural.
        """
        return self.transitions

    def maximise(self, counts: Statistics, rules: Rules) -> Self:
        """Take the M-step of Baum-Welch. This one updates `start`, and `transitions` if that is a parameter.

        Parameters
        ----------
        counts : dict of ndarray
            Expected counts from forward-backward: "start" has the shape of the graph's start, and "moves" that of its
            weights, which is (states, states) unless `graph` is overridden.
        rules : Rules
            The fit's prior and bounds, and the names of the `frozen` parameters, which must keep their values.

        Returns
        -------
        Chain
            A copy under which the counts are no less likely, the prior included.
        """
        return self._with_best_start(counts, rules, self._best_transitions(counts, rules))

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        """Describe the chain to the engine. Override it for a chain that has more hidden states than named ones.

        Parameters
        ----------
        inputs : ndarray of shape (rows, inputs), optional
            What `split` returned. Without it, the graph is that of a typical row.

        Returns
        -------
        Graph
            The hidden states and the weighted transitions between them.
        """
        graph = Graph(self.start, self.transition_matrix())
        return graph if inputs is None else self._on_rows(graph, inputs)

    def checked(self) -> Self:
        """Validate the parameters. `HMM` calls this after a fit and after any edit.

        Returns
        -------
        Chain
            A copy whose parameters are valid arrays; an `InputError` if they are not.
        """
        if not isinstance(self.stationary, bool | np.bool_):
            raise InputError("the chain's stationary must be True or False")
        shapes = Shapes(states=len(self.can_start))
        start = shapes.check("start", self.start, "states")
        matrix = self.transitions if "transitions" in self.parameters else self.transition_matrix()
        transitions = shapes.check("transitions", matrix, "states", "states")
        require_distributions("start", start)
        require_distributions("transitions", transitions)
        can_start = checked_mask("starts", self.can_start, start.shape)
        can_move = checked_mask("transitions", self.can_move, transitions.shape)
        chain = replace(self, start=start, transitions=transitions, can_start=can_start, can_move=can_move)
        if (opening := self.start_inputs) is not None:
            chain.start_inputs = replace(opening, **opening._checked_fields(len(start)))
        return chain

    def adapted(self, data: Sequences) -> Self:
        """Take on the settings that follow from the training data, such as the scale of the inputs.

        Parameters
        ----------
        data : Sequences
            The training data.

        Returns
        -------
        Chain
            A copy with the same transition probabilities. By default, this chain.
        """
        opening = self.start_inputs
        return self if opening is None else replace(self, start_inputs=opening._adapted_to(data, keeps_centre=True))

    def seeded(self, path: np.ndarray, offsets: np.ndarray, rules: Rules) -> Self:
        """Fit the chain to a guess at the states, as a starting point for EM.

        Parameters
        ----------
        path : int array of shape (rows,)
            The emission's state at each row, or -1 where it is unknown.
        offsets : int array of shape (sequences + 1,)
            The first row of each sequence, then the number of rows.
        rules : Rules
            As for `maximise`.

        Returns
        -------
        Chain
            A copy in which every allowed transition is still possible.
        """
        counts = {name: count + 1 / len(self.owners) for name, count in self.count_path(path, offsets).items()}
        is_matrix = self.graph().is_matrix and not self.takes_inputs
        return self.maximise(counts, rules) if is_matrix else Chain.maximise(self, counts, rules)

    def log_prior(self, rules: Rules) -> float:
        """Compute the log prior that `maximise` uses, up to a constant.

        Parameters
        ----------
        rules : Rules
            As for `maximise`.

        Returns
        -------
        float
            The Dirichlet priors of `start` and `transitions`. A subclass adds the priors of its own parameters.
        """
        if "transitions" not in self.parameters:
            return self._start_prior(rules)
        return dirichlet_log_density(self.prior_transition_counts(rules), self.transitions) + self._start_prior(rules)

    def parameter_counts(self) -> dict[str, int]:
        """Count the free values, for AIC and BIC.

        Returns
        -------
        dict of int
            For each name in `parameters`. By default, every value of a subclass's own parameter is free.
        """
        free = {
            "start": 0 if self.stationary else int(self.can_start.sum()) - 1,
            "transitions": int(self.can_move.sum()) - len(self.can_move),
        }
        if self.start_inputs is not None:
            free["start_inputs"] = free["start"] * len(self.start_inputs.centre)
        return {name: free.get(name, np.size(getattr(self, name, ()))) for name in self.learned}

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """Describe the parameters, for standard errors and quasi-Newton steps.

        Parameters
        ----------
        rules : Rules
            As for `maximise`.

        Returns
        -------
        dict of Parameter
            By the names in `parameters`, without a stationary start. By default a subclass's own are any real numbers.
        """
        declared = {
            "start": Parameter(self.start, "simplex", ("state",), free=self.can_start),
            "transitions": Parameter(self.transitions, "simplex", ("state", "to"), free=self.can_move),
        }
        for name in set(self.parameters) - set(declared):
            if isinstance(value := getattr(self, name, None), float | int | list | np.ndarray):
                declared[name] = Parameter(np.asarray(value, dtype=float), "real", ("entry",) * np.ndim(value))
        if self.start_inputs is not None:
            declared["start_inputs"] = self.start_inputs.declared(self.can_start)
        names = [name for name in self.learned if name in declared and not (name == "start" and self.stationary)]
        return {name: declared[name] for name in names}

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """Compute the gradient of the log-likelihood from an E-step at these parameters, by Fisher's identity.

        Parameters
        ----------
        counts, rules
            As for `maximise`. The prior is left out.

        Returns
        -------
        dict of ndarray
            In the shapes that `declare` gives. A parameter that is left out is differentiated numerically.
        """
        if self._overrides("graph"):
            return {}
        return self._start_gradient(counts) if self._overrides("transition_matrix") else self._matrix_gradient(counts)

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        """Set some of the parameters, without checking them.

        Parameters
        ----------
        values : dict of ndarray
            In the form that `declare` gives.

        Returns
        -------
        Chain
            A copy, in which what is derived from those values is up to date.
        """
        changes: dict[str, Any] = {name: value if np.ndim(value) else float(value) for name, value in values.items()}
        if self.start_inputs is not None and "start_inputs" in values:
            changes["start_inputs"] = replace(self.start_inputs, slopes=values["start_inputs"])
        chain = replace(self, **changes)
        if "transitions" not in self.parameters:
            chain.transitions = chain.transition_matrix()
        if self.stationary and (shares := stationary_distribution(chain.transitions)) is not None:
            chain.start = shares
        return chain

    def take_states(self, order: np.ndarray) -> Self:
        """Reorder the states. A fit sorts the states only of a chain that overrides this for its own parameters.

        Parameters
        ----------
        order : int array of shape (states,)
            The old number of each new state.

        Returns
        -------
        Chain
            The reordered copy.
        """
        square = np.ix_(order, order)
        masks = {"can_start": self.can_start[order], "can_move": self.can_move[square]}
        own = self.start_inputs and replace(self.start_inputs, slopes=self.start_inputs.slopes[order])
        return replace(self, start=self.start[order], transitions=self.transitions[square], start_inputs=own, **masks)

    def split(self, data: Sequences) -> tuple[Sequences, np.ndarray | None]:
        """Take from the data what the transitions depend on, for a chain whose `n_inputs` is not 0.

        Parameters
        ----------
        data : Sequences
            All the columns, and the rows' times if it has them.

        Returns
        -------
        emitted : Sequences
            The columns that the emission sees.
        inputs : ndarray of shape (rows, inputs) or None
            What `graph` takes. A row's inputs set the transition out of that row, unless the chain `looks_ahead`.
        """
        if self.start_inputs is None and self._covariates is None:
            return data, None
        return separated(data, [each._read(data) for each in self._readers], self.looks_ahead)

    def design_for(self, inputs: Data | None, rows: int) -> np.ndarray | None:
        """Read the `inputs` that a user gave to `sample` or `forecast`.

        Parameters
        ----------
        inputs : array, frame or None
            The user's argument.
        rows : int
            How many rows it must have.

        Returns
        -------
        ndarray of shape (rows, inputs) or None
            What `graph` takes.
        """
        terms = given_terms(self._readers, inputs, rows)
        return stacked(terms, np.array([0, rows]), self.looks_ahead) if terms else None

    def standardised(self, moments: np.ndarray, keeps_centre: bool) -> Self:
        """Adapt the chain to the scale of its inputs, which may have been measured in pieces.

        Parameters
        ----------
        moments : ndarray of shape (pieces, 5, inputs)
            The count, mean, variance, minimum and maximum of each input in each piece.
        keeps_centre : bool
            Whether the user gave parameters, whose meaning must then stay the same.

        Returns
        -------
        Chain
            A copy, or this one if it has no inputs.
        """
        own = self.start_inputs
        return self if own is None else replace(self, start_inputs=own._scaled(self._start_terms(moments), True))

    def sample(self, steps: int, rng: np.random.Generator, inputs: Data | None = None) -> np.ndarray:
        """Simulate the chain.

        Parameters
        ----------
        steps : int
            The length of the path.
        rng : numpy.random.Generator
            The source of randomness.
        inputs : array or frame, optional
            As for `design_for`.

        Returns
        -------
        int array of shape (steps,)
            The emission's state at each row.
        """
        return simulate(self.graph, self.design_for(inputs, steps), steps, rng)

    def for_forecast(self) -> Self:
        """Make the chain that carries on past the data, to rows that the user chooses.

        Returns
        -------
        Chain
            A copy that needs no inputs for the start.
        """
        return replace(self, start_inputs=None)

    def without_start_inputs(self, inputs: np.ndarray) -> np.ndarray:
        """Narrow this chain's inputs to those of the chain that `for_forecast` makes.

        Parameters
        ----------
        inputs : ndarray of shape (rows, inputs)
            As for `graph`.

        Returns
        -------
        ndarray of shape (rows, fewer inputs)
            A copy.
        """
        return np.delete(inputs, self._start_terms(np.arange(inputs.shape[1])), axis=1)

    def probabilities_at(
        self, times: np.ndarray, inputs: np.ndarray, filtered: np.ndarray, smoothed: np.ndarray
    ) -> np.ndarray:
        """Compute the state probabilities between and after the rows of one sequence, for a chain that `takes_times`.

        Parameters
        ----------
        times : ndarray of shape (times,)
            None is before the first row.
        inputs : ndarray of shape (rows, inputs)
            As for `graph`.
        filtered, smoothed : ndarray of shape (rows, states)
            Each row's probabilities given the rows so far, and given all.

        Returns
        -------
        ndarray of shape (times, states)
            Given all the rows.
        """
        raise InputError("this chain has no states between its rows: use chain=sw.Continuous(), or forecast")

    def mean_stays(self) -> np.ndarray:
        """Compute the mean dwell time of each state.

        Returns
        -------
        ndarray of shape (states,)
            In rows; infinite for an absorbing state.
        """
        with np.errstate(divide="ignore"):
            return np.asarray(1 / np.maximum(1 - np.diagonal(self.transition_matrix()), 0))

    def dwell_survival(self, rows: np.ndarray) -> np.ndarray | None:
        """Compute the probability that a dwell time is at least so many rows.

        Parameters
        ----------
        rows : int array of shape (lengths,)
            Each at least 1.

        Returns
        -------
        ndarray of shape (states, lengths) or None
            None if the chain cannot say.
        """
        return np.diag(self.transition_matrix())[:, None] ** (rows - 1) if self.has_geometric_dwell else None

    def duration_table(self) -> np.ndarray | None:
        """List the dwell-time distributions of a chain that models them explicitly.

        Returns
        -------
        ndarray of shape (states, longest) or None
            The probability of a dwell time of 1, 2, ... rows; zeros for an absorbing state. None for other chains.
        """
        return None

    def occupancy(self) -> np.ndarray | None:
        """Compute the share of the rows that each state has in the long run.

        Returns
        -------
        ndarray of shape (states,) or None
            None if there is more than one stationary distribution.
        """
        if self.has_geometric_dwell:
            return stationary_distribution(self.transition_matrix())
        exits = self.transitions * (1 - np.eye(len(self.transitions)))
        exits = normalised(exits, exits) / self.mean_stays()[:, None]  # of a plain chain with the same mean dwell times
        return stationary_distribution(exits + np.diag(1 - exits.sum(axis=1)))

    def with_transitions(self, transitions: ArrayLike) -> Self:
        """Replace the transition matrix, as assigning to `HMM.transitions_` does.

        Parameters
        ----------
        transitions : array of shape (states, states)
            Every transition that has a probability becomes allowed.

        Returns
        -------
        Chain
            A checked copy.
        """
        if self.transitions_are_derived:
            raise InputError("this chain's transitions_ is only a summary of its other parameters: make a new model")
        chain = replace(self, transitions=transitions).checked()
        if chain.stationary and (shares := stationary_distribution(chain.transitions)) is not None:
            chain = replace(chain, start=shares)
        return replace(chain, can_move=chain.can_move | (chain.transitions > 0))

    def count_path(self, path: np.ndarray, offsets: np.ndarray) -> Statistics:
        """Count the starts and transitions in a path.

        Parameters
        ----------
        path, offsets : int arrays
            As for `seeded`.

        Returns
        -------
        dict of ndarray
            "start" and "moves", by the emission's states.
        """
        states = len(self.owners)
        pairs = (path[:-1] + 1) * (states + 1) + (path[1:] + 1)
        pairs[offsets[1:-1] - 1] = 0
        moves = np.bincount(pairs, minlength=(states + 1) ** 2).reshape(states + 1, -1)[1:, 1:]
        starts = np.bincount(path[offsets[:-1]] + 1, minlength=states + 1)[1:]
        return {"start": starts.astype(float), "moves": moves.astype(float)}

    def prior_start_counts(self, rules: Rules) -> np.ndarray:
        """Compute the pseudo-counts of the prior on `start`.

        Parameters
        ----------
        rules : Rules
            As for `maximise`.

        Returns
        -------
        ndarray of shape (states,)
            By default one start, spread over the allowed states.
        """
        allowed = self.can_start
        return rules.once(
            ("starts", allowed.tobytes()), lambda: rules.prior.counts("start", allowed / allowed.sum()) * allowed
        )

    def prior_transition_counts(self, rules: Rules) -> np.ndarray:
        """Compute the pseudo-counts of the prior on `transitions`.

        Parameters
        ----------
        rules : Rules
            As for `maximise`.

        Returns
        -------
        ndarray of shape (states, states)
            By default one transition out of each state, spread over those allowed.
        """
        return rules.once(("moves", self.can_move.tobytes()), lambda: transition_pseudo_counts(self.can_move, rules))

    @property
    def given(self) -> frozenset[str]:
        """The names of the parameters that have a value."""
        return frozenset(name for name in self.learned if getattr(self, name, True) is not None)

    @property
    def learned(self) -> tuple[str, ...]:
        """The names in `parameters`, and "start_inputs" if the start has any."""
        return self.parameters + ("start_inputs",) * (self.start_inputs is not None)

    @property
    def n_states(self) -> int | None:
        """The number of named states, if `start` or `transitions` shows it."""
        return next((len(value) for value in (self.start, self.transitions) if np.ndim(value)), None)

    @property
    def n_inputs(self) -> int:
        """How many numbers of each row the chain depends on."""
        return sum(len(each.centre) for each in self._readers) + self.looks_ahead

    @property
    def looks_ahead(self) -> bool:
        """Whether a transition depends on the row that it leads into.

        The last of the inputs is then 1 at a sequence's last row, out of which the graph leaves each state as it is.
        """
        return False

    @property
    def time_column(self) -> str | None:
        """The name under which live rows carry their time, if the chain takes times."""
        return None

    @property
    def crawls(self) -> bool:
        """Whether EM converges so slowly that a fit should end with quasi-Newton steps."""
        return self.start_inputs is not None

    @property
    def takes_inputs(self) -> bool:
        """Whether the transitions differ from row to row, or the start from sequence to sequence."""
        return self.n_inputs > 0

    @property
    def owners(self) -> np.ndarray:
        """The named state of each of the emission's states, ascending. They differ only with sub-states."""
        return np.arange(len(self.can_start))

    @property
    def is_plain(self) -> bool:
        """Whether this is the ordinary chain, with a free transition matrix and nothing else."""
        return self._has_free_matrix and self.start_inputs is None

    @property
    def is_symmetric(self) -> bool:
        """Whether the structure treats all states alike, so that `take_states` may put them in any order."""
        loops = np.eye(len(self.can_start), dtype=bool)
        is_even = self.can_start.all() and self.can_move[~loops].all() and len(set(self.can_move[loops])) == 1
        return bool(is_even) and (self._has_free_matrix or self._overrides("take_states"))

    @property
    def can_jump(self) -> np.ndarray:
        """(states, states): the moves that pass through no other state. In discrete time, all of `can_move`."""
        return np.asarray(self.can_move)

    @property
    def has_geometric_dwell(self) -> bool:
        """Whether the dwell times are taken from the diagonal of `transitions`."""
        return not self._overrides("mean_stays")

    @property
    def transitions_are_derived(self) -> bool:
        """Whether `transitions` only summarises other parameters, so that editing it would change nothing."""
        return "transitions" not in self.parameters

    def _overrides(self, *methods: str) -> bool:
        return any(getattr(type(self), name) is not getattr(Chain, name) for name in methods)

    @property
    def _has_free_matrix(self) -> bool:
        return self.parameters == Chain.parameters and not self._overrides("graph", "transition_matrix", "maximise")

    @property
    def _covariates(self) -> Covariates | None:
        """Those of the transitions."""
        return None

    @property
    def _readers(self) -> list[Covariates]:
        return [each for each in (self._covariates, self.start_inputs) if each is not None]

    def _start_terms(self, inputs: np.ndarray) -> np.ndarray:
        """The start's part of the last axis of what `split` returns."""
        begin = 0 if self._covariates is None else len(self._covariates.centre)
        return inputs[..., begin : sum(len(each.centre) for each in self._readers)]

    def _on_rows(self, graph: Graph, inputs: np.ndarray | None) -> Graph:
        """The graph with what any chain's inputs add: each sequence's own start, and the wait after its last row."""
        if inputs is not None and (own := self.start_inputs) is not None:
            owners, terms = self.owners[graph.shown], self._start_terms(inputs)
            opening = Opening(
                lambda rows: own.log_probabilities(self.start, terms[rows]),
                lambda rows, found: own.statistics(self.start, terms[rows], found),
                owners,
                count_gradient(graph.start, self.start[owners]),
            )
            graph = replace(graph, opening=opening)
        return waiting(graph, inputs[:, -1] > 0) if inputs is not None and self.looks_ahead else graph

    def _start_gradient(self, counts: Statistics) -> dict[str, np.ndarray]:
        if (own := self.start_inputs) is None:
            return {} if self.stationary else {"start": count_gradient(counts["start"], self.start)}
        odds = softmax.gradient_at(own._log_odds(self.start)[None], softmax.of_start(counts))[0]
        return {"start": count_gradient(odds[:, 0], self.start), "start_inputs": odds[:, 1:] * own.scale}

    def _matrix_gradient(self, counts: Statistics) -> dict[str, np.ndarray]:
        transitions = count_gradient(counts["moves"], self.transitions)
        if self.stationary:
            transitions += stationary_gradient(self.transitions, self.start, counts["start"])
        return {**self._start_gradient(counts), "transitions": transitions}

    def _start_prior(self, rules: Rules) -> float:
        if self.stationary:
            return 0.0
        slopes = 0.0 if self.start_inputs is None else self.start_inputs._slope_prior(rules)
        return dirichlet_log_density(self.prior_start_counts(rules), self.start) + slopes

    def _best_transitions(self, counts: Statistics, rules: Rules) -> np.ndarray:
        if "transitions" not in self.parameters:
            refuse_transition_bounds(rules, name := type(self).__name__)
            priors = rules.stays, rules.prior.sticky, rules.prior.transitions
            if any(each is not None for each in priors) and not self._overrides("log_prior"):
                raise InputError(
                    f"{name} has no log_prior of its own, so it cannot use stays or a prior on transitions"
                )
        if "transitions" in rules.frozen or "transitions" not in self.parameters:
            return self.transitions
        moves = counts["moves"] * self.can_move + self.prior_transition_counts(rules)
        limits = transition_range(self.can_move, rules)
        if not self.stationary:
            return best_within(moves, self.transitions, limits)
        if rules.prior.start is not None:
            raise InputError("a prior on start cannot be combined with start='stationary'")
        starts = counts["start"] * self.can_start
        return best_stationary_transitions(
            self.transitions, moves, starts, lambda each: best_within(each, self.transitions, limits)
        )

    def _with_best_start(self, counts: Statistics, rules: Rules, transitions: np.ndarray) -> Self:
        """A copy with these transitions, and the best start to go with them."""
        start, own = self.start, self.start_inputs
        if self.stationary:
            start = start if (shares := stationary_distribution(transitions)) is None else shares
        elif own is not None and "start pull" in counts:  # a guessed path has plain counts
            start, own = self._best_opening(own, counts, rules)
        elif "start" not in rules.frozen:
            start = normalised(counts["start"] * self.can_start + self.prior_start_counts(rules), start)
        return replace(self, start=start, transitions=transitions, start_inputs=own)

    def _best_opening(self, own: StartInputs, counts: Statistics, rules: Rules) -> tuple[np.ndarray, StartInputs]:
        return own.maximise(self.start, counts, self.prior_start_counts(rules), rules)

    def _check_restored(self) -> None:
        if self.can_start is not None:  # otherwise it is a model's argument, which is checked when it is used
            self.checked()


def checked_mask(what: str, mask: ArrayLike, shape: tuple[int, ...]) -> np.ndarray:
    """The allowed `what` as a boolean array of this shape."""
    if np.shape(mask) != shape:
        raise InputError(f"the allowed {what} have the shape {np.shape(mask)}, not {shape}")
    return np.asarray(mask, dtype=bool)
