"""`Wear`: named stages that a unit passes through in order, and the exact wait until one is reached."""

import copy
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
import polars as pl
from scipy.sparse.csgraph import shortest_path
from sklearn.base import BaseEstimator

from statewise.analysis.segments import name_series
from statewise.chain import Chain
from statewise.data import Sequences
from statewise.data.names import NamedColumns, listed, quoted
from statewise.errors import InputError
from statewise.health.given import checked_chance
from statewise.hmm import HMM
from statewise.hmm.base import UnfittedError
from statewise.learn.labels import names_array, state_names
from statewise.limits import check_memory
from statewise.storage import Stored
from statewise.validation import numbers, require_distributions, whole_number

_DOUBLINGS = 53  # a wait beyond 2^53 rows cannot be counted in a float, and is taken as endless
_ROUNDING = 1e-12  # by which a chance may fall short of a level that it meets exactly


@dataclass(frozen=True, eq=False)
class Wait:
    """The exact distribution of the rows until a stage is first reached, from each of several starting points.

    The wait is 0 for a unit that is in the stage already, and infinite for one that never reaches it.
    """

    starts: np.ndarray  # (n, stages) probabilities
    transitions: np.ndarray
    stage: int

    @cached_property
    def _elsewhere(self) -> np.ndarray:
        return np.asarray(np.delete(self.starts, self.stage, axis=1))

    @cached_property
    def _moves(self) -> np.ndarray:
        """The transitions among the other stages."""
        return np.asarray(np.delete(np.delete(self.transitions, self.stage, axis=0), self.stage, axis=1))

    @cached_property
    def _arrivals(self) -> np.ndarray:
        return np.asarray(np.delete(self.transitions[:, self.stage], self.stage))

    @cached_property
    def _moments(self) -> tuple[np.ndarray, np.ndarray]:
        leads_to = np.isfinite(shortest_path((self._moves > 0).astype(float), unweighted=True))
        is_sure = ~(leads_to @ ~(leads_to @ (self._arrivals > 0)))  # it leads to no stage that is a dead end
        system = np.eye(is_sure.sum()) - self._moves[np.ix_(is_sure, is_sure)]
        means = np.linalg.solve(system, np.ones(len(system)))
        squares = np.linalg.solve(system, 2 * means - 1)
        endless, starts = self._elsewhere[:, ~is_sure].any(axis=1), self._elsewhere[:, is_sure]
        mean = starts @ means
        return np.where(endless, np.inf, mean), np.where(endless, np.inf, np.maximum(starts @ squares - mean**2, 0))

    @property
    def mean(self) -> np.ndarray:
        """The expected wait."""
        return self._moments[0]

    @property
    def variance(self) -> np.ndarray:
        """The variance of the wait."""
        return self._moments[1]

    def probabilities(self, rows: int) -> np.ndarray:
        """The chance of each wait from 0 to `rows`, as (n, rows + 1)."""
        check_memory(16 * whole_number("rows", rows, 0) * sum(self.starts.shape), f"the chances of {rows:,} waits")
        arrivals, leap = self._arrivals[:, None], self._moves
        while arrivals.shape[1] < rows:
            arrivals, leap = np.hstack([arrivals, leap @ arrivals]), leap @ leap
        return np.column_stack([self.starts[:, self.stage], self._elsewhere @ arrivals[:, :rows]])

    def chance_within(self, rows: int) -> np.ndarray:
        """The chance that the wait is at most `rows`."""
        held = self.transitions.copy()
        held[self.stage] = np.eye(len(held))[self.stage]
        return np.asarray(self.starts @ np.linalg.matrix_power(held, whole_number("rows", rows, 0))[:, self.stage])

    def quantile(self, level: float) -> np.ndarray:
        """The shortest wait that has at least this chance of being enough."""
        allowed = 1 - checked_chance("level", level) + _ROUNDING  # the chance of still waiting
        leaps = [self._moves]
        while len(leaps) < _DOUBLINGS and leaps[-1].sum(axis=1).max() > allowed:
            leaps.append(leaps[-1] @ leaps[-1])
        waiting, rows = self._elsewhere, np.zeros(len(self.starts))
        for power in reversed(range(len(leaps))):
            later = waiting @ leaps[power]
            too_soon = later.sum(axis=1) > allowed
            waiting, rows = np.where(too_soon[:, None], later, waiting), rows + too_soon * 2.0**power
        rows += waiting.sum(axis=1) > allowed
        return np.where(rows >= 2.0**_DOUBLINGS, np.inf, rows)

    def given_not_yet(self) -> "Wait":
        """The wait of units that are known not to be in the stage."""
        rest = self._elsewhere.sum(axis=1, keepdims=True)
        if not rest.all():
            raise InputError(f"unit or row {rest.argmin()} is certain to be in that stage")
        return Wait(np.insert(self._elsewhere / rest, self.stage, 0, axis=1), self.transitions, self.stage)


