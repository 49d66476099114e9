"""Student-t densities and statistics, from the squared distances of linear-Gaussian states."""

import copy
from typing import Any

import numpy as np
from scipy import special

from statewise.emissions.linear.evidence import JointEvidence
from statewise.engine import Evidence, Statistics, Workspace, add_statistics
from statewise.engine.compiler import kernel
from statewise.engine.kernels import gaussian
from statewise.engine.kernels.functions import log
from statewise.engine.kernels.lanes import WIDTH, filled_like, load, store, where

_NO_BLOCK = np.empty((0, 0, WIDTH))
_NO_FIT = _NO_BLOCK, _NO_BLOCK, np.empty((0, 0, 0))
_FAR = 1e6  # a squared distance that would cost its Gaussian density ten digits of the normaliser


@kernel
def _bend(distances: np.ndarray, doubt: np.ndarray, states: Any, gaps: np.ndarray, out: np.ndarray) -> None:
    """Turn Gaussian densities into Student-t ones. Unless `gaps` is empty, leave what a fit needs.

    Without `doubt`, `distances` holds minus half the squared distances. With it, it holds the squares, and `out` the
    Gaussian normalisers. `states` is (degrees, normalisers of whole rows, terms[state, observed targets]).
    A fit gets the expected scale u of the precision in `distances`, and that of u − log u − 1 in `gaps`.
    """
    degrees, normalisers, terms = states
    targets = terms.shape[1] - 1
    for t in range(len(out)):
        observed = filled_like(load(out, (t, 0)), targets)
        for d in range(targets if len(doubt) else 0):
            observed -= where(load(doubt, (t, doubt.shape[1] - 1 - d)) > 0.0, 1.0, 0.0)
        for k in range(len(degrees)):
            squares = load(distances, (t, k))
            constant, offset = filled_like(squares, terms[k, targets, 0]), filled_like(squares, terms[k, targets, 1])
            if len(doubt):
                for count in range(targets):
                    constant = where(observed == count, terms[k, count, 0], constant)
                    offset = where(observed == count, terms[k, count, 1], offset)
                constant += load(out, (t, k))
            else:
                squares, constant = squares * -2.0, constant + normalisers[k]
            logarithm = log(squares * (1.0 / degrees[k]) + 1.0)
            store(out, (t, k), constant - (observed + degrees[k]) * 0.5 * logarithm)
            if len(gaps):
                scale = (observed + degrees[k]) / (squares + degrees[k])
                store(distances, (t, k), scale)
                store(gaps, (t, k), scale + logarithm - offset)


class StudentEvidence(Evidence):
    """Statistics: the Gaussian "moments", with rows weighed by their scale; plain "rows"; and the sum of `_bend`'s "gaps"."""

    def __init__(self, normal: JointEvidence, degrees: np.ndarray) -> None:
        self.normal, self.states, self.skip = normal, normal.states, normal.skip
        self.width, self.cost = normal.width + 2 * self.states, normal.cost + 24 * self.states
        half, counts = degrees[:, None] / 2, np.arange(normal.targets + 1) / 2
        constants = special.gammaln(half + counts) - special.gammaln(half) - counts * np.log(half)
        offsets = special.digamma(half + counts) - np.log(half) + 1
        self._states = degrees, normal.offsets, np.stack([constants, offsets], axis=2)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        normal = self.normal
        normal.load(rows, space)
        design, doubt = space.marks["design"], space.marks["doubt"]
        distances = space.marks["scales"] = space.array("scales", *out.shape)
        gaps = space.marks["gaps"] = space.array("gaps", *out.shape) if fitting else _NO_BLOCK
        if doubt is None:
            zeros = np.zeros(self.states)
            gaussian.densities(design, normal.whiten, normal.bias, zeros, normal.model.is_diagonal, distances)
        else:
            self._normalisers(out, distances, space)
        _bend(distances, _NO_BLOCK if doubt is None else doubt, self._states, gaps, out)

    def _normalisers(self, out: np.ndarray, distances: np.ndarray, space: Workspace) -> None:
        """For a block with holes: the squared distances, and the Gaussian densities at a distance of zero."""
        self.normal.integrate(space, (out, distances), _NO_FIT)
        if distances.max() < _FAR:
            out += 0.5 * distances
            return
        centred, aside = copy.copy(self.normal), space.part("centred")
        centred.bias = np.zeros_like(centred.bias)
        aside.marks.update(doubt=space.marks["doubt"], design=aside.full("design", 0.0, *space.marks["doubt"].shape))
        centred.integrate(aside, (out, _NO_BLOCK), _NO_FIT)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.normal.drop_empty_rows(weights, space)
        gaps = np.einsum("tkl,tkl->k", weights, space.marks["gaps"])
        add_statistics(statistics, {"rows": np.einsum("tkl->k", weights), "gaps": gaps})
        gaussian.share_weights(weights, space.marks["scales"])
        self.normal.add_moments(space.marks["scales"], weights, space, statistics)

    def finish(self, statistics: Statistics) -> Statistics:
        return {**self.normal.finish(statistics), "rows": statistics["rows"], "gaps": statistics["gaps"]}
