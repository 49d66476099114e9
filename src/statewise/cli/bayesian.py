"""Fits by sampling. Each gives an ordinary model, and tables that describe the posterior."""

from typing import Any

import polars as pl

from statewise.cli.messages import note
from statewise.cli.parts import Part
from statewise.data import Sequences
from statewise.hmm import HMM
from statewise.learn.problem import Progress
from statewise.posterior import StickyHDP, sample_posterior


def by_gibbs(
    model: HMM, data: Sequences, labels: str | None, progress: Progress | None, **schedule: int
) -> tuple[HMM, list[Part]]:
    """The posterior mean, and an interval for each value."""
    posterior = sample_posterior(model, data, labels, random_state=model.random_state, progress=progress, **schedule)
    if not posterior.converged:
        note("Warning: the chains have not mixed, so doubt the intervals. Raise --draws, or try fewer states.")
    table = posterior.summary()
    if table.width:
        table = table.with_columns(pl.col("index").cast(pl.List(pl.String)).list.join(" "))
    return posterior.model, [Part("posterior", table, "Posterior, with 90% intervals")]


def by_hdp(model: HMM, data: Sequences, progress: Progress | None, **settings: Any) -> tuple[HMM, list[Part]]:
    """A model with the likeliest number of states, and the probability of each number."""
    shared = {name: getattr(model, name) for name in ("prepare", "random_state", "n_jobs")}
    fitted = StickyHDP(model.emission, **shared, **settings).fit(data, progress=progress)
    if fitted.n_states_ == fitted.max_states:
        note("Warning: every state that was allowed is in use, so there may be more. Raise --max-states.")
    return fitted.model_, [Part("state_counts", fitted.counts_, "How many states")]
