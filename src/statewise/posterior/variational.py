"""`VariationalHMM`: variational Bayes, in batch or stochastic form."""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Real
from typing import Self

import numpy as np

from statewise.data import Data, Labels
from statewise.emissions import Emission
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.learn.baum_welch import Stopping
from statewise.learn.labels import state_names
from statewise.learn.problem import Progress, build_problem
from statewise.learn.sample import sampled
from statewise.learn.search import solve
from statewise.learn.states import EMPTY_ROWS, standard_order
from statewise.posterior.gibbs import noise_prior
from statewise.posterior.mean_field import Ascent, occupancy
from statewise.posterior.state_count import StateCountEstimator
from statewise.prepare import Step
from statewise.priors import Prior
from statewise.priors.prior import as_prior
from statewise.storage import Stored
from statewise.validation import Lengths, Seed, generator, whole_number


class VariationalHMM(Stored, StateCountEstimator, tag="VariationalHMM"):
    """Fits by variational Bayes, which leaves empty those of `max_states` that the data does not need.

    Parameters
    ----------
    emission : Emission, optional
        `Gaussian()`, `Autoregressive()` or `Categorical()`, without parameters. The default is that of `HMM`.
    max_states : int
        The states to begin with.
    batch_rows : int, optional
        Makes the fit stochastic: each step reads only about so many rows, drawn at random.
    prior : Prior, optional
        By default, that of `StickyHDP` on the noise, and the weak prior on the rest.
    max_iter : int
        The most steps that a batch run takes, and the number of stochastic ones.
    tol : float
        A batch run ends when a step raises the bound by less than this, in nats a row.
    prepare, random_state, n_jobs
        As for `HMM`.

    Attributes
    ----------
    n_states_ : int
        The number of states that are not empty.
    occupancy_ : ndarray of shape (max_states,)
        The states' shares of the rows, largest first.
    bound_ : float
        The evidence lower bound (ELBO) on the log marginal likelihood of all the data.
    history_ : list of float
        The bound after each step. In a stochastic fit, it is estimated from the step's own rows.
    model_ : HMM
        An ordinary model, given the posterior means of the `n_states_` states.

    Examples
    --------
    >>> x = np.random.default_rng(0).normal(np.repeat([0, 10], 100))
    >>> sw.VariationalHMM(max_states=4).fit(x).n_states_
    2
    """

    n_states_: int
    occupancy_: np.ndarray
    bound_: float
    model_: HMM

    def __init__(
        self,
        emission: Emission | None = None,
        max_states: int = 10,
        *,
        batch_rows: int | None = None,
        prior: Prior | None = None,
        max_iter: int = 200,
        tol: float = 1e-6,
        prepare: Step | str | Sequence[Step | str] | None = None,
        random_state: Seed = 0,
        n_jobs: int | None = None,
    ) -> None:
        self.emission = emission
        self.max_states = max_states
        self.batch_rows = batch_rows
        self.prior = prior
        self.max_iter = max_iter
        self.tol = tol
        self.prepare = prepare
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, X: Data, y: Labels | None = None, *, lengths: Lengths = None, progress: Progress | None = None
    ) -> Self:
        """Find the approximate posterior.

        Parameters
        ----------
        X : array, frame, Sequences, or a list of sequences
            The data.
        y : None
            Labels are refused.
        lengths : array of shape (sequences,), optional
            The rows in each sequence, if `X` stacks several.
        progress : callable, optional
            As for `HMM.fit`.

        Returns
        -------
        self
        """
        if not isinstance(self.tol, Real) or not float(self.tol) >= 0:
            raise InputError(f"tol must be a number of at least 0, not {self.tol!r}")
        rng = generator(self.random_state)
        states = state_names(whole_number("max_states", self.max_states, 1))
        stopping = Stopping(whole_number("max_iter", self.max_iter, 1), float(self.tol))
        batch_rows = None if self.batch_rows is None else whole_number("batch_rows", self.batch_rows, 1)
        training = self._training(self.emission, self.prior or "weak", X, y, lengths, progress)
        emission, data = training.config.emission, training.data
        prior = noise_prior(emission, data, self.n_jobs) if self.prior is None else as_prior(self.prior)
        config = replace(training.config, states=states, prior=replace(prior, weak=True), stopping=Stopping(0))
        with single_threaded_blas():
            problem = build_problem(config, data, None)
            ascent = Ascent(problem, stopping)
            first = problem if batch_rows is None else sampled(problem, rng)
            expected = first.batch.e_step(solve(first, rng, quick=True).run.parameters, problem.rules)
            fit = ascent.pruned(first.batch, ascent.climb(first.batch, expected))
            if batch_rows is not None:
                fit = ascent.stochastic(fit.expected, first.batch.rows, batch_rows, rng)

        rows, means = occupancy(fit.expected), ascent.means(fit.expected)
        order = standard_order(means)
        used = order[rows[order] >= min(EMPTY_ROWS, rows.max())]
        start, transitions = means.chain.start[used], means.chain.transitions[np.ix_(used, used)]
        model = HMM(
            emission=means.emission.take_states(used),
            start=start / start.sum(),
            transitions=transitions / transitions.sum(axis=1, keepdims=True),
            prepare=self.prepare,
            n_jobs=self.n_jobs,
        )
        model.reset(training.source)
        self.n_states_, self.occupancy_, self.model_ = len(used), np.sort(rows)[::-1] / rows.sum(), model
        self.bound_, self.history_, self.n_features_in_ = fit.history[-1], fit.history, model.n_features_in_
        return self
