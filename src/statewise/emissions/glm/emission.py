"""The emission that `Regression` becomes when its family is not Gaussian."""

from collections.abc import Hashable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from scipy import special, stats

from statewise.data import Sequences
from statewise.emissions.alphabet import Alphabet
from statewise.emissions.base import (
    UNSET,
    Argument,
    Array,
    Emission,
    Encoded,
    Inputs,
    refuse_priors,
    require_columns,
)
from statewise.emissions.columns import Keys, take_columns
from statewise.emissions.conditional import Conditional, input_values
from statewise.emissions.exponential import require_family
from statewise.emissions.families import Bernoulli, Poisson
from statewise.emissions.glm.likelihood import FAMILIES, GLMLikelihood, centred, newton_step, slope
from statewise.emissions.optional import Residuals
from statewise.emissions.predictive import DRAWS, Predictive, StateForecast
from statewise.emissions.residuals import Tails, mixed_residuals, spread_residuals, symbol_tails, tails_of
from statewise.engine import EmissionLikelihood, Statistics
from statewise.engine.simulation import pick
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.priors import Parameter, Rules
from statewise.validation import Shapes, require_choice

_PRECISION = 1 / 5**2  # of the weak prior: 5 units of log-odds for a deviation of an input would be near certainty
_SEEDING_STEPS = 3  # damped Newton steps on a guess at the states, enough for them to differ


