"""What a forecast holds, and which way each kind of emission is forecast."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from statewise.analysis.forecast.ahead import Ahead, next_states
from statewise.analysis.forecast.lagged import Lagged
from statewise.analysis.forecast.memoryless import Memoryless
from statewise.analysis.forecast.symbols import Symbols
from statewise.emissions import Categorical
from statewise.emissions.linear.emission import LinearEmission
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters, by_named_state
from statewise.limits import check_memory


class Interval(NamedTuple):
    """(steps, columns) ends."""

    low: np.ndarray
    high: np.ndarray


@dataclass(frozen=True, eq=False)
class Forecast:
    """The rows after the last, as the emission sees them. Step 1 comes first.

    Attributes:
        probabilities: (steps, states).
        mean, variance: (steps, columns), without input columns; None for symbols that are not integers.
        symbol_probabilities: (steps, symbols) for a categorical emission, in the order of its `symbols`.
    """

    probabilities: np.ndarray
    mean: Any
    variance: Any
    symbol_probabilities: np.ndarray | None
    _quantiles: Callable[[np.ndarray], np.ndarray] = field(repr=False)

    def interval(self, level: float = 0.9) -> Interval:
        """The ends that leave out equal tails of each cell's own distribution, however many peaks it has."""
        if not isinstance(level, Real) or not 0 < level < 1:
            raise InputError(f"level must lie between 0 and 1, such as 0.9, not {level!r}")
        return Interval(*self._quantiles(np.array([1 - level, 1 + level]) / 2))


def forecast(batch: Batch, parameters: Parameters, steps: int, inputs: Any = None) -> Forecast | list[Forecast]:
    """The forecast after a sequence, or a list with one for each of several.

    `inputs` has a row for each step, and serves every sequence unless it is a list of such tables.
    """
    data, (chain, emission) = batch.data, parameters
    check_memory(32 * steps * len(data) * (len(chain.owners) + data.n_columns + 4), f"{steps:,} steps ahead")
    if inputs is not None and batch.inputs is None and not _has_predictors(emission, batch, beyond_lags=True):
        raise InputError("inputs were given, but the model has no input columns")
    first = next_states(batch, parameters)
    if isinstance(inputs, list) and len(data) > 1 and inputs and all(hasattr(table, "shape") for table in inputs):
        if len(inputs) != len(data):
            raise InputError(f"inputs has {len(inputs)} tables, but X has {len(data)} sequences")
        found = [
            _forecasts(Batch(data.take(index), parameters), parameters, Ahead(chain, first[[index]], steps, own), own)[
                0
            ]
            for index, own in enumerate(inputs)
        ]
    else:
        found = _forecasts(batch, parameters, Ahead(chain, first, steps, inputs), inputs)
    return found if len(found) > 1 or data.form in ("list", "3-D") else found[0]


def _has_predictors(emission: Any, batch: Batch, beyond_lags: bool = False) -> bool:
    width = batch.shown.n_columns
    lagged = beyond_lags * emission.history * width
    return isinstance(emission, LinearEmission) and emission.count_predictors(width) > lagged


def _forecasts(batch: Batch, parameters: Parameters, ahead: Ahead, inputs: Any) -> list[Forecast]:
    (chain, emission), states = parameters, ahead.probabilities()
    rows: Any
    if isinstance(emission, Categorical):
        rows = Symbols(emission, batch.shown, ahead, states)
    elif _has_predictors(emission, batch):
        rows = Lagged(emission, batch.encoded, ahead, states.max(axis=(0, 1)) > 0, inputs)
    elif emission.history:
        raise InputError(f"{type(emission).__name__} states that look back at earlier rows cannot be forecast")
    else:
        rows = Memoryless(emission, states)
    arrays = (
        by_named_state(states, chain),
        rows.mean,
        rows.variance,
        rows.probabilities if isinstance(rows, Symbols) else None,
    )
    each = zip(*([None] * len(states) if array is None else array for array in arrays), strict=True)
    return [Forecast(*own, partial(rows.quantiles, index)) for index, own in enumerate(each)]  # type: ignore[call-arg]
