"""What a model asks of data that is not in memory. `statewise.scan` makes such data."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.errors import InputError

if TYPE_CHECKING:
    from statewise.hmm.fitting import Training


class Scanned(ABC):
    """Each method takes the model, and stands in for the model's method of that name."""

    @abstractmethod
    def training(self, model: Any, y: Any, progress: Any) -> "Training":
        """A sample to search on, whose problems run their last EM steps on all the data."""

    @abstractmethod
    def score_sequences(self, model: Any) -> np.ndarray:
        """The log-likelihood of each sequence."""

    @abstractmethod
    def decode(self, model: Any, y: Any) -> tuple[float, Any]:
        """The best path's log-probability, and tables of its rows."""

    @abstractmethod
    def per_row(self, model: Any, y: Any, *, states: bool, probabilities: bool) -> Any:
        """Tables of each row's state on the best path, its smoothed probabilities, or both."""

    @abstractmethod
    def segments(self, model: Any, y: Any) -> Any:
        """Tables of the best path's stays."""

    def __array__(self, *arguments: Any, **options: Any) -> np.ndarray:
        raise InputError(
            "this needs data in memory, and a scan is not: a scan works with an HMM's fit, score, score_sequences, "
            "decode, predict, predict_proba and segments"
        )


def is_scanned(X: Any, lengths: Any) -> bool:
    """Whether `X` is a scan, which takes no `lengths`."""
    if isinstance(X, Scanned) and lengths is not None:
        raise InputError("a scan takes no lengths: its sequences come from its files, and from by=")
    return isinstance(X, Scanned)
