"""The base of the estimators that infer the number of states."""

import numpy as np

from statewise.data import Data
from statewise.estimator import BaseEstimator
from statewise.hmm import HMM
from statewise.model import UnfittedError
from statewise.validation import Lengths


class StateCountEstimator(BaseEstimator):
    """An estimator whose fit leaves an ordinary `HMM`, of the states in use, in `model_`."""

    model_: HMM

    def predict(self, X: Data, *, lengths: Lengths = None) -> np.ndarray | list[np.ndarray]:
        """The Viterbi path under `model_`.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            The data.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.

        Returns
        -------
        ndarray of shape (rows,), or a list of them
        """
        if not hasattr(self, "model_"):
            raise UnfittedError(f"this {type(self).__name__} is not fitted: call fit")
        return self.model_.predict(X, lengths=lengths)
