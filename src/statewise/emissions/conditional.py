"""What the emissions that model some columns given the others have in common."""

from collections.abc import Sequence
from typing import Self

import numpy as np

from statewise.data import Sequences, as_sequences
from statewise.emissions.base import Argument, Inputs, require_columns
from statewise.emissions.columns import Keys, column_keys, column_places, place_names, take_columns
from statewise.emissions.compiled import CompiledEmission
from statewise.errors import InputError
from statewise.priors import Rules

_ARGUMENT = "Regression's inputs"


class Conditional(CompiledEmission):
    """The columns that `inputs` names are conditioned on, and all others are targets. A subclass writes `_sample`."""

    inputs: Argument[str | int | Sequence[str | int], Keys]
    columns: Sequence[str] | None

    @property
    def input_columns(self) -> Keys:
        """The names or positions of the inputs."""
        return column_keys(_ARGUMENT, self.inputs)

    def _order(self, names: Sequence[str] | None, width: int) -> list[int]:
        """The positions of the inputs, then of the targets."""
        inputs = column_places(_ARGUMENT, self.input_columns, names, width)
        if len(inputs) == width:
            raise InputError(f"every column of X is one of {_ARGUMENT}, which leaves no target")
        return inputs + [place for place in range(width) if place not in inputs]

    def target_places(self, names: Sequence[str] | None, width: int) -> list[int]:
        """The positions of the targets among `width` columns with these `names`."""
        return self._order(names or self.columns, width)[len(self.input_columns) :]

    def _own_order(self, names: Sequence[str] | None, width: int) -> list[int]:
        """`_order` without data. If nothing says where named inputs lie, they come first."""
        is_unknown = names is None and any(isinstance(key, str) for key in self.inputs)
        return list(range(width)) if is_unknown else self._order(names, width)

    def _labels(self, rules: Rules, width: int) -> dict[str, Sequence[object]]:
        """The names along the axes of declared parameters."""
        names, count = rules.columns or self.columns, len(self.inputs)
        ordered = place_names(self._own_order(names, width), names)
        return {"input": ordered[:count], "column": ordered[count:], "predictor": ordered}

    def adapted(self, data: Sequences) -> Self:
        return self.replace(columns=data.columns or self.columns)

    def _inputs_first(self, data: Sequences) -> Sequences:
        names, width = data.columns or self.columns, data.n_columns
        require_columns(data, None if names is None else len(names))
        order = self._order(names, width)
        return data if order == list(range(width)) else take_columns(data, order, names)

    def _sample(self, states: np.ndarray, rng: np.random.Generator, given: np.ndarray) -> np.ndarray:
        """Whole rows, which begin with the `given` inputs."""
        raise NotImplementedError

    def _sample_in_place(self, states: np.ndarray, rng: np.random.Generator, inputs: Inputs) -> np.ndarray:
        rows = self._sample(states, rng, input_values(inputs, self.inputs, len(states)))
        return rows.take(np.argsort(self._own_order(self.columns, rows.shape[1])), axis=1)

    def sample(self, states: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        return self._sample_in_place(states, rng, None)

    def sample_given(self, states: np.ndarray, rng: np.random.Generator, inputs: Inputs) -> np.ndarray:
        """`sample`, with a row of inputs for each item of the path."""
        return self.sample(states, rng) if "sample" in self._overridden else self._sample_in_place(states, rng, inputs)


def input_values(inputs: Inputs, keys: Keys, rows: int) -> np.ndarray:
    """The `inputs` of a sample or a forecast, checked: (rows, keys)."""
    if inputs is None:
        raise InputError(f"Regression needs inputs= to sample or forecast: a row of {list(keys)} for each step")
    names = [key for key in keys if isinstance(key, str)]
    data = as_sequences(inputs, columns=names if len(names) == len(keys) else None)
    data.require_numbers()
    if data.values.shape != (rows, len(keys)) or not np.isfinite(data.values).all():
        raise InputError(f"inputs must be {rows:,} rows of {len(keys)} finite numbers, for {list(keys)}")
    return data.values
