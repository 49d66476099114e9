"""Checks of a model against data, for its summary."""

from dataclasses import dataclass, field, replace

import numpy as np

from statewise.analysis.residuals import one_step_residuals
from statewise.data import Sequences
from statewise.emissions import HasResiduals, HasVariances
from statewise.engine.rowwise import log_densities
from statewise.engine.threads import single_threaded_blas
from statewise.learn.batch import Batch, Parameters, by_named_state
from statewise.learn.checkpoints import fingerprint
from statewise.learn.problem import Problem
from statewise.learn.record import FitRecord
from statewise.storage import Stored

BRIEF_STAY = 5  # rows
_ALIKE = 0.05  # nats a row; states this close take about a hundred rows to tell apart
_TREND_ROWS = 5_000
_TRENDING = 0.85  # of a column's variance that a straight line explains; one step in level reaches 0.75
_FEWEST_ROWS = 30
_QUICK_ROWS, _MANY_STEPS = 20_000, 20  # with either, one more forward pass adds a millisecond, or about 2%


@dataclass
class DataChecks(Stored, tag="DataChecks"):
    """What some data shows of a model. Whatever was not checked is empty."""

    columns: list[str] | None = None  # those that the emission sees
    state_rows: list[float] | None = None  # expected rows in each state
    flicker: float = 0.0  # the share of rows in brief stays
    alike: list[list[int]] = field(default_factory=list)  # pairs of states that emit nearly the same
    residuals: dict[str, list[float]] | None = None  # each column's moments of the pseudo-residuals
    averages: list[list[float]] | None = None  # (states, columns) of the data
    trending: list[int] = field(default_factory=list)  # columns that follow a straight line


def check_fit(problem: Problem, parameters: Parameters, sample: Batch | None) -> DataChecks:
    """Check a new fit on the `sample` of rows that its search ran on, if there was one."""
    shown, checks = problem.batch.shown, DataChecks()
    if sample is not None and problem.batch.inputs is None:
        with single_threaded_blas():
            checks = check_against(Batch(sample.data, parameters, None, problem.batch.n_jobs), parameters)
        if isinstance(parameters.emission, HasVariances) and parameters.chain.graph().may_forget:
            checks.trending = trending_columns(shown)
    return replace(checks, columns=None if shown.columns is None else list(shown.columns))


def checksum(parameters: Parameters) -> str:
    """Changes when the parameters are edited, or learn from more rows."""
    chain, emission = parameters
    return fingerprint(
        np.asarray(each).tobytes() for each in (chain.start, chain.transitions, *emission.given().values())
    )


def with_likelihood(record: FitRecord, problem: Problem, parameters: Parameters, steps: int) -> FitRecord:
    """The record with the log-likelihood of the training data, unless another pass would be much of the fit's cost."""
    batch, is_cheap = problem.batch, problem.batch.rows <= _QUICK_ROWS or steps >= _MANY_STEPS
    if problem.source is not None or batch.labels is not None or problem.config.skip or not (is_cheap and steps):
        return record
    rows = batch.count_informative_rows(parameters.emission.history)
    return replace(record, log_likelihood=batch.score(parameters), scored_rows=rows, checksum=checksum(parameters))


