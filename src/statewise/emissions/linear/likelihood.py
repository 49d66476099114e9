"""Linear-Gaussian states bound to data. Statistics are moments about a centre, so offsets cost no digits."""

import functools
import math
import threading

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.impute import impute_lags
from statewise.emissions.linear.missing import NO_IMPUTATION, MissingSlots
from statewise.emissions.linear.model import Linear
from statewise.engine import EmissionLikelihood, Statistics, Workspace
from statewise.engine.kernels import gaussian, transpose
from statewise.engine.kernels.conditioning import Imputation, States
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.likelihood import weigh
from statewise.engine.workspace import flat
from statewise.priors import Rules

_LOG_TAU = math.log(math.tau)
_UNCENTRED = "uncentred"


@functools.cache
def _pairs(size: int, independent: bool) -> np.ndarray:
    """The products of design columns whose sums are wanted; -1 is a column of ones."""
    columns = np.arange(size)
    if independent:
        return np.column_stack([np.r_[columns, columns, -1], np.r_[np.full(size, -1), columns, -1]])
    return np.column_stack([np.r_[columns, -1][index] for index in np.triu_indices(size + 1)])


class _DesignLikelihood(EmissionLikelihood):
    """Gathers each row's design, less the centre."""

    is_uncentred = False
    is_for_fit = False  # so it need not be causal

    def __init__(self, model: Linear, data: Sequences, centre: np.ndarray) -> None:
        self.model, self.data, self.skip = model, data, model.lags
        self.states, self.targets, self.predictors = model.slopes.shape
        self.size = self.width = self.predictors + self.targets
        values, stride = data.cells, data.n_columns
        if (short := self.skip + 1 - len(values)) > 0:  # idle slots read one whole design
            values = np.pad(values, [(0, short), (0, 0)])
        self.table = transpose.Table(
            flat(values), stride, -self.skip * stride, np.concatenate([centre] * (self.skip + 1))
        )

    def _marked(self, statistics: Statistics) -> Statistics:
        return statistics | {_UNCENTRED: np.zeros(1)} if self.is_uncentred else statistics

    def _fresh_design(self, steps: int, space: Workspace) -> np.ndarray:
        design = space.marks["design"] = space.array("design", steps, self.size, WIDTH)
        return design


class IndependentLikelihood(_DesignLikelihood):
    """Diagonal noise and no predictors. Statistics: "cells" (states, columns, 3), each cell's count, sum and squares."""

    def __init__(self, model: Linear, data: Sequences, centre: np.ndarray) -> None:
        super().__init__(model, data, centre)
        self.cost = 2 * self.states * self.size
        self._cells = np.empty((self.states, self.size, 3))
        self._cells[:, :, 0] = scales = model.covariances**-0.5
        self._cells[:, :, 1] = (centre - model.intercepts) * scales
        self._cells[:, :, 2] = np.log(model.covariances) + _LOG_TAU
        self._offsets = -0.5 * self._cells[:, :, 2].sum(axis=1)

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        self.log_densities(rows, np.empty((len(rows), 0, WIDTH)), space, True)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        design = self._fresh_design(len(rows) if fitting else 1, space)
        absent, states = space.array("absent", *design.shape), (self._cells, self._offsets)
        has_missing, has_infinity = gaussian.independent_densities(self.table, rows, *states, design, absent, out)
        space.marks["absent"] = absent if has_missing else None
        if has_infinity:
            self.data.require_finite()

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        pairs = _pairs(self.size, independent=True)
        weigh(weights, space.marks["design"], pairs, space, statistics, "products")
        if (absent := space.marks["absent"]) is not None:
            weigh(weights, absent, pairs[: self.size], space, statistics, "missing")

    def finish(self, statistics: Statistics) -> Statistics:
        sums, size = statistics["products"], self.size
        cells = np.empty((self.states, size, 3))
        cells[:, :, 0], cells[:, :, 1], cells[:, :, 2] = sums[:, -1:], sums[:, :size], sums[:, size:-1]
        if "missing" in statistics:
            counts = sums[:, -1:] - statistics["missing"]
            cells[:, :, 0] = counts * (counts >= 1e-12 * sums[:, -1:])  # less is rounding
        return self._marked({"cells": cells})


