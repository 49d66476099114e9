"""Linear-Gaussian states bound to data. Statistics are moments about a centre, so offsets cost no digits."""

import functools
import math
import threading

import numpy as np

from statewise.data import Sequences
from statewise.emissions.linear.gaps import fill_predictors
from statewise.emissions.linear.model import Linear
from statewise.engine import Evidence, Statistics, Workspace, add_statistics
from statewise.engine.kernels import gaussian, holes, products, transpose
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.workspace import flat

_LOG_TAU = math.log(math.tau)
_NO_BLOCK, _NO_MOMENTS = np.empty((0, 0, WIDTH)), np.empty((0, 0, 0))


@functools.cache
def _pairs(size: int, independent: bool) -> np.ndarray:
    """The products of design columns whose sums are wanted; -1 is a column of ones."""
    columns = np.arange(size)
    if independent:
        return np.column_stack([np.r_[columns, columns, -1], np.r_[np.full(size, -1), columns, -1]])
    return np.column_stack([np.r_[columns, -1][index] for index in np.triu_indices(size + 1)])


def weigh(
    weights: np.ndarray, block: np.ndarray, pairs: np.ndarray, space: Workspace, sums: Statistics, name: str
) -> None:
    """Add each state's weighted sums of these products of the block's columns to sums[name]."""
    if name not in sums:
        sums[name] = np.zeros((weights.shape[1], len(pairs)))
    products.weigh(weights, block, pairs, sums[name], space.array("products", products.CHUNK, 4, WIDTH))