@dataclass(eq=False, repr=False)
class GeneralisedLinear(Conditional, tag="GeneralisedLinear"):
    """Flags, counts or symbols whose log-odds or log-rates are linear in the inputs. The arguments are `Regression`'s."""

    inputs: Argument[str | int | Sequence[str | int], Keys] = UNSET
    family: str = "bernoulli"
    _: KW_ONLY
    intercepts: Array = UNSET
    coefficients: Array = UNSET
    symbols: Argument[int | Sequence[Hashable] | np.ndarray | None, np.ndarray] = UNSET
    columns: Sequence[str] | None = None

    parameters = ("intercepts", "coefficients")

    @property
    def _is_categorical(self) -> bool:
        return self.family == "categorical"

    def checked(self) -> Self:
        require_choice("family", self.family, FAMILIES)
        if self.symbols is not None and not self._is_categorical:
            raise InputError(f"symbols belong to family='categorical', not {self.family!r}")
        symbols = None if self.symbols is None else Alphabet(self.symbols).symbols
        outputs = "symbols" if self._is_categorical else "columns"
        shapes = Shapes(inputs=len(self.input_columns), symbols=None if symbols is None else len(symbols))
        values = {
            "intercepts": shapes.check("intercepts", self.intercepts, "states", outputs),
            "coefficients": shapes.check("coefficients", self.coefficients, "states", outputs, "inputs"),
        }
        if "symbols" in shapes.sizes:  # the first symbol is the reference
            symbols = np.arange(shapes.sizes["symbols"]) if symbols is None else symbols
            values = {name: None if value is None else value - value[:, :1] for name, value in values.items()}
        return self.replace(inputs=self.input_columns, symbols=symbols, **values)

    def symbol_columns(self, names: Sequence[str]) -> list[list[int]]:
        """The target, if it is categorical."""
        return [self.target_places(names, len(names))] if self._is_categorical else []

    def _parted(self, data: Sequences) -> tuple[Sequences, Sequences]:
        """The inputs, and the targets."""
        names, count = data.columns or self.columns, len(self.inputs)
        require_columns(data, None if names is None else len(names))
        order = self._order(names, data.n_columns)
        if self._is_categorical and len(order) > count + 1:
            raise InputError(
                f"a categorical Regression has one target, not {len(order) - count}; for several use Mixed"
            )
        if self.given() and not self._is_categorical:
            require_columns(data, count + next(iter(self.given().values())).shape[1])
        inputs = take_columns(data, order[:count], names)
        inputs.require_numbers()
        inputs.require_finite()
        return inputs, take_columns(data, order[count:], names)

    def adapted(self, data: Sequences) -> Self:
        named = super().adapted(data)
        if self._is_categorical and self.symbols is None:
            return named.replace(symbols=Alphabet.of(named._parted(data)[1]).symbols)
        return named

    def shared_across(self, data: Sequences, others: Sequence[Emission]) -> Self:
        """A copy whose symbols, if they are open, are those of the data of all labels."""
        return self.checked().adapted(data)

    def _outputs(self, targets: Sequences) -> np.ndarray:
        """(rows, outputs), with NaN where they are missing. A symbol is a 1 among zeros."""
        if self._is_categorical:
            check_memory(8 * 3 * targets.n_rows * len(self.symbols), f"a regression on {len(self.symbols):,} symbols")
            coded = Alphabet(self.symbols).find(targets, allow_unknown=False)
            places = coded.places[coded.codes][:, None]
            return np.where(places >= 0, places == np.arange(len(self.symbols)), np.nan)
        require_family(targets, Poisson() if self.family == "poisson" else Bernoulli(), f"a {self.family} Regression")
        return targets.values

    def _encode(self, data: Sequences) -> np.ndarray:
        """The table that `GLMLikelihood` reads."""
        inputs, targets = self._parted(data)
        outputs = self._outputs(targets)
        scored = ~np.isnan(outputs) & ~np.isnan(inputs.values).any(axis=1, keepdims=True)
        outputs = np.where(scored, outputs, 0.0)
        fixed = -special.gammaln(outputs + 1).sum(axis=1) if self.family == "poisson" else np.zeros(data.n_rows)
        return np.column_stack([np.ones(data.n_rows), np.nan_to_num(inputs.values), outputs, scored, fixed])

    def _weights(self, centre: np.ndarray) -> np.ndarray:
        return np.concatenate([(self.intercepts + self.coefficients @ centre)[..., None], self.coefficients], axis=2)

    def _with_weights(self, weights: np.ndarray, centre: np.ndarray) -> Self:
        return self.replace(
            intercepts=weights[..., 0] - weights[..., 1:] @ centre, coefficients=weights[..., 1:].copy()
        )

    def _likelihood(self, encoded: np.ndarray, rules: Rules | None) -> EmissionLikelihood:
        centre = (rules.anchor if rules else {}).get("centre", np.zeros(len(self.inputs)))
        likelihood = GLMLikelihood(self.family, self._weights(centre), encoded, centre)
        likelihood.is_uncentred = rules is not None and "centre" not in rules.anchor
        return likelihood

    def anchor(self, head: Sequences) -> Statistics:
        """A "centre" of the inputs, so that their offsets cost no digits."""
        return {"centre": np.ma.median(np.ma.masked_invalid(self._parted(head)[0].values), axis=0).filled(0.0)}

    def _survey(self, encoded: np.ndarray, rules: Rules, n_jobs: int | None) -> Statistics:
        refuse_priors(self, rules)
        count = len(self.inputs) + 1
        outputs, scored = np.split(encoded[:, count:-1], 2, axis=1)
        size = count * outputs.shape[1] if self._is_categorical else count
        check_memory(8 * 16 * len(rules.states) * size**2, f"fitting regressions with {size:,} coefficients")
        terms = encoded[scored.any(axis=1), :count] - np.append(0.0, rules.anchor["centre"])
        return {"squares": terms.T @ terms, "outputs": outputs.sum(axis=0), "rows": scored.sum(axis=0)}

    def _standard(self, rules: Rules) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean products of the terms; the weak prior's precision for one output; and its (outputs, terms) mode."""

        def derive() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            if not rules.survey["rows"].all():
                raise InputError("a target of Regression has no value in the rows that have all the inputs")
            squares = rules.survey["squares"] / rules.survey["squares"][0, 0]
            variances = np.diag(squares)[1:] - squares[0, 1:] ** 2
            standard = np.diag(np.sqrt(np.append(1.0, np.where(variances > 0, variances, 1.0))))
            standard[0] = squares[0]  # takes weights to the predictor at the mean inputs, and slopes for a deviation
            means = (rules.survey["outputs"] + 0.5) / (rules.survey["rows"] + 1)
            pooled = special.logit(means) if self.family == "bernoulli" else np.log(means)
            mode = np.outer(pooled - pooled[0] * self._is_categorical, np.eye(len(squares))[0])
            return squares, _PRECISION * standard.T @ standard, mode

        return rules.once("standard", derive)

    def initial(self, data: Sequences, states: int, rules: Rules) -> Self:
        return self._with_weights(np.tile(self._standard(rules)[2], (states, 1, 1)), rules.anchor["centre"])

    def seeded(
        self, encoded: Encoded, offsets: np.ndarray, path: np.ndarray, rules: Rules, rng: np.random.Generator
    ) -> Self:
        fitted = self
        for _ in range(_SEEDING_STEPS):
            fitted = Emission.seeded(fitted, encoded, offsets, path, rules, rng)
        return fitted

    def _directions(self, rules: Rules) -> tuple[np.ndarray, np.ndarray]:
        """For a group of outputs: the weights' free directions, as columns in standard units; the prior's precision."""
        (_, precision, mode), centre = self._standard(rules), rules.anchor["centre"]
        basis, together = np.eye(len(precision)), np.eye(len(mode) if self._is_categorical else 1)
        if "intercepts" in rules.frozen:  # they hold at inputs of zero, not at the centre
            basis[0, 1:] = centre
        free = ["intercepts" not in rules.frozen] + ["coefficients" not in rules.frozen] * len(centre)
        basis = np.kron(together[:, int(self._is_categorical) :], (basis / np.sqrt(np.diag(precision)))[:, free])
        return basis, rules.prior.weak * np.kron(together, precision)

    def maximise(self, statistics: Statistics, rules: Rules) -> Self:
        """One damped Newton step."""
        (squares, _, mode), centre = self._standard(rules), rules.anchor["centre"]
        basis, precision = rules.once("directions", lambda: self._directions(rules))
        (curvature, pull), weights = centred(statistics, centre), self._weights(centre)
        gradient = slope(curvature, pull, weights) - (weights - mode).reshape(pull.shape) @ precision
        return self._with_weights(weights + newton_step(curvature + precision, gradient, basis, squares), centre)

    def log_prior(self, rules: Rules) -> float:
        _, precision, mode = self._standard(rules)
        misses = self._weights(rules.anchor["centre"]) - mode
        return float(-0.5 * rules.prior.weak * np.vdot(misses @ precision, misses))

    def declare(self, rules: Rules) -> dict[str, Parameter]:
        """The intercepts and coefficients. Those of the first symbol stay at zero."""
        count, is_categorical = self.intercepts.shape[1], self._is_categorical
        labels = self._labels(rules, len(self.inputs) + (1 if is_categorical else count))
        labels |= {"symbol": self.symbols.tolist()} if is_categorical else {}
        axes, free = ("state", "symbol" if is_categorical else "column"), np.arange(count) >= is_categorical
        return {
            "intercepts": Parameter(self.intercepts, "real", axes, labels, free),
            "coefficients": Parameter(self.coefficients, "real", (*axes, "input"), labels, free[:, None]),
        }

    def gradient(self, statistics: Statistics, rules: Rules) -> dict[str, np.ndarray]:
        """The log-likelihood's derivative in each parameter."""
        weights = self._weights(centre := rules.anchor["centre"])
        found = slope(*centred(statistics, centre), weights).reshape(weights.shape)
        return {"intercepts": found[..., 0], "coefficients": found[..., 1:] + found[..., :1] * centre}

    def parameter_counts(self) -> dict[str, int]:
        return {name: value[:, int(self._is_categorical) :].size for name, value in self.given().items()}

    def _means(self, inputs: np.ndarray) -> np.ndarray:
        """(rows, states, outputs)."""
        linear = self.intercepts + np.einsum("ri,kdi->rkd", inputs, self.coefficients)
        if self._is_categorical:
            return np.asarray(special.softmax(linear, axis=2))
        return np.asarray(np.exp(linear) if self.family == "poisson" else special.expit(linear))

    def _draw(self, means: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """(rows, targets) for these (rows, outputs) means."""
        if self._is_categorical:
            return np.asarray(self.symbols[pick(means, np.arange(len(means)), rng), None])
        return rng.poisson(means) if self.family == "poisson" else rng.binomial(1, means)

    def _sample(self, states: np.ndarray, rng: np.random.Generator, given: np.ndarray) -> np.ndarray:
        targets = self._draw(self._means(given)[np.arange(len(states)), states], rng)
        return np.hstack([given, targets], dtype=object if targets.dtype.kind in "OU" else float)

    def residuals(self, data: Sequences, predicted: np.ndarray, n_jobs: int | None) -> Residuals:
        """One-step residuals, given each row's (rows, states) `predicted` probabilities. Inputs have none."""
        inputs, targets = self._parted(data)
        outputs, means = self._outputs(targets), self._means(inputs.values)

        def tails(state: int) -> Tails:
            if self._is_categorical:
                places = np.where(np.isnan(outputs[:, 0]), -1, outputs.argmax(axis=1))
                return symbol_tails(means[:, state], places, np.arange(len(places)))
            return tails_of(stats.poisson if self.family == "poisson" else stats.bernoulli, outputs, means[:, state])

        errors = outputs - np.einsum("rk,rkd->rd", predicted, means)
        found = mixed_residuals(errors[:, :1] * np.nan if self._is_categorical else errors, predicted, tails)
        return spread_residuals(found, self.target_places(data.columns, data.n_columns), data.n_columns)

    def predictive(self, data: Sequences, future: StateForecast, inputs: Inputs) -> Predictive:
        """The distribution of the targets after each sequence, given the (steps, inputs) future `inputs`."""
        return _GLMPredictive(self, self._means(input_values(inputs, self.inputs, future.steps)), future.probabilities)

    def profile(self) -> dict[str, np.ndarray]:
        figures = {"intercept": self.intercepts}
        figures |= {f"slope on {key}": self.coefficients[:, :, index] for index, key in enumerate(self.inputs)}
        if not self._is_categorical:
            return figures
        others = list(enumerate(self.symbols.tolist()))[len(self.symbols) > 1 :]
        return {f"{symbol}: {name}": value[:, [place]] for place, symbol in others for name, value in figures.items()}


class _GLMPredictive(Predictive):
    """`means` is (steps, states, outputs), and `probabilities` (sequences, steps, states)."""

    def __init__(self, emission: GeneralisedLinear, means: np.ndarray, probabilities: np.ndarray) -> None:
        self.emission, self.means, self.probabilities = emission, means, probabilities
        mixed = np.einsum("stk,tkd->std", probabilities, means)
        if emission.family == "categorical":
            self.symbols, self.symbol_probabilities = emission.symbols, mixed
        else:
            variances = means if emission.family == "poisson" else means * (1 - means)
            spread = variances + (means - mixed[:, :, None]) ** 2
            self.mean, self.variance = mixed, np.einsum("stk,stkd->std", probabilities, spread)

    def quantiles(self, sequence: int, levels: np.ndarray) -> np.ndarray:
        """(levels, steps, targets) quantiles, from a seeded sample."""
        if self.mean is None:
            raise InputError("symbols have no interval: read the forecast's symbol_probabilities")
        rng, weights = np.random.default_rng(0), self.probabilities[sequence]
        draws = (
            self.emission._draw(means[pick(weights, np.full(DRAWS, step), rng)], rng)
            for step, means in enumerate(self.means)
        )
        return np.stack([np.quantile(rows, levels, axis=0, method="inverted_cdf") for rows in draws], axis=1)
