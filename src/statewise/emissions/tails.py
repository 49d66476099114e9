"""Student-t densities and statistics, from the squared distances of linear-Gaussian states."""

from typing import Any

import numpy as np
from scipy import special

from statewise.emissions.linear.likelihood import JointLikelihood
from statewise.engine import EmissionLikelihood, Statistics, Workspace, add_statistics
from statewise.engine.compiler import kernel
from statewise.engine.kernels import gaussian
from statewise.engine.kernels.functions import log
from statewise.engine.kernels.lanes import WIDTH, filled_like, load, minimum, store, where

_NO_BLOCK, _NO_COUNTS = np.empty((0, 0, WIDTH)), np.empty((0, WIDTH))
_MOST_DEGREES = 1e9  # as good as Gaussian; the degrees multiply the rounding of a logarithm
_FURTHEST = 1e300  # stands for a squared distance that overflows, and so may be NaN


@kernel
def _bend(distances: np.ndarray, counts: np.ndarray, states: Any, gaps: np.ndarray, out: np.ndarray) -> None:
    """Turn minus half the squared `distances` into Student-t densities. Unless `gaps` is empty, leave what a fit needs.

    With holes, `counts` has each slot's observed targets, and `out` the Gaussian normalisers.
    `states` is (degrees, normalisers of whole rows, terms[state, observed targets]).
    A fit gets the expected scale u of the precision in `distances`, and that of u − log u − 1 in `gaps`.
    """
    degrees, normalisers, terms = states
    targets = terms.shape[1] - 1
    for t in range(len(out)):
        observed = load(counts, (t,)) if len(counts) else filled_like(load(out, (t, 0)), targets)
        for k in range(len(degrees)):
            base = minimum(load(distances, (t, k)) * (-2.0 / degrees[k]) + 1.0, _FURTHEST)
            constant, offset = filled_like(base, terms[k, targets, 0]), filled_like(base, terms[k, targets, 1])
            for count in range(targets if len(counts) else 0):
                constant = where(observed == count, terms[k, count, 0], constant)
                offset = where(observed == count, terms[k, count, 1], offset)
            constant += load(out, (t, k)) if len(counts) else filled_like(constant, normalisers[k])
            logarithm = log(base)
            store(out, (t, k), constant - (observed + degrees[k]) * 0.5 * logarithm)
            if len(gaps):
                scale = (observed + degrees[k]) / (base * degrees[k])
                store(distances, (t, k), scale)
                store(gaps, (t, k), scale + logarithm - offset)


class StudentLikelihood(EmissionLikelihood):
    """Statistics: the Gaussian "moments", with rows weighed by their scale; plain "rows"; and the sum of `_bend`'s "gaps"."""

    def __init__(self, normal: JointLikelihood, degrees: np.ndarray) -> None:
        self.normal, self.parts, self.states, self.skip = normal, [normal], normal.states, normal.skip
        self.width, self.cost = normal.width + 2 * self.states, normal.cost + 24 * self.states
        degrees = np.minimum(degrees, _MOST_DEGREES)
        half, counts = degrees[:, None] / 2, np.arange(normal.targets + 1) / 2
        constants = -counts * np.log(half)
        constants[:, 1:] += special.gammaln(counts[1:]) - special.betaln(half, counts[1:])  # log Γ(half + n) / Γ(half)
        offsets = special.digamma(half + counts) - np.log(half) + 1
        self._states = degrees, normal.joint.offsets, np.stack([constants, offsets], axis=2)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        distances = space.marks["scales"] = space.array("scales", *out.shape)
        gaps = space.marks["gaps"] = space.array("gaps", *out.shape) if fitting else _NO_BLOCK
        counts = self.normal.split_densities(rows, out, distances, space, fitting)
        _bend(distances, _NO_COUNTS if counts is None else counts, self._states, gaps, out)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.normal.drop_empty_rows(weights, space)
        gaps = np.einsum("tkl,tkl->k", weights, space.marks["gaps"])
        add_statistics(statistics, {"rows": np.einsum("tkl->k", weights), "gaps": gaps})
        gaussian.share_weights(weights, space.marks["scales"])
        self.normal.add_moments(space.marks["scales"], weights, space, statistics)

    def finish(self, statistics: Statistics) -> Statistics:
        return {**self.normal.finish(statistics), "rows": statistics["rows"], "gaps": statistics["gaps"]}
