"""The table of estimates, with standard errors and intervals."""

import warnings
from collections.abc import Mapping

import numpy as np
import polars as pl
from numpy.typing import ArrayLike
from scipy.special import expit, ndtri

from statewise.analysis.bootstrap import refits
from statewise.analysis.forecast import tails_of
from statewise.analysis.information import observed_information
from statewise.analysis.quantities import FROZEN, chain_quantities, input_grid, input_quantities, parameter_quantities
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.gradient import LogLikelihood, differences
from statewise.model import ModelView

AT_BOUNDARY, NOT_IDENTIFIED = "at a boundary", "not identified"

_WHAT = ("parameter", "state", "term")
_MOST_PARAMETERS = 2_000  # each costs two passes over the data, and a row and a column of the information
_FOLLOWS = 0.5  # a quantity is at a boundary if it moves at least half as fast as the coordinates that are
_LEANS = 0.05  # the cosine to a flat direction above which a quantity is not identified
_SHORT = 0.5  # nats for each parameter; data that a model was not fitted to leaves about this much


class _Scales:
    """For each quantity, the scale on which its range is the whole line: logit, log, or its own."""

    def __init__(self, least: np.ndarray, most: np.ndarray) -> None:
        self.least, self.is_share, self.is_positive = least, np.isfinite(most), np.isfinite(least)

    def slopes(self, values: np.ndarray) -> np.ndarray:
        """The derivative of each value in its place on the scale."""
        return np.where(self.is_positive, (values - self.least) * np.where(self.is_share, 1 - values, 1.0), 1.0)

    def moved(self, values: np.ndarray, steps: np.ndarray) -> np.ndarray:
        """The values after these steps along the scale."""
        shares = expit(np.log(values / (1 - values)) + steps)
        positive = self.least + (values - self.least) * np.exp(steps)
        return np.where(self.is_share, shares, np.where(self.is_positive, positive, values + steps))


def estimate_table(
    view: ModelView,
    batch: Batch,
    level: float,
    at: Mapping[str | int, ArrayLike] | None,
    samples: int,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """`HMM.estimates`, which describes the arguments. `samples` is the size of the bootstrap, or 0 for none."""
    tails = tails_of(level)
    if (count := view.n_parameters) > _MOST_PARAMETERS:
        raise InputError(f"estimates takes at most {_MOST_PARAMETERS:,} free parameters, and this model has {count:,}")
    if samples and batch.labels is not None:
        raise InputError("the bootstrap cannot simulate labels: leave out y, or bootstrap")
    rules, inputs = view.rules(batch), dict[str, np.ndarray]()
    likelihood = LogLikelihood(batch, view.parameters, rules)
    coordinates = likelihood.coordinates
    if at is None:
        groups = [
            parameter_quantities(coordinates.blocks, view.chain, rules),
            chain_quantities(view.chain, view.states),
        ]
    else:
        inputs, design = input_grid(view.chain, at)
        groups = [input_quantities(view.chain, view.states, design)]
    lines = [line for group in groups for line in group.lines]

    def measure(parameters: Parameters) -> np.ndarray:
        return np.concatenate([group.of(parameters) for group in groups])

    information, origin = observed_information(likelihood), np.zeros(coordinates.size)
    if information.shortfall > _SHORT * max(coordinates.size, 2):
        warnings.warn(
            f"the log-likelihood of X is about {information.shortfall:.3g} below its maximum, where these errors hold: "
            "give the data and labels of the fit, and fit with a weak prior or none, and a smaller tol",
            stacklevel=3,
        )
    with np.errstate(all="ignore"):  # quantities at the edge of their range give NaN, and a note in the end
        values, scales = measure(view.parameters), _Scales(*np.array([(line.least, line.most) for line in lines]).T)
        jacobian = differences(
            lambda point: measure(coordinates.at(point)), origin, likelihood.steps, range(len(origin))
        )
        jacobian = jacobian.reshape(len(origin), len(lines)).T / scales.slopes(values)[:, None]
        spreads = np.linalg.norm(jacobian @ information.root, axis=1)
        errors, reach = spreads * scales.slopes(values), ndtri(tails[1]) * spreads
        lows, highs = scales.moved(values, -reach), scales.moved(values, reach)
        scaled = jacobian * information.units
        is_flat = np.linalg.norm(scaled @ information.flat, axis=1) > _LEANS * np.linalg.norm(scaled, axis=1)
        is_edge = (np.abs(jacobian[:, information.at_boundary]).sum(axis=1) > _FOLLOWS) | ~(spreads > 0)
    if samples:
        draws = np.array([measure(parameters) for parameters in refits(batch, view.parameters, rules, samples, rng)])
        turns = np.round((draws - values) / (2 * np.pi))
        draws = np.where([line.is_angle for line in lines], draws - 2 * np.pi * turns, draws)
        errors, (lows, highs) = draws.std(axis=0, ddof=1), np.quantile(draws, tails, axis=0)

    is_fixed = np.array([line.note == FROZEN for line in lines]) | (~jacobian.any(axis=1) & np.isfinite(spreads))
    reasons = np.select([is_fixed, is_flat, is_edge], [FROZEN, NOT_IDENTIFIED, AT_BOUNDARY], "")
    figures = {"error": errors, "low": lows, "high": highs}
    table = pl.DataFrame(
        {
            **{_apart(name): np.repeat(column, len(lines) // len(column)) for name, column in inputs.items()},
            **{name: pl.Series([getattr(line, name) for line in lines], dtype=pl.String) for name in _WHAT},
            "estimate": values,
            **{
                name: pl.Series(np.where(reasons == "", each, np.nan), nan_to_null=True)
                for name, each in figures.items()
            },
            "note": pl.Series(
                [str(why) or line.note for why, line in zip(reasons, lines, strict=True)], dtype=pl.String
            ),
        }
    )
    # A derived figure that no parameter moves was not estimated, or is only counted from the data.
    is_derived = np.arange(len(lines)) >= len(groups[0].lines)
    return table.filter(~(is_derived & is_fixed))


def _apart(name: str) -> str:
    """An input's name, changed if the table has such a column of its own."""
    return f"input {name}" if name in (*_WHAT, "estimate", "error", "low", "high", "note") else name
