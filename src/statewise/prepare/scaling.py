"""Steps that change the scale on which a column is measured."""

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.names import Names, quoted
from statewise.prepare.clusters import cluster_centres, complete_rows, means_and_scales, nearest_centre, sampled
from statewise.prepare.context import Context
from statewise.prepare.step import Step

_MOST_CONDITIONS = 12  # found without being told how many
_ROWS_PER_CONDITION = 10  # on average; with fewer, distinct values are measurements rather than settings
_SETTING_TOLERANCE = 0.25  # of the distance between the two closest settings
_EXPLAINED = 1e-6  # share of a column's variance below which a finer partition gains nothing
_TURN = {"radians": 2 * np.pi, "degrees": 360.0}
_ROUNDING = 1.01  # a full turn may be written as 6.3


class Scale(Step, tag="Scale"):
    """Give each column mean 0 and standard deviation 1, within each operating condition if there are any.

    Parameters
    ----------
    conditions : str, int or list of them, optional
        The columns that tell operating conditions apart. They are left out of the output. Text, or up to 12 distinct
        settings, are the conditions themselves; other numbers are clustered by k-means.
    n_conditions : int, optional
        The number of clusters. By default BIC chooses it, up to 12.
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.

    Attributes
    ----------
    means_, scales_ : ndarray of shape (n_conditions, n_columns)
        The means and standard deviations.

    Examples
    --------
    >>> sw.prepare.Scale().fit_transform(np.array([10.0, 30])).ravel().tolist()
    [-1.0, 1.0]
    """

    def __init__(self, *, conditions: Names = None, n_conditions: int | None = None, columns: Names = None) -> None:
        self.conditions = conditions
        self.n_conditions = n_conditions
        self.columns = columns

    def _check_arguments(self) -> None:
        if self.n_conditions is not None:
            self._require_count("n_conditions")
            if self.conditions is None:
                raise InputError("Scale: n_conditions needs conditions, the columns that tell them apart")

    def _fit_columns(self, sequences: Sequences) -> None:
        super()._fit_columns(sequences)
        self.settings_ = np.arange(0) if self.conditions is None else self._find(self.conditions, "conditions")
        self.chosen_, self.passed_ = (np.setdiff1d(each, self.settings_) for each in (self.chosen_, self.passed_))
        self.symbols_ = {place: list(words) for place, words in sequences.levels.items() if place in self.settings_}
        if not len(self.chosen_):
            raise InputError("Scale: no column is left to scale beside the conditions")

    def _check_restored(self) -> None:
        super()._check_restored()
        if hasattr(self, "chosen_") and not isinstance(self.symbols_, dict):
            raise InputError("its Scale has no table of text conditions")

    def as_numbers(self, sequences: Sequences) -> Sequences:
        """Give text conditions the codes that they had in fitting.

        Parameters
        ----------
        sequences : Sequences
            The step's input.

        Returns
        -------
        Sequences
            The same rows, with no text.
        """
        if not self.symbols_:
            return super().as_numbers(sequences)
        values, levels = sequences.values.copy(), dict(sequences.levels)
        for place, known in self.symbols_.items():
            present = np.flatnonzero(~np.isnan(values[:, place]))
            words = levels.pop(place, ())
            if len(present) and not len(words):
                raise InputError(f"{sequences.locate(present[0], place)} is a number, and the condition was text")
            codes = {word: code for code, word in enumerate(known)}
            given = values[present, place].astype(int)
            values[present, place] = recoded = np.array([codes.get(word, -1) for word in words])[given]
            if (recoded < 0).any():
                where, word = sequences.locate(present[recoded.argmin()], place), words[given[recoded.argmin()]]
                raise InputError(f"{where} has the condition {quoted(word)}, which was not seen in fitting")
        coded = sequences.with_values(values, sequences.columns)
        coded.levels = levels
        return super().as_numbers(coded)

    def _fit(self, sequences: Sequences) -> None:
        values = sequences.values[:, self.chosen_]
        means, scales = means_and_scales(values)
        self.means_, self.scales_ = means[None], scales[None]
        if not len(self.settings_):
            return
        self._find_conditions(sequences.values, np.nan_to_num((values - means) / scales))
        condition = self._condition(sequences.values)
        self.means_, self.scales_ = (np.tile(each, (len(self.centres_), 1)) for each in (means, scales))
        order = np.argsort(condition, kind="stable")
        groups = np.split(order, np.searchsorted(condition[order], np.arange(len(self.centres_))))[1:]
        for number, rows in enumerate(groups):
            if len(rows):
                seen = ~np.isnan(values[rows]).all(axis=0)
                self.means_[number, seen], self.scales_[number, seen] = means_and_scales(values[rows][:, seen])

    def _find_conditions(self, values: np.ndarray, signals: np.ndarray) -> None:
        self.setting_means_, self.setting_scales_ = means_and_scales(values[:, self.settings_])
        points = self._points(values)
        rows = complete_rows(points, "finding the conditions")
        sample = sampled(rows, self.n_conditions or _MOST_CONDITIONS)
        few = min(_MOST_CONDITIONS, len(rows) // _ROWS_PER_CONDITION)
        self.discrete_ = self.n_conditions is None and (
            len(self.symbols_) == len(self.settings_) or len(np.unique(points[sample], axis=0)) <= few
        )
        if self.discrete_:
            self.centres_ = np.unique(points[rows], axis=0)
            return
        counts = range(1, max(few, 1) + 1) if self.n_conditions is None else [self.n_conditions]
        candidates = [cluster_centres(points[sample], count) for count in counts]
        self.centres_ = min(candidates, key=lambda each: _bic(signals[sample], nearest_centre(points[sample], each)))

    def _points(self, values: np.ndarray) -> np.ndarray:
        return (values[:, self.settings_] - self.setting_means_) / self.setting_scales_

    def _condition(self, values: np.ndarray) -> np.ndarray:
        return nearest_centre(self._points(values), self.centres_)

    def _check_values(self, sequences: Sequences) -> None:
        if not (len(self.settings_) and self.discrete_ and len(self.centres_) > 1):
            return
        from scipy.spatial import KDTree

        closest = KDTree(self.centres_).query(self.centres_, k=2)[0][:, 1].min()
        offsets = self._points(sequences.values) - self.centres_[self._condition(sequences.values)]
        unseen = np.linalg.norm(offsets, axis=1) > _SETTING_TOLERANCE * closest
        if unseen.any():
            raise InputError(
                f"{sequences.locate(int(unseen.argmax()))} is in an operating condition that was not seen in fitting; "
                "fit on data that has it, or give n_conditions to use the nearest"
            )

    def _names_out(self, names: list[str]) -> list[str]:
        return [name for place, name in enumerate(names) if place not in self.settings_]

    def _rows_out(self, context: Context) -> np.ndarray:
        values = context.current.copy()
        condition = self._condition(values) if len(self.settings_) else np.zeros(1, dtype=int)
        means = np.where(condition[:, None] < 0, np.nan, self.means_[condition])
        values[:, self.chosen_] = (values[:, self.chosen_] - means) / self.scales_[condition]
        return np.delete(values, self.settings_, axis=1) if len(self.settings_) else values


def _bic(signals: np.ndarray, condition: np.ndarray) -> float:
    """BIC of a mean for each condition and column, given standardised signals."""
    rows, counts = len(signals), np.bincount(condition)
    sums = np.zeros((len(counts), signals.shape[1]))
    np.add.at(sums, condition, signals)
    variances = np.mean((signals - sums[condition] / counts[condition, None]) ** 2, axis=0)
    return float(rows * np.log(variances + _EXPLAINED).sum() + sums.size * np.log(rows))


class Angles(Step, tag="Angles"):
    """Replace angles by their cosine and sine, so that 359° is close to 1°.

    Parameters
    ----------
    columns : str, int or list of them, optional
        The columns to work on, by name or position; by default all. The others pass through.
    unit : {"radians", "degrees"}, optional
        By default a column within ±2π is in radians, one within ±360 that wraps round is in degrees, and any other is
        refused.

    Examples
    --------
    >>> sw.prepare.Angles(unit="degrees").fit_transform(np.array([0.0, 90])).round(3).tolist()
    [[1.0, 0.0], [0.0, 1.0]]
    """

    def __init__(self, columns: Names = None, *, unit: str | None = None) -> None:
        self.columns = columns
        self.unit = unit

    def _check_arguments(self) -> None:
        if self.unit is not None:
            self._require_choice("unit", self.unit, _TURN)

    def _fit(self, sequences: Sequences) -> None:
        self.turns_ = np.array([_TURN[self.unit or self._unit_of(sequences, column)] for column in self.chosen_])

    def _unit_of(self, sequences: Sequences, column: int) -> str:
        angles = sequences.values[:, column]
        largest = np.abs(np.nan_to_num(angles)).max()
        if largest <= _ROUNDING * _TURN["radians"]:
            return "radians"
        jumps = np.delete(np.abs(np.diff(angles)), sequences.offsets[1:-1] - 1)
        if largest <= _TURN["degrees"] and (jumps > _TURN["degrees"] / 2).any():
            return "degrees"
        name = quoted(self._names_in()[column])
        raise InputError(
            f"the angle {name} reaches {largest:g}, which could be degrees or radians that keep adding up: "
            "say which with unit= (on the command line, degrees:COLUMN or radians:COLUMN)"
        )

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"{name}_{part}" for name in chosen for part in ("cos", "sin")]

    def _compute(self, context: Context) -> np.ndarray:
        radians = context.current * (2 * np.pi / self.turns_)
        return np.stack([np.cos(radians), np.sin(radians)], axis=2).reshape(len(radians), -1)
