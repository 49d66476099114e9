"""A chain of separate blocks of states, in which inputs choose the block that a sequence starts and stays in."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from statewise.chain import softmax
from statewise.chain.inputs import StartInputs
from statewise.chain.markov import Chain
from statewise.engine import Statistics
from statewise.errors import InputError
from statewise.priors import Parameter, Rules


@dataclass(eq=False, kw_only=True)
class Membership(Chain, tag="Membership"):
    """The states of a cluster share their slopes in `start_inputs`, so inputs do not affect the start within it."""

    clusters: np.ndarray  # of each state, ascending from 0
    names: list[str] = field(default_factory=list)  # of the clusters

    @property
    def _members(self) -> np.ndarray:
        """(clusters, states): 1 where the state is in the cluster."""
        return np.asarray(np.eye(len(self.names))[self.clusters].T)

    def checked(self) -> Self:
        """The chain, validated."""
        if len(self.clusters) != len(self.can_start) or set(self.clusters) != set(range(len(self.names))):
            raise InputError("each state needs a cluster, and each cluster a state")
        return super().checked()

    def parameter_counts(self) -> dict[str, int]:
        """The free values: every cluster but the first has slopes."""
        counts, own = super().parameter_counts(), self.start_inputs
        return counts if own is None else counts | {"start_inputs": (len(self.names) - 1) * len(own.centre)}

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The parameters, with slopes by cluster, against the first."""
        declared = super().declare(rules)
        if (own := self.start_inputs) is not None:
            slopes = own.slopes[self._members.argmax(axis=1)] - own.slopes[0]
            labels, free = {"cluster": self.names, "input": own.terms}, np.arange(len(slopes))[:, None] > 0
            declared["start_inputs"] = Parameter(slopes, "real", ("cluster", "input"), labels, free)
        return declared

    def gradient(self, counts: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The gradient in the declared parameters."""
        found = super().gradient(counts, rules)
        return {name: self._members @ each if name == "start_inputs" else each for name, each in found.items()}

    def with_values(self, values: Mapping[str, np.ndarray]) -> Self:
        """A copy with some of the declared parameters changed."""
        by_state = {name: each[self.clusters] if name == "start_inputs" else each for name, each in values.items()}
        return super().with_values(by_state)

    def _best_opening(self, own: StartInputs, counts: Statistics, rules: Rules) -> tuple[np.ndarray, StartInputs]:
        """A Newton step for the clusters' softmax, and the usual shares within each cluster."""
        members, pseudo_counts = self._members, self.prior_start_counts(rules)
        shares, tied = members @ self.start, replace(own, slopes=own.slopes[members.argmax(axis=1)])
        gradient = members @ softmax.gradient_at(own._log_odds(self.start)[None], softmax.of_start(counts))[0]
        summing = np.kron(members, np.eye(gradient.shape[1]))
        curvature = summing @ counts["start curvature"] @ summing.T
        sums = {
            "start curvature": curvature,
            "start pull": gradient.ravel() + curvature @ tied._log_odds(shares).ravel(),
        }
        shares, tied = tied.maximise(shares, sums, members @ pseudo_counts, rules)
        starts = (counts["start"] + pseudo_counts + np.finfo(float).tiny) * self.can_start
        start = shares[self.clusters] * starts / (members @ starts)[self.clusters]
        return self.start if "start" in rules.frozen else start, replace(own, slopes=tied.slopes[self.clusters])
