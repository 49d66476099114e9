"""Model parameters, and a batch of sequences prepared for the E-step."""

import copy
from typing import Any, NamedTuple

import numpy as np

from statewise.chain import Chain
from statewise.data import Sequences
from statewise.emissions import Emission
from statewise.engine import EmissionLikelihood, Expectation, Graph, Inference, Labels, Statistics
from statewise.engine.relisting import remembering
from statewise.engine.rowwise import leading_rows
from statewise.errors import InputError
from statewise.learn.constraints import constrained_m_step, count_constraints, has_constraints
from statewise.priors import Rules

_CHAIN, _EMISSION = "chain.", "emission."  # prefixes in `flattened`


class ImpossibleError(InputError):
    """The model gives a sequence, with its labels, a probability of zero."""


def cannot_produce(place: str, is_labelled: bool = False) -> str:
    """The message of an `ImpossibleError`. `place` is the first row that no path can reach."""
    what = "the data and its label" if is_labelled else "the data"
    return f"the model cannot produce {what} at {place}: no state that can be reached there fits"


class Parameters(NamedTuple):
    """A model's chain and emission, whether fitted or given."""

    chain: Chain
    emission: Emission

    def graph(self, inputs: np.ndarray | None = None) -> Graph:
        """The chain's graph, whose states also remember those that the emission's density depends on."""
        return remembering(self.chain.graph(inputs), self.emission.state_history, len(self.chain.owners))

    def log_prior(self, rules: Rules) -> float:
        """The log prior, up to a constant."""
        return self.chain.log_prior(rules) + self.emission.log_prior(rules)

    def updated(self, expected: Expectation, rules: Rules) -> "Parameters":
        """One M-step."""
        if has_constraints(rules):
            return Parameters(*constrained_m_step(*self, expected, rules))
        return Parameters(
            self.chain.maximise(expected.counts, rules), self.emission.updated(expected.statistics, rules)
        )

    def count(self, frozen: frozenset[str] = frozenset()) -> int:
        """The number of free parameters."""
        counts = {**self.chain.parameter_counts(), **self.emission.parameter_counts()}
        return sum(count for name, count in counts.items() if name not in frozen)

    def count_free(self, rules: Rules) -> int:
        """`count`, less the values that are shared or frozen one by one."""
        return self.count(rules.frozen) - sum(count_constraints(part, rules) for part in self)

    def take_states(self, order: np.ndarray) -> "Parameters":
        """A copy with the named states in this order."""
        owned = np.concatenate([np.flatnonzero(self.chain.owners == state) for state in order])
        return Parameters(self.chain.take_states(order), self.emission.take_states(owned))


