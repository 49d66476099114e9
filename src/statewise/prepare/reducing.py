"""Steps that make many columns into few."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.names import Names
from statewise.prepare.clusters import cluster_centres, complete_rows, means_and_scales, nearest_centre, sampled
from statewise.prepare.context import Context
from statewise.prepare.step import Step

Weights = Mapping[str, float] | ArrayLike | None
_SMALLEST_VARIANCE = 1e-6  # relative to the largest; keeps the estimate of a missing cell stable
_CELLS_AT_ONCE = 2_000_000  # in the matrices solved for rows with missing cells


class _Standardising(Step):
    standardise = True

    def _fit_standard(self, sequences: Sequences) -> np.ndarray:
        """Fit `means_` and `scales_`, and return the chosen columns unscaled."""
        values = sequences.values[:, self.chosen_]
        self.means_, self.scales_ = means_and_scales(values)
        if not self.standardise:
            self.scales_ = np.ones_like(self.scales_)
        return values

    def _standard(self, values: np.ndarray) -> np.ndarray:
        centred = values - self.means_
        return np.divide(centred, self.scales_, out=centred)


class PCA(_Standardising, tag="PCA"):
    """Replace columns by their principal components, named `pc1`, `pc2` and so on.

    A missing cell is replaced by its conditional mean given the rest of its row.

    Parameters
    ----------
    components : int or float, default 0.95
        The number of components or, below 1, the share of the variance that they must hold.
    standardise : bool, default True
        Whether to give each column mean 0 and standard deviation 1 first.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Attributes
    ----------
    components_ : ndarray of shape (n_components, n_columns)
        The principal axes.
    explained_ : ndarray of shape (n_components,)
        Each component's share of the variance.

    Examples
    --------
    >>> sw.prepare.PCA().fit_transform(np.array([[0.0, 0], [1, 2], [2, 4]])).shape
    (3, 1)
    """

    def __init__(self, components: float = 0.95, *, standardise: bool = True, columns: Names = None) -> None:
        self.components = components
        self.standardise = standardise
        self.columns = columns

    def _check_arguments(self) -> None:
        if not (isinstance(self.components, float) and 0 < self.components < 1):
            self._require_count("components")

    def _fit(self, sequences: Sequences) -> None:
        if self.components > len(self.chosen_):
            raise InputError(f"PCA: {self.components} components cannot come from {len(self.chosen_)} columns")
        values = self._standard(self._fit_standard(sequences))
        # Each covariance comes from the rows that have both columns; scikit-learn's PCA takes no missing cell.
        present, values = (~np.isnan(values)).astype(float), np.nan_to_num(values)
        variances, axes = np.linalg.eigh(values.T @ values / np.maximum(present.T @ present, 1))
        if variances[-1] <= 0:
            raise InputError("PCA: every column is constant")
        floor = max(_SMALLEST_VARIANCE * variances[-1], -variances[0])  # a negative variance shows the estimate's noise
        self.covariance_ = (axes * np.maximum(variances, floor)) @ axes.T
        shares = np.maximum(variances[::-1], 0) / np.maximum(variances, 0).sum()
        count = int(self.components if self.components >= 1 else np.searchsorted(shares.cumsum(), self.components) + 1)
        leading = axes.T[::-1][:count]
        signs = np.sign(np.take_along_axis(leading, np.abs(leading).argmax(axis=1, keepdims=True), axis=1))
        self.components_, self.explained_ = leading * signs, shares[:count]

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"pc{number + 1}" for number in range(len(self.components_))]

    def _compute(self, context: Context) -> np.ndarray:
        values = self._standard(context.current)
        missing = np.isnan(values)
        partial = np.flatnonzero(missing.any(axis=1) & ~missing.all(axis=1))
        at_once = max(_CELLS_AT_ONCE // self.covariance_.size, 1)
        for start in range(0, len(partial), at_once):
            rows = partial[start : start + at_once]
            unknown = missing[rows, :, None] | missing[rows, None, :]
            among_known = np.where(unknown, np.eye(values.shape[1]), self.covariance_)
            weights = np.linalg.solve(among_known, np.nan_to_num(values[rows])[:, :, None])[:, :, 0]
            values[rows] = np.where(missing[rows], weights @ self.covariance_, values[rows])
        return values @ self.components_.T


class Blend(_Standardising, tag="Blend"):
    """Replace several sensors by their weighted mean. Where one is missing, the others share its weight.

    Parameters
    ----------
    weights : dict or array of shape (n_columns,), optional
        A weight for each named column, or one for every column. By default all weigh the same.
    standardise : bool, default True
        Whether to give each column mean 0 and standard deviation 1 first.
    name : str, default "score"
        The name of the new column.

    Examples
    --------
    >>> sw.prepare.Blend([3, 1], standardise=False).fit_transform(np.array([[0.0, 4], [4, np.nan]])).ravel().tolist()
    [1.0, 4.0]
    """

    def __init__(self, weights: Weights = None, *, standardise: bool = True, name: str = "score") -> None:
        self.weights = weights
        self.standardise = standardise
        self.name = name

    @property
    def columns(self) -> Names:
        return list(self.weights) if isinstance(self.weights, Mapping) else None

    def _fit(self, sequences: Sequences) -> None:
        given = list(self.weights.values()) if isinstance(self.weights, Mapping) else self.weights
        weights = np.ones(len(self.chosen_)) if given is None else np.asarray(given)
        numeric = weights.dtype.kind in "iuf" and np.isfinite(weights).all() and weights.any()
        if not numeric or weights.shape != self.chosen_.shape:
            raise InputError(f"Blend: weights must be {len(self.chosen_)} numbers, not all 0, and is {self.weights!r}")
        self.weights_ = weights.astype(float)
        self._fit_standard(sequences)
        if not self.standardise:
            self.means_ = np.zeros_like(self.means_)

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [self.name]

    def _compute(self, context: Context) -> np.ndarray:
        values = self._standard(context.current)
        total = ~np.isnan(values) @ np.abs(self.weights_)
        return (np.nan_to_num(values) @ self.weights_ / np.where(total > 0, total, np.nan))[:, None]


class Quantise(_Standardising, tag="Quantise"):
    """Vector quantisation: replace each row by the number of its nearest k-means centre, for `Categorical` states.

    Symbols are numbered from 0 in order of the first column. A row with a missing cell has a missing symbol.

    Parameters
    ----------
    symbols : int, default 8
        The number of centres.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Examples
    --------
    >>> sw.prepare.Quantise(2).fit_transform(np.array([0.1, 5.0, 0.2, 5.1])).ravel().tolist()
    [0.0, 1.0, 0.0, 1.0]
    """

    def __init__(self, symbols: int = 8, *, columns: Names = None) -> None:
        self.symbols = symbols
        self.columns = columns

    def _check_arguments(self) -> None:
        self._require_count("symbols", 2)
        check_limit("symbols", self.symbols)

    def _fit(self, sequences: Sequences) -> None:
        values = self._fit_standard(sequences)
        sample = sampled(complete_rows(values, "Quantise"), self.symbols)
        self.centres_ = cluster_centres(self._standard(values[sample]), self.symbols)

    def _new_names(self, chosen: list[str]) -> list[str]:
        return ["symbol"]

    def _compute(self, context: Context) -> np.ndarray:
        nearest = nearest_centre(self._standard(context.current), self.centres_)
        return np.where(nearest < 0, np.nan, nearest)[:, None]
