"""The parametric bootstrap: simulate data like the real data from a fitted model, and fit it again."""

import copy
from collections.abc import Iterator
from dataclasses import replace
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from statewise.data import Data, Sequences, as_sequences
from statewise.emissions.columns import column_places, input_columns, sample_rows
from statewise.engine import EmissionLikelihood, Inference, Workspace
from statewise.engine.threads import single_threaded_blas
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import Run, Stopping, run_em
from statewise.learn.problem import build_problem
from statewise.learn.quasi_newton import climb, needs_finish
from statewise.learn.search import solve
from statewise.learn.states import are_interchangeable
from statewise.priors import Rules
from statewise.validation import Lengths, Seed, generator, whole_number

if TYPE_CHECKING:
    from statewise.hmm import HMM

_REFIT_STEPS = 500
_REFIT_GAIN = 1e-4  # nats; a step that gains less moves an estimate by about a hundredth of its error


class LikelihoodRatio(NamedTuple):
    """The result of `likelihood_ratio_test`.

    Attributes
    ----------
    statistic : float
        Twice the log-likelihood that one more state gains.
    p_value : float
        The share of data sets, the real one included, in which it gains at least as much.
    simulated : ndarray of shape (samples,)
        The statistic in each simulated data set.
    """

    statistic: float
    p_value: float
    simulated: np.ndarray


class _NoEvidence(EmissionLikelihood):
    """Rows that say nothing, so that a path drawn from the posterior follows the chain alone."""

    def __init__(self, states: int) -> None:
        self.states = states

    def log_densities(self, rows: np.ndarray, out: np.ndarray, space: Workspace, fitting: bool) -> None:
        out[:] = 0.0


def simulated(batch: Batch, parameters: Parameters, rng: np.random.Generator) -> Batch:
    """A batch drawn from the model, with the lengths, inputs and missing cells of `batch`."""
    (chain, emission), shown = parameters, batch.shown
    graph, inference = chain.graph(batch.inputs), Inference(shown.offsets, None, batch.n_jobs)
    path = inference.sample_path(graph, _NoEvidence(len(chain.owners)), rng.random(batch.rows), graph.shown)[1]
    places = column_places("inputs", input_columns(emission), shown.columns, shown.n_columns)
    inputs, pieces = np.nan_to_num(shown.values[:, places]), []
    for begin, end in pairwise(shown.offsets if emission.history else [0, batch.rows]):
        pieces.append(sample_rows(emission, path[begin:end], rng, inputs[begin:end] if places else None))
    drawn = as_sequences(np.concatenate(pieces), symbols=emission.takes_symbols)
    values = np.where(np.isnan(shown.values), np.nan, drawn.values)
    other = copy.copy(batch)
    other.shown = Sequences.stacked(values, shown.lengths, shown.columns, drawn.levels)
    other.data, other.encoded = other.shown if batch.inputs is None else batch.data, emission.encode(other.shown)
    return other


def _refit(batch: Batch, parameters: Parameters, rules: Rules) -> Parameters:
    """The optimum nearest to `parameters`, whose states therefore keep their meaning."""
    run = run_em(batch, Run(parameters), rules, Stopping(_REFIT_STEPS, _REFIT_GAIN / batch.rows))
    if needs_finish(parameters, rules):
        climb(batch, run, rules)
    return run.parameters


def refits(
    batch: Batch, parameters: Parameters, rules: Rules, samples: int, rng: np.random.Generator
) -> Iterator[Parameters]:
    """The estimate from each of so many simulated data sets."""
    for _ in range(samples):
        yield _refit(simulated(batch, parameters, rng), parameters, rules)


def likelihood_ratio_test(
    model: "HMM", X: Data, samples: int = 199, *, lengths: Lengths = None, random_state: Seed = 0
) -> LikelihoodRatio:
    """Test whether the data needs one more state than a fitted model has, by a parametric bootstrap.

    The statistic has no chi-squared distribution, so both models are also fitted to data simulated from this one.

    Parameters
    ----------
    model : HMM
        Fitted to `X`, with nothing given that tells its states apart.
    X : array, frame, Sequences, or a list of sequences
        Of shape (rows, columns) for one sequence.
    samples : int, default 199
        How many data sets to simulate. The p-value is at least 1 / (samples + 1).
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` stacks several.
    random_state : int or Generator, default 0
        Seeds the simulation and the searches.

    Returns
    -------
    LikelihoodRatio
        It has `statistic`, `p_value` and `simulated`.

    Examples
    --------
    >>> x = np.repeat([0.0, 5.0, 0.0], 40) + np.random.default_rng(0).normal(size=120)
    >>> sw.likelihood_ratio_test(sw.HMM(1).fit(x), x, samples=9).p_value
    0.1
    """
    view, rng, samples = model.view(), generator(random_state), whole_number("samples", samples, 1)
    data, config, count = view.sequences(X, lengths), model.spec().training(X, None, lengths).config, len(view.states)
    blank = view.emission.replace(**dict.fromkeys(view.emission.given().keys() - config.emission.given().keys()))
    config = replace(config, states=list(range(count)), named=config.named and bool(view.frozen | view.shared))
    fewer = build_problem(replace(config, emission=blank), data, None)
    if not are_interchangeable(fewer) or len(view.chain.owners) > count:
        raise InputError("this model's arguments describe particular states, so it has no form with one more")
    grown = blank.take_states(np.append(np.arange(count), 0))
    more = build_problem(replace(config, states=list(range(count + 1)), emission=grown), data, None)

    def statistic(batch: Batch) -> float:
        small = _refit(batch, view.parameters, fewer.rules)
        large = solve(replace(more, batch=batch), rng, [small], quick=True).run
        if needs_finish(large.parameters, more.rules):
            climb(batch, large, more.rules)
        return max(2 * (batch.score(large.parameters) - batch.score(small)), 0.0)

    with single_threaded_blas():
        observed = statistic(fewer.batch)
        found = np.array([statistic(simulated(fewer.batch, view.parameters, rng)) for _ in range(samples)])
    return LikelihoodRatio(observed, (1 + int((found >= observed).sum())) / (1 + samples), found)