def _packed(block: np.ndarray, slots: np.ndarray, space: Workspace, name: str) -> np.ndarray:
    """These slots of a block, side by side, and zeros after them."""
    packed = space.array(name, -(-len(slots) // WIDTH), block.shape[1], WIDTH)
    packed[-1:] = 0.0
    holes.pack_slots(block, slots, packed, False)
    return packed


class _DesignEvidence(Evidence):
    """Gathers each row's design, less the centre, and notes whether the block has missing cells."""

    def __init__(self, model: Linear, data: Sequences, centre: np.ndarray) -> None:
        self.model, self.data, self.skip = model, data, model.lags
        self.states, self.targets, self.predictors = model.slopes.shape
        self.size = self.width = self.predictors + self.targets
        self.centre = np.concatenate([centre] * (model.lags + 1))
        self._values = self._table(data.values)
        self._filled: tuple[np.ndarray, np.ndarray] | None = None
        self._filling = threading.Lock()

    def _table(self, values: np.ndarray) -> np.ndarray:
        short = self.skip + 1 - len(values)  # idle slots read one whole design
        return flat(np.pad(values, [(0, short), (0, 0)]) if short > 0 else values)

    def _gather(self, table: np.ndarray, rows: np.ndarray, centre: np.ndarray, out: np.ndarray) -> bool:
        stride = self.data.values.shape[1]
        return bool(transpose.gather(table, rows, stride, -self.skip * stride, centre, out))

    def _fresh_design(self, rows: np.ndarray, space: Workspace) -> np.ndarray:
        design = space.marks["design"] = space.array("design", len(rows), self.size, WIDTH)
        space.marks["doubt"] = None
        space.marks.pop("holes", None)
        return design

    def load(self, rows: np.ndarray, space: Workspace) -> None:
        design = self._fresh_design(rows, space)
        if self._filled is None and self._gather(self._values, rows, self.centre, design):
            return
        doubt = space.marks["doubt"] = space.array("doubt", *design.shape)
        if self.predictors:
            filled, variances = self._filled_tables()
            self._gather(filled, rows, self.centre, design)
            self._gather(variances, rows, np.zeros(self.size), doubt)
        elif not gaussian.mark_missing(design, doubt):
            self.data.require_finite()

    def believe(self, filled: np.ndarray, variances: np.ndarray) -> None:
        """Take the data's missing cells, as lags, to have these means and variances."""
        self._filled = self._table(filled), self._table(variances)

    def _filled_tables(self) -> tuple[np.ndarray, np.ndarray]:
        with self._filling:
            if self._filled is None:
                self.believe(*fill_predictors(self.model, self.data))
            assert self._filled is not None
            return self._filled


class IndependentEvidence(_DesignEvidence):
    """Diagonal noise and no predictors. Statistics: "cells" (states, columns, 3), each cell's count, sum and squares."""

    def __init__(self, model: Linear, data: Sequences, centre: np.ndarray) -> None:
        super().__init__(model, data, centre)
        self.cost = 2 * self.states * self.size
        self._cells = np.empty((self.states, self.size, 3))
        self._cells[:, :, 0] = scales = model.covariances**-0.5
        self._cells[:, :, 1] = (centre - model.intercepts) * scales
        self._cells[:, :, 2] = np.log(model.covariances) + _LOG_TAU
        self._offsets = -0.5 * self._cells[:, :, 2].sum(axis=1)

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        if space.marks["doubt"] is None:
            gaussian.independent_densities(space.marks["design"], self._cells, self._offsets, out)
        else:
            gaussian.masked_densities(space.marks["design"], space.marks["doubt"], self._cells, out)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        pairs = _pairs(self.size, independent=True)
        weigh(weights, space.marks["design"], pairs, space, statistics, "products")
        if (doubt := space.marks["doubt"]) is not None:
            weigh(weights, doubt, pairs[: self.size], space, statistics, "missing")

    def finish(self, statistics: Statistics) -> Statistics:
        sums, size = statistics["products"], self.size
        counts = sums[:, -1:] - statistics.get("missing", np.zeros(size))
        counts[counts < 1e-12 * sums[:, -1:]] = 0.0  # what rounding leaves of a column that is always missing
        return {"cells": np.stack([counts, sums[:, :size], sums[:, size:-1]], axis=2)}


class JointEvidence(_DesignEvidence):
    """Any other. Statistics: "moments" (states, design + 1, design + 1) of the design and a final 1."""

    def __init__(self, model: Linear, data: Sequences, centre: np.ndarray) -> None:
        super().__init__(model, data, centre)
        self.cost = self.states * self.targets * (self.predictors + self.targets // 2 + 2)
        weights, log_determinants = model.whitened(self.centre)
        self.whiten, self.bias = np.ascontiguousarray(weights[:, :, :-1]), np.ascontiguousarray(weights[:, :, -1])
        self.offsets = -0.5 * (log_determinants + self.targets * _LOG_TAU)

    @functools.cached_property
    def _effects(self) -> np.ndarray:
        return flat(np.pad(self.whiten.transpose(0, 2, 1), [(0, 0), (0, 1), (0, 0)]))

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        self.load(rows, space)
        gaussian.densities(space.marks["design"], self.whiten, self.bias, self.offsets, self.model.is_diagonal, out)
        if (found := self._holes(space)) is not None:
            slots, empty, aside = found
            out[empty[0], :, empty[1]] = 0.0
            packed = aside.array("densities", len(aside.marks["design"]), self.states, WIDTH)
            self.integrate(aside, (packed, _NO_BLOCK), (_NO_BLOCK, _NO_BLOCK, _NO_MOMENTS))
            holes.pack_slots(out, slots, packed, True)

    def _holes(self, space: Workspace) -> tuple[np.ndarray, tuple[np.ndarray, ...], Workspace] | None:
        """The loaded block's slots that have holes, those that have no target, and a workspace with the first packed.

        Packed by their number of holes, they cost in proportion to those, and the other rows cost nothing more.
        """
        if (doubt := space.marks["doubt"]) is not None and "holes" not in space.marks:
            counts, aside = space.array("counts", len(doubt), WIDTH), space.part("holes")
            holes.count_holes(doubt, self.predictors, counts)
            slots = np.flatnonzero(counts > 0)
            slots = slots[np.argsort(counts.reshape(-1)[slots].astype(np.uint16), kind="stable")]
            aside.marks |= {name: _packed(space.marks[name], slots, aside, name) for name in ("design", "doubt")}
            space.marks["holes"] = slots, np.divmod(np.flatnonzero(counts < 0), WIDTH), aside
        return space.marks.get("holes")

    def integrate(self, space: Workspace, results: tuple[np.ndarray, ...], fit: tuple[np.ndarray, ...]) -> None:
        """Run the kernel for rows with holes on the loaded block."""
        size = self.size
        lists = (space.array(name, size, WIDTH) for name in ("places", "precisions", "pulls", "shifts"))
        scratch = (
            *lists,
            space.array("residuals", self.targets, WIDTH),
            space.array("columns", size, self.targets, WIDTH),
            space.array("gram", size, size, WIDTH),
        )
        states = self.whiten, self.bias, self.offsets, self._effects
        holes.integrate(space.marks["design"], space.marks["doubt"], states, results, fit, scratch)

    def accumulate(self, rows: np.ndarray, weights: np.ndarray, space: Workspace, statistics: Statistics) -> None:
        self.drop_empty_rows(weights, space)
        self.add_moments(weights, weights, space, statistics)

    def drop_empty_rows(self, weights: np.ndarray, space: Workspace) -> None:
        """Zero the weights of rows that have no target."""
        if (found := self._holes(space)) is not None:
            weights[found[1][0], :, found[1][1]] = 0.0

    def add_moments(self, weights: np.ndarray, spread_weights: np.ndarray, space: Workspace, sums: Statistics) -> None:
        """Add the block's expected moments; `spread_weights` weigh the covariance of its holes."""
        weigh(weights, space.marks["design"], _pairs(self.size, independent=False), space, sums, "products")
        if (found := self._holes(space)) is not None:
            (slots, _, aside), changes = found, np.zeros((self.states, self.size + 1, self.size + 1))
            packed = _packed(weights, slots, aside, "weights")
            spread = packed if spread_weights is weights else _packed(spread_weights, slots, aside, "spread")
            self.integrate(aside, (_NO_BLOCK, _NO_BLOCK), (packed, spread, changes))
            add_statistics(sums, {"holes": changes})

    def finish(self, statistics: Statistics) -> Statistics:
        moments = np.empty((self.states, self.size + 1, self.size + 1))
        left, right = _pairs(self.size, independent=False).T
        moments[:, left, right] = moments[:, right, left] = statistics["products"]
        if "holes" in statistics:
            moments += statistics["holes"] + statistics["holes"].transpose(0, 2, 1)
        return {"moments": moments}


def linear_evidence(model: Linear, data: Sequences, centre: np.ndarray | None) -> IndependentEvidence | JointEvidence:
    """Bind the states to data. A fit gives the `centre` (columns,) that its statistics are taken about."""
    if centre is None and model.slopes.shape[2]:
        centre = np.zeros(data.values.shape[1])
    elif centre is None:  # the mean nearest to zero loses no state more digits than its own mean has
        centre = model.intercepts[np.abs(model.intercepts).argmin(axis=0), np.arange(model.intercepts.shape[1])]
    return (IndependentEvidence if model.is_independent else JointEvidence)(model, data, centre)
