"""The base of the estimators that infer the number of states."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from statewise.data import Data, Labels
from statewise.emissions import Emission
from statewise.errors import InputError
from statewise.estimator import BaseEstimator
from statewise.hmm import HMM
from statewise.learn.problem import Progress, Training
from statewise.model import UnfittedError
from statewise.posterior.gibbs import require_conjugate
from statewise.prepare import Step
from statewise.priors import Prior
from statewise.validation import Lengths, Seed


class StateCountEstimator(BaseEstimator):
    """An estimator whose fit leaves an ordinary `HMM`, of the states in use, in `model_`."""

    prepare: Step | str | Sequence[Step | str] | None
    random_state: Seed
    n_jobs: int | None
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

    def _training(
        self,
        emission: Emission | None,
        prior: Prior | str,
        X: Data,
        y: Labels | None,
        lengths: Lengths,
        progress: Progress | None,
    ) -> Training:
        """The prepared data, and the emission with any open lags chosen by an ordinary fit."""
        name = type(self).__name__
        if y is not None:
            raise InputError(
                f"{name} takes no labels: for labels use sample_posterior, and for lengths write lengths=..."
            )
        plain = HMM(
            None, emission, prior=prior, prepare=self.prepare, random_state=self.random_state, n_jobs=self.n_jobs
        )
        require_conjugate(plain, name)
        training = plain.spec().training(X, None, lengths, progress)
        if (emission := training.config.emission).given():
            raise InputError(f"{name} takes an emission with no parameters, not {emission!r}")
        if emission.open_choices:
            emission = emission.replace(lags=plain.fit(X, lengths=lengths, progress=progress).emission_.history)
        return replace(training, config=replace(training.config, emission=emission))
