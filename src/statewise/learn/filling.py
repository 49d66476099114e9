"""Random draws in place of missing cells, for the search, where integrating them out would cost too much."""

import numpy as np

from statewise.chain import ChainArguments
from statewise.data import Sequences
from statewise.emissions import Autoregressive, Emission
from statewise.learn.baum_welch import Stopping
from statewise.learn.problem import FitConfig, build_problem
from statewise.priors import Prior

_COSTLY_RATIO, _COSTLY_WORK = 10, 1e8  # times the work on complete rows, and multiply-adds for each state and step
_SWEEPS = 10  # of stochastic EM; the draws only have to lead the search to the right optimum
_MOST_LAGS = 2  # the work of a draw grows with their square
_READINGS_PER_SLOPE = 20  # with fewer, the draws follow overfitted slopes, and so show lags that the data lacks
_ROWS_AT_ONCE = 1_000  # bounds the memory of a draw


def has_costly_gaps(data: Sequences, emission: Emission, lags: int) -> bool:
    """Whether missing cells would dominate an E-step: a row's work grows with the cube of their number."""
    covariance, columns = getattr(emission, "covariance", None), data.n_columns
    if covariance is None or data.levels or not (lags or covariance in ("full", "tied")):
        return False
    missing = np.isnan(data.values).sum(axis=1)
    in_design = np.convolve(missing, np.ones(lags + 1))[: len(missing)][missing < columns]
    work = in_design**2 @ (in_design + columns)
    return bool(work > max(_COSTLY_WORK, _COSTLY_RATIO * data.n_rows * columns**2 * (lags + 1)))


def affordable(data: Sequences, emission: Emission, lags: int, rng: np.random.Generator) -> Sequences:
    """`data` itself or, if its gaps are costly, a copy with draws from one autoregression in them. Empty rows stay."""
    if not has_costly_gaps(data, emission, lags) or np.isnan(data.values).all(axis=0).any():
        return data
    readings = int(np.count_nonzero(~np.isnan(data.values))) // data.n_columns
    single = Autoregressive(min(lags, _MOST_LAGS, readings // (_READINGS_PER_SLOPE * data.n_columns)))
    problem = build_problem(
        FitConfig([0], False, ChainArguments(), single, Prior(), frozenset(), Stopping(0)), data, None
    )
    single, path = problem.neutral.emission, np.zeros(data.n_rows, int)  # type: ignore[assignment]
    conjugate, parts = single.conjugate(problem.rules), []
    for begin in range(0, data.n_rows, _ROWS_AT_ONCE):
        lengths = np.diff(np.unique(np.clip(data.offsets, begin, begin + _ROWS_AT_ONCE)))
        part = Sequences.stacked(data.values[begin : begin + _ROWS_AT_ONCE], lengths)
        parts.append((part, conjugate.missing_cells(part)))
    for _ in range(_SWEEPS):
        values = np.vstack([(part if gaps is None else gaps.filled(single, path, rng)).values for part, gaps in parts])
        single = single.seeded(data.with_values(values, data.columns), data.offsets, path, problem.rules, rng)
    values[np.isnan(data.values).all(axis=1)] = np.nan
    return Sequences.stacked(values, data.lengths, data.columns)