class Wear(Stored, NamedColumns, BaseEstimator):
    """Learns stages of wear from histories that start when new. No answer uses a later row than its own.

    Args:
        stages: their names from new to worn, or how many.
        emission, prepare, random_state: as for `HMM`. Give `Categorical()` for readings that are numbered levels.

    Attributes:
        model_: the left-right `HMM`.
        stages_, columns_: the names of the stages, and those of the columns or None.
    """

    def __init__(self, stages: Any = 3, emission: Any = None, *, prepare: Any = None, random_state: Any = 0) -> None:
        self.stages = stages
        self.emission = emission
        self.prepare = prepare
        self.random_state = random_state

    @classmethod
    def of(cls, model: HMM) -> Self:
        """The wear that a given or fitted `HMM` describes. Its first state is the unworn one."""
        wear = cls(_checked(model).states_, model.emission, prepare=model.prepare)
        wear.model_ = copy.deepcopy(model)
        return wear

    def fit(self, X: Any, y: Any = None, *, lengths: Any = None) -> Self:
        """Learn from one sequence for each unit. `y` names the stage where it is known, and is None elsewhere."""
        if len(state_names(self.stages)) < 2:
            raise InputError("wear needs at least two stages")
        model = HMM(
            self.stages, self.emission, topology="left-right", prepare=self.prepare, random_state=self.random_state
        )
        self.model_ = model.fit(X, y, lengths=lengths)
        return self

    @property
    def stages_(self) -> list[Any]:
        return self._model().states_

    @property
    def columns_(self) -> tuple[str, ...] | None:
        return self._model().columns_

    @property
    def n_features_in_(self) -> int:
        """The number of columns in fitting."""
        return int(self._model().n_features_in_)

    def filter(self, X: Any, *, lengths: Any = None) -> Any:
        """Each row's probability of each stage, in the shape in which `X` was given."""
        return self._model().filter(X, lengths=lengths)

    def predict(self, X: Any, *, lengths: Any = None) -> Any:
        """Each row's most probable stage."""
        data, filtered = self._filtered(X, lengths)
        return data.restore(names_array(self.stages_)[filtered.argmax(axis=1)])

    __metadata_request__score: ClassVar = {"sample_weight": None}  # as for `HMM`

    def score(self, X: Any, y: Any = None, *, lengths: Any = None) -> float:
        """The total log-likelihood. `y` is ignored."""
        return self._model().score(X, lengths=lengths)

    def onset(self, X: Any, certainty: float = 0.99, *, lengths: Any = None) -> pl.DataFrame:
        """For each unit, the first row (from 0) and time at which it had left the first stage with this certainty.

        Both are null for a unit whose wear is not yet detectable. Rows that only fill a gap in time are not counted.
        """
        data, filtered = self._filtered(X, lengths)
        rows = np.arange(data.n_rows) if data.positions is None else np.flatnonzero(data.positions >= 0)
        offsets = np.searchsorted(rows, data.offsets)
        worn = np.append(np.flatnonzero(filtered[rows, 0] <= 1 - checked_chance("certainty", certainty)), len(rows))
        first = worn[np.searchsorted(worn, offsets[:-1])]
        found = {"row": first - offsets[:-1]}
        if data.time is not None:
            found["time"] = data.time.gather(rows[np.minimum(first, len(rows) - 1)])
        is_worn = pl.lit(pl.Series(first < offsets[1:]))
        table = pl.DataFrame(found).select(pl.when(is_worn).then(name) for name in found)
        names = pl.Series(np.arange(len(data))) if data.names is None else name_series(data.names)
        return table.insert_column(0, names.alias("sequence"))

    def rows_until(
        self, stage: Any, X: Any = None, *, probabilities: Any = None, every_row: bool = False, lengths: Any = None
    ) -> Wait:
        """The wait until `stage` from each unit's last row, from `every_row`, or from `probabilities` of the stages."""
        stages = self.stages_
        if stage not in stages:
            raise InputError(f"there is no stage {quoted(stage)}; the stages are {listed(stages)}")
        if (X is None) == (probabilities is None):
            raise InputError("rows_until needs either data or probabilities of the stages")
        if X is None:
            starts = np.atleast_2d(numbers("probabilities", probabilities))
            if starts.shape[1:] != (len(stages),):
                raise InputError(f"probabilities has the shape {starts.shape}, and there are {len(stages)} stages")
            require_distributions("probabilities", starts)
        else:
            data, starts = self._filtered(X, lengths)
            if (rows := data.caller_order if every_row else data.offsets[1:] - 1) is not None:
                starts = starts[rows]
        return Wait(starts, np.array(self.model_.transitions_), stages.index(stage))

    def stream(self, **options: Any) -> Any:
        """An object whose `update(row)` returns that row's probabilities of the stages, as `HMM.stream` does."""
        return self._model().stream(**options)

    def _model(self) -> HMM:
        if "model_" not in vars(self):
            raise UnfittedError("this Wear is not fitted: call fit, or make it from a model with Wear.of")
        return self.model_

    def _filtered(self, X: Any, lengths: Any) -> tuple[Sequences, np.ndarray]:
        batch, parameters, _ = self._model()._batch(X, None, lengths)
        return batch.data, batch.filtered(parameters)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.one_d_array = tags.input_tags.three_d_array = True
        return tags

    def _check_restored(self) -> None:
        if "model_" in vars(self):
            _checked(self.model_)


def _checked(model: Any) -> HMM:
    if not isinstance(model, HMM):
        raise InputError(f"wear is described by an HMM, not by a {type(model).__name__}")
    (chain, _), states = model._parameters()
    if type(chain) is not Chain or len(states) < 2:
        raise InputError("Wear needs two or more states, without durations, substates, inputs or a higher order")
    return model