def check_against(batch: Batch, parameters: Parameters) -> DataChecks:
    """The states' use and likeness, and the residuals, in an unlabelled batch. Empty if the model cannot produce it."""
    graph, likelihood = batch.bind(parameters)
    scores, smoothed = batch.inference.smooth(graph, likelihood)
    if not np.isfinite(scores).all():
        return DataChecks()
    chain, offsets = parameters.chain, batch.data.offsets
    shares = by_named_state(smoothed, chain)
    checks = DataChecks(state_rows=shares.sum(axis=0).tolist(), flicker=_flicker(batch.path(parameters)[1], offsets))
    if likelihood.states == shares.shape[1]:
        table = np.maximum(log_densities(likelihood, offsets, batch.n_jobs), -1e100)
        crossed, sizes = smoothed.T @ table, smoothed.sum(axis=0)
        divergences = (np.diag(crossed)[:, None] - crossed) / np.maximum(sizes, 1)[:, None]
        close = (np.abs(divergences + divergences.T) < 2 * _ALIKE) & np.outer(sizes >= 1, sizes >= 1)
        checks.alike = np.argwhere(np.triu(close, 1)).tolist()
    if isinstance(parameters.emission, HasResiduals):
        checks.residuals = _moments(one_step_residuals(batch, parameters).pseudo, offsets)
    if isinstance(parameters.emission, HasVariances):
        values = batch.shown.values
        checks.averages = _ratio(shares.T @ np.nan_to_num(values), shares.T @ ~np.isnan(values)).tolist()
    return checks


def _ratio(top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
    return np.asarray(np.divide(top, bottom, out=np.zeros(np.shape(top)), where=bottom > 0))


def _flicker(path: np.ndarray, offsets: np.ndarray) -> float:
    """The share of rows in brief stays, leaving out those that a sequence's end cuts short."""
    changes = np.append(np.diff(path, prepend=-1) != 0, True)
    changes[offsets] = True
    edges = np.flatnonzero(changes)
    lengths, inner = np.diff(edges), ~np.isin(edges, offsets)
    return float(lengths[(lengths <= BRIEF_STAY) & inner[:-1] & inner[1:]].sum() / len(path))


def _moments(pseudo: np.ndarray, offsets: np.ndarray) -> dict[str, list[float]]:
    cells = np.ascontiguousarray(pseudo.T)  # (columns, rows): sums along a row of memory are far quicker
    present = ~np.isnan(cells)
    counts = np.count_nonzero(present, axis=1)
    mean = _ratio(np.sum(cells, axis=1, where=present), counts)
    centred = np.where(present, cells - mean[:, None], 0.0)
    squares = centred**2
    variance = _ratio(squares.sum(axis=1), counts)
    paired = present[:, 1:] & present[:, :-1]
    paired[:, offsets[1:-1] - 1] = False
    lagged = _ratio(np.sum(centred[:, 1:] * centred[:, :-1], axis=1, where=paired), np.count_nonzero(paired, axis=1))
    varies = variance > 1e-12  # a constant column has nothing to check
    return {
        "rows": counts.tolist(),
        "mean": mean.tolist(),
        "deviation": np.sqrt(variance).tolist(),
        "excess_kurtosis": (varies * (_ratio((squares**2).sum(axis=1), counts * variance**2) - 3)).tolist(),
        "autocorrelation": (varies * _ratio(lagged, variance)).tolist(),
    }


def trending_columns(data: Sequences) -> list[int]:
    """The columns that mostly follow a straight line in each sequence."""
    rows = np.arange(0, data.n_rows, -(-data.n_rows // _TREND_ROWS))
    owners = np.searchsorted(data.offsets, rows, side="right") - 1
    firsts = np.flatnonzero(np.diff(owners, prepend=-1))
    if len(rows) < _FEWEST_ROWS * len(firsts):
        return []
    values, sizes = data.values[rows], np.diff(firsts, append=len(rows))
    present = ~np.isnan(values)

    def centred(cells: np.ndarray) -> np.ndarray:
        cells = np.where(present, cells, 0.0)
        means = _ratio(np.add.reduceat(cells, firsts), np.add.reduceat(present, firsts, dtype=float))
        return np.asarray((cells - np.repeat(means, sizes, axis=0)) * present)

    x, time = centred(values), centred(rows[:, None])
    explained = _ratio(np.add.reduceat(x * time, firsts) ** 2, np.add.reduceat(time**2, firsts)).sum(axis=0)
    return [int(column) for column in np.flatnonzero(_ratio(explained, (x**2).sum(axis=0)) > _TRENDING)]
