"""Steps that turn levels into changes."""

import numpy as np

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.names import Names
from statewise.prepare.context import Context
from statewise.prepare.moving import MovingStep
from statewise.prepare.step import Step


class Difference(Step):
    """Each cell less the one `lag` rows before. The first `lag` rows of a sequence become missing."""

    def __init__(self, lag: int = 1, *, columns: Names = None) -> None:
        self.lag = lag
        self.columns = columns

    @property
    def memory(self) -> int:
        return int(self.lag)

    def _check_arguments(self) -> None:
        self._require_count("lag")

    def _compute(self, context: Context) -> np.ndarray:
        return context.current - context.earlier(self.memory)


class LogReturns(Difference):
    """The natural log of each cell over the one `lag` rows before, as for prices. Cells must be positive."""

    def _check_values(self, sequences: Sequences) -> None:
        wrong = sequences.values[:, self.chosen_] <= 0
        if wrong.any():
            row, place = divmod(int(wrong.argmax()), len(self.chosen_))
            column = int(self.chosen_[place])
            raise InputError(
                f"log returns need positive values, and {sequences.locate(row, column)} is "
                f"{sequences.values[row, column]:g}; name the columns to use, or take differences"
            )

    def _compute(self, context: Context) -> np.ndarray:
        return np.log(context.current / context.earlier(self.memory))


class Deltas(MovingStep):
    """Add each column's least-squares slope over `window` rows, as in speech recognition. A lone value has slope 0."""

    def __init__(self, window: int = 5, *, causal: bool = True, columns: Names = None) -> None:
        self.window = window
        self.causal = causal
        self.columns = columns

    def _fit(self, sequences: Sequences) -> None:
        self.passed_ = np.arange(self.n_features_in_)

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"{name}_delta" for name in chosen]

    def _compute(self, context: Context) -> np.ndarray:
        return self._moving(context, "slope")