class JointLikelihood(_DesignLikelihood):
    """Any other. Statistics: "moments" (states, design + 1, design + 1) of the design and a final 1.

    A row that lacks one of the `required` first cells of its design is not scored: inputs, say, have no model to fill
    their gaps from.
    """

    def __init__(self, model: Linear, data: Sequences, centre: np.ndarray, required: int = 0) -> None:
        super().__init__(model, data, centre)
        self.cost = self.states * self.targets * (self.predictors + self.targets // 2 + 2)
        weights, log_determinants = model.whitened(self.table.centre)
        whiten, bias = np.ascontiguousarray(weights[:, :, :-1]), np.ascontiguousarray(weights[:, :, -1])
        self.joint = gaussian.Joint(
            whiten, bias, -0.5 * (log_determinants + self.targets * _LOG_TAU), model.is_diagonal
        )
        self.required, self.fills_lags = required, self.predictors > required
        self._has_gaps = False  # in the last block, so that the next is likely to have some too
        self._filling = threading.Lock()
        self._imputation = None if self.fills_lags else NO_IMPUTATION

    @functools.cached_property
    def with_effects(self) -> States:
        """The states as rows with missing cells need them."""
        effects = np.zeros((self.states, self.size + 1, self.targets))
        effects[:, :-1] = self.joint.whiten.transpose(0, 2, 1)
        return States(*self.joint[:3], flat(effects))

    def imputation(self, known: np.ndarray | None = None) -> Imputation:
        """The imputed lags. The first call may give the estimates for some rows that lack full lags as `known`."""
        with self._filling:
            if self._imputation is None:
                self._imputation = impute_lags(
                    self.model, self.with_effects, self.table, self.data.offsets, known, self.is_for_fit
                )
            return self._imputation

    def imputed(self, known: np.ndarray | None = None) -> np.ndarray:
        """(rows, 2, columns): each cell's value and a variance of zero, or its imputed mean and variance."""
        values, imputation = self.data.values, self.imputation(known)
        filled, (row, column) = np.stack([values, np.zeros(values.shape)], axis=1), np.nonzero(np.isnan(values))
        filled[row, :, column] = imputation.cells[imputation.places[row], column]
        return filled

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        space.marks["missing"] = None
        if self._has_gaps or not transpose.gather(self.table, rows, self._fresh_design(len(rows), space)):
            self._load_with_missing(rows, space)

    def _load_with_missing(self, rows: np.ndarray, space: Workspace) -> np.ndarray:
        design = self._fresh_design(len(rows), space)
        found = MissingSlots(self.table, rows, self.predictors, self.required, design, space.part("missing"))
        if found.has_infinity:
            self.data.require_finite()
        space.marks["missing"], self._has_gaps = found if found.are_any else None, found.are_any
        return design

    def _read(
        self, rows: np.ndarray, states: gaussian.Joint, out: np.ndarray, space: Workspace, fitting: bool
    ) -> MissingSlots | None:
        """Fill `out` as if missing cells lay at the centre, and return where they are."""
        design, space.marks["missing"] = self._fresh_design(len(rows) if fitting else 1, space), None
        if self._has_gaps or not gaussian.joint_densities(self.table, rows, states, design, out):
            gaussian.joint_densities(self.table, rows[:0], states, self._load_with_missing(rows, space), out)
        return space.marks["missing"]  # type: ignore[no-any-return]

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        if (found := self._read(rows, self.joint, out, space, fitting)) is not None:
            found.marginalise_missing(self.table, self.with_effects, self.imputation(), out)

    def split_densities(
        self, rows: np.ndarray, normalisers: np.ndarray, distances: np.ndarray, space: Workspace, fitting: bool
    ) -> np.ndarray | None:
        """Put minus half the squared distances in `distances`.

        If there are missing cells, put the rest of the log-densities in `normalisers` and return each slot's number of targets.
        """
        centred = self.joint._replace(offsets=np.zeros(self.states))
        if (found := self._read(rows, centred, distances, space, fitting)) is None:
            return None
        normalisers[:] = self.joint.offsets[:, None]
        found.marginalise_missing(self.table, self.with_effects, self.imputation(), normalisers, distances)
        return np.asarray(found.observed)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.drop_empty_rows(weights, space)
        self.add_moments(weights, weights, space, statistics)

    def drop_empty_rows(self, weights: np.ndarray, space: Workspace) -> None:
        """Zero the weights of rows that have no target."""
        if (found := space.marks["missing"]) is not None:
            found.clear_empty(weights)

    def add_moments(self, weights: np.ndarray, spread_weights: np.ndarray, space: Workspace, sums: Statistics) -> None:
        """Add the block's expected moments; `spread_weights` weigh the covariance of its missing cells."""
        weigh(weights, space.marks["design"], _pairs(self.size, independent=False), space, sums, "products")
        if (found := space.marks["missing"]) is not None:
            if "marginals" not in sums:
                sums["marginals"] = np.zeros((self.states, self.size + 1, self.size + 1))
            blocks = (weights,) if spread_weights is weights else (weights, spread_weights)
            found.add_moments(self.table, self.with_effects, self.imputation(), blocks, sums["marginals"])

    def finish(self, statistics: Statistics) -> Statistics:
        moments = np.empty((self.states, self.size + 1, self.size + 1))
        left, right = _pairs(self.size, independent=False).T
        moments[:, left, right] = moments[:, right, left] = statistics["products"]
        if "marginals" in statistics:
            moments += statistics["marginals"] + statistics["marginals"].transpose(0, 2, 1)
        return self._marked({"moments": moments})


def linear_likelihood(model: Linear, data: Sequences, rules: Rules | None, required: int = 0) -> _DesignLikelihood:
    """Bind the states to data. Statistics are taken about the centre in a fit's `rules`, or else about zero."""
    centre = np.zeros(data.n_columns)
    if rules is not None:
        centre = rules.anchor.get("centre", centre)
    elif not model.slopes.shape[2]:  # the mean nearest to zero loses no state more digits than its own mean has
        centre = model.intercepts[np.abs(model.intercepts).argmin(axis=0), np.arange(model.intercepts.shape[1])]
    found = (
        IndependentLikelihood(model, data, centre)
        if model.is_independent
        else JointLikelihood(model, data, centre, required)
    )
    found.is_for_fit = rules is not None
    found.is_uncentred = rules is not None and "centre" not in rules.anchor
    return found


def centred(statistics: Statistics, centre: np.ndarray) -> Statistics:
    """Statistics about the design's `centre`. Those that were taken outside a fit are about zero, and marked so."""
    if _UNCENTRED not in statistics:
        return statistics
    if "cells" in statistics:
        counts, sums, _ = np.moveaxis(cells := statistics["cells"], 2, 0)
        return statistics | {"cells": np.dstack([counts, sums - counts * centre, cell_scatter(cells, centre)])}
    shift = np.eye(len(centre) + 1)
    shift[:-1, -1] = -centre
    return statistics | {"moments": shift @ statistics["moments"] @ shift.T}


def cell_scatter(cells: np.ndarray, means: np.ndarray) -> np.ndarray:
    """Sums of squares about `means`, from each cell's count, sum and squares."""
    return np.asarray(cells[..., 2] - means * (2 * cells[..., 1] - means * cells[..., 0]))


def lag_imputers(likelihood: EmissionLikelihood) -> list[JointLikelihood]:
    """The parts of a likelihood that impute missing lags. One that wraps others lists them as `parts`."""
    if isinstance(likelihood, JointLikelihood):
        return [likelihood] if likelihood.fills_lags else []
    return [found for part in getattr(likelihood, "parts", ()) for found in lag_imputers(part)]