class Batch:
    """Sequences in memory, encoded once for use with any parameters that have the same settings as `like`.

    `labels` refer to the named states, and the keywords are those of `Inference`. `shown` has the columns that the emission
    sees, and `inputs` what the chain takes from the others. Use a batch from one thread at a time.
    """

    def __init__(
        self, data: Sequences, like: Parameters, labels: Labels | None = None, n_jobs: int | None = None, **options: Any
    ) -> None:
        self.data, self.labels, self.n_jobs, self.rows = data, labels, n_jobs, data.n_rows
        self.shown, self.inputs = like.chain.split(data)
        self.encoded = like.emission.encode(self.shown)
        owned = None if labels is None else Labels(labels.codes, labels.allowed[:, like.chain.owners])
        self.inference, self._options = Inference(data.offsets, owned, n_jobs, **options), options

    def fork(self) -> "Batch":
        """The same rows, for another thread."""
        forked = copy.copy(self)
        forked.inference = Inference(self.data.offsets, self.inference.labels, self.n_jobs, **self._options)
        return forked

    def bind(self, parameters: Parameters, rules: Rules | None = None) -> tuple[Graph, EmissionLikelihood]:
        """The graph and the likelihood, which are what each method of `inference` takes."""
        return parameters.graph(self.inputs), parameters.emission.bind(self.encoded, rules)

    def score(self, parameters: Parameters) -> float:
        """The log-likelihood of all the sequences, joint with their labels."""
        return float(self.inference.score(*self.bind(parameters)).sum())

    def e_step(self, parameters: Parameters, rules: Rules) -> Expectation:
        """One E-step."""
        expected = self.inference.e_step(*self.bind(parameters, rules))
        self.require_possible(parameters, expected.scores)
        return expected

    def filtered(self, parameters: Parameters) -> np.ndarray:
        """Each row's probability of each named state, given the rows so far."""
        scores, _, probabilities = self.inference.filter(*self.bind(parameters))
        self.require_possible(parameters, scores)
        return by_named_state(probabilities, parameters.chain)

    def smoothed(self, parameters: Parameters) -> np.ndarray:
        """Each row's probability of each named state, given its whole sequence."""
        scores, probabilities = self.inference.smooth(*self.bind(parameters))
        self.require_possible(parameters, scores)
        return by_named_state(probabilities, parameters.chain)

    def path(self, parameters: Parameters, uniforms: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Scores, and each row's named state on the Viterbi path, or on a path drawn with a uniform number per row."""
        graph, likelihood = self.bind(parameters)
        names = parameters.chain.owners[graph.emitters]
        if uniforms is None:
            scores, path = self.inference.viterbi(graph, likelihood, names)
        else:
            scores, path = self.inference.sample_path(graph, likelihood, uniforms, names)
        self.require_possible(parameters, scores)
        return scores, path

    def emission_path(self, parameters: Parameters) -> np.ndarray:
        """Each row's state of the emission on the Viterbi path. Unlike `path`, it tells sub-states apart."""
        graph, likelihood = self.bind(parameters)
        scores, path = self.inference.viterbi(graph, likelihood, graph.emitters)
        self.require_possible(parameters, scores)
        return path

    def count_informative_rows(self, skip: int) -> int:
        """The rows that have a value and come after the first `skip` of their sequence."""
        informative = ~np.isnan(self.shown.values).all(axis=1)
        informative[leading_rows(self.data.offsets, skip)] = False
        return int(informative.sum())

    def require_possible(self, parameters: Parameters, scores: np.ndarray) -> None:
        """Refuse a sequence of probability zero, naming the first row that no path can reach."""
        if scores.min() == -np.inf:
            row_scores = self.inference.filter(*self.bind(parameters), probabilities=False)[1]
            begin = self.data.offsets[scores.argmin()]
            place = self.data.locate(int(begin + row_scores[begin:].argmin()))
            raise ImpossibleError(cannot_produce(place, self.labels is not None))


def by_named_state(probabilities: np.ndarray, chain: Chain) -> np.ndarray:
    """Probabilities of the emission's states, along the last axis, summed over each named state's."""
    owners = chain.owners.repeat(probabilities.shape[-1] // len(chain.owners))  # with their histories, if any
    if owners[-1] + 1 == len(owners):
        return probabilities
    return np.asarray(np.minimum(probabilities @ np.eye(owners[-1] + 1)[owners], 1.0))


def flattened(expected: Expectation) -> Statistics:
    """An E-step's counts and statistics in one dictionary, as a model keeps them for online EM."""
    parts = (_CHAIN, expected.counts), (_EMISSION, expected.statistics)
    return {prefix + name: value for prefix, part in parts for name, value in part.items()}


def as_expectation(sums: Statistics) -> Expectation:
    """The inverse of `flattened`."""
    counts, statistics = (
        {name.removeprefix(prefix): value for name, value in sums.items() if name.startswith(prefix)}
        for prefix in (_CHAIN, _EMISSION)
    )
    return Expectation(np.zeros(0), counts, statistics)


def paired(last: np.ndarray, following: np.ndarray) -> np.ndarray:
    """For a chain that looks ahead: the inputs of sequences of two rows, each a last row and the one that carries it on."""
    pairs = np.stack(np.broadcast_arrays(last, following), axis=1)
    pairs[:, :, -1] = 0.0, 1.0
    return pairs.reshape(2 * len(last), -1)
