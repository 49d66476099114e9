"""The input columns (covariates) that a chain reads from the data, and the start that depends on some."""

from dataclasses import dataclass, field, replace
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import log_softmax

from statewise.chain import softmax
from statewise.data import Data, Sequences, as_sequences
from statewise.data.sequences import held_columns
from statewise.engine import Statistics, add_statistics
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.names import quoted
from statewise.priors import Rules
from statewise.priors.declaration import Parameter
from statewise.storage import Stored
from statewise.validation import Shapes, require_positive

SLOPE_SPREAD = 2.5  # of the weak normal prior, in log-odds per standard deviation: usual for logistic regression


def checked_columns(inputs: Any, name: str = "inputs") -> list[Any]:
    """The names, or the positions, of the input columns."""
    items = list(inputs) if np.iterable(inputs) and not isinstance(inputs, str) else [inputs]
    if items and len(set(map(repr, items))) == len(items):
        if all(isinstance(item, str) for item in items):
            return [str(item) for item in items]
        if all(isinstance(item, Integral) and not isinstance(item, bool) for item in items):
            return [int(item) for item in items]
    raise InputError(f"{name} must be distinct columns, all by name or all by position, not {inputs!r:.200}")


def input_moments(inputs: np.ndarray) -> np.ndarray:
    """The count, mean, variance, minimum and maximum of each column."""
    columns = np.ascontiguousarray(inputs.T)
    known = ~np.isnan(columns)
    counts = np.count_nonzero(known, axis=1)
    means = columns.sum(axis=1, where=known) / np.maximum(counts, 1)
    variances = np.square(columns - means[:, None]).sum(axis=1, where=known) / np.maximum(counts, 1)
    return np.array([counts, means, variances, np.fmin.reduce(columns, axis=1), np.fmax.reduce(columns, axis=1)])


def find_inputs(data: Sequences, keys: list[Any], places: list[int] | None) -> tuple[Sequences, list[int | None]]:
    """These columns of the data, and the place of each among its modelled ones. `places` serve if it has no names."""
    width, named = data.n_columns, isinstance(keys[0], str)
    if named and data.columns is not None:
        found = held_columns(data, keys)
        return data.select(found), [data.columns.index(name) if name in data.columns else None for name in found]
    if (wanted := places if named else keys) is None:
        raise InputError(f"inputs names the columns {keys}, but X has no column names")
    if not all(-width <= place < width for place in wanted):
        raise InputError(f"the inputs are the columns {wanted}, but X has only {width}, counted from 0")
    return data.columns_at([place % width for place in wanted]), [place % width for place in wanted]


@dataclass(eq=False, kw_only=True)
class Covariates:
    """Input columns with slopes on them. A column of text is a term for each of its words but the first, valued 0 or 1.

    A missing input counts as its centre.
    """

    columns: list[Any]
    places: list[int] | None = None  # of named columns in the training data, for data that has no names
    words: dict[int, list[Any]] = field(default_factory=dict)  # of each column of text, by its place in `columns`
    also_emitted: list[str] = field(default_factory=list)  # the columns that the emission needs as predictors
    slopes: np.ndarray  # its last axis has the terms, as the next three do
    centre: np.ndarray
    scale: np.ndarray
    reach: np.ndarray  # how far each term lay from its centre in training, in units of its scale

    _reach_field: ClassVar[str] = "reach"  # a chain with durations has a `reach` of its own

    @property
    def _term_reach(self) -> np.ndarray:
        return np.asarray(getattr(self, self._reach_field))

    @classmethod
    def fields_for(cls, name: str, inputs: Any, shape: tuple[int, ...]) -> dict[str, Any]:
        """The fields for an argument of `HMM`. A dict also gives each column's slopes, about a centre of zero."""
        columns = checked_columns(inputs, name)
        slopes, ones = np.zeros((*shape, len(columns))), np.ones(len(columns))
        for place, (key, given) in enumerate(inputs.items() if isinstance(inputs, dict) else ()):
            slopes[..., place] = Shapes(states=shape[0]).check(f"{name}[{key!r}]", given, *["states"] * len(shape))
        return {"columns": columns, "slopes": slopes, "centre": 0 * ones, "scale": ones, cls._reach_field: ones}

    @property
    def terms(self) -> list[Any]:
        """The names along the last axis of `slopes`."""
        each = (
            [f"{key}={word}" for word in self.words[n][1:]] if n in self.words else [key]
            for n, key in enumerate(self.columns)
        )
        return [name for names in each for name in names]

    def _read(self, data: Sequences) -> tuple[np.ndarray, list[int | None]]:
        """Each row's terms, and the places of the columns that the emission is not to see."""
        table, places = find_inputs(data, self.columns, self.places)
        return self._encoded(table), [
            at for at, key in zip(places, self.columns, strict=True) if key not in self.also_emitted
        ]

    def _encoded(self, table: Sequences) -> np.ndarray:
        table.require_finite()
        if not self.words:
            table.require_numbers()
            return table.values
        parts = []
        for place in range(len(self.columns)):
            column = table.columns_at([place])
            if place in self.words:
                parts.append(_indicators(column, self.words[place]))
            else:
                column.require_numbers()
                parts.append(column.values)
        return np.hstack(parts)

    def _adapted_to(self, data: Sequences, keeps_centre: bool) -> Self:
        """With the places and scale of these inputs and, unless the slopes are given, their words."""
        table, places = find_inputs(data, self.columns, self.places)
        is_placed = isinstance(self.columns[0], str) and None not in places
        own = replace(self, places=[place or 0 for place in places] if is_placed else None)
        if not keeps_centre and table.levels:
            own.words = {place: words.tolist() for place, words in table.levels.items() if _is_text(words)}
            count, cells = len(own.terms), np.prod(self.slopes.shape[:-1]) * len(self.slopes)
            check_memory(8 * (3 * data.n_rows * count + 40 * int(cells) * count**2), f"inputs with {count:,} terms")
            own.slopes = np.zeros((*self.slopes.shape[:-1], count))
        return own._scaled(input_moments(own._encoded(table))[None], keeps_centre)

    def _scaled(self, moments: np.ndarray, keeps_centre: bool) -> Self:
        """A copy with the centre, scale and reach of terms whose parts have these `input_moments`."""
        counts, means, variances, lows, highs = moments.swapaxes(0, 1)
        shares, least, most = counts / np.maximum(counts.sum(axis=0), 1), np.fmin.reduce(lows), np.fmax.reduce(highs)
        mean = (shares * means).sum(axis=0)
        centre = self.centre if keeps_centre else mean
        scale = np.sqrt(np.where(most > least, (shares * (variances + (means - mean) ** 2)).sum(axis=0), 1.0))
        reach = np.nan_to_num(np.maximum(most - centre, centre - least)) / scale
        return replace(self, centre=centre, scale=scale, **{self._reach_field: reach})

    def _checked_fields(self, *shape: int) -> dict[str, Any]:
        columns = checked_columns(self.columns)
        shapes = Shapes(states=shape[0], inputs=len(replace(self, columns=columns).terms), columns=len(columns))
        own = {
            name: shapes.check(name, getattr(self, name), "inputs") for name in ("centre", "scale", self._reach_field)
        }
        require_positive("scale", own["scale"])
        if self.places is not None:
            own["places"] = shapes.check("places", self.places, "columns").astype(int).tolist()
        slopes = shapes.check("slopes", self.slopes, *["states"] * len(shape), "inputs")
        return {**own, "columns": columns, "slopes": slopes}

    def _design(self, terms: np.ndarray) -> np.ndarray:
        """A constant, and the terms standardised."""
        return np.column_stack([np.ones(len(terms)), np.nan_to_num((terms - self.centre) / self.scale)])

    def _log_odds(self, probabilities: np.ndarray) -> np.ndarray:
        """The weights of `_design`, given the probabilities at the centre."""
        intercepts = np.log(np.maximum(probabilities, np.finfo(float).tiny))
        return np.concatenate([intercepts[..., None], self.slopes * self.scale], axis=-1)

    def _slope_prior(self, rules: Rules) -> float:
        return -0.5 * rules.prior.weak * float(np.square(self.slopes * self.scale / SLOPE_SPREAD).sum())

    def _slope_ridge(self, rules: Rules, outcomes: int) -> np.ndarray:
        """The curvature of `_slope_prior` in the weights of so many outcomes."""
        return np.diag(np.tile(np.arange(len(self.centre) + 1) > 0, outcomes) * rules.prior.weak / SLOPE_SPREAD**2)


def given_terms(readers: list[Covariates], inputs: Data | None, rows: int) -> list[np.ndarray]:
    """Each reader's terms in the table of so many rows that a user gave to `sample` or `forecast`."""
    if not (keys := list(dict.fromkeys(key for each in readers for key in each.columns))):
        return []
    if inputs is None:
        raise InputError(f"the transitions depend on the columns {keys}: give their values as inputs")
    table = as_sequences(inputs, columns=keys if all(isinstance(key, str) for key in keys) else None)
    if table.values.shape != (rows, len(keys)):
        raise InputError(f"inputs has the shape {table.values.shape}, but must be {(rows, len(keys))}")
    return [each._encoded(table.columns_at(list(map(keys.index, each.columns)))) for each in readers]


def separated(
    data: Sequences, read: list[tuple[np.ndarray, list[int | None]]], looks_ahead: bool
) -> tuple[Sequences, np.ndarray]:
    """The columns that are left to the emission, and the chain's inputs, from the terms and places that were `read`."""
    taken = {place for _, places in read for place in places}
    if not (left := [place for place in range(data.n_columns) if place not in taken]):
        raise InputError("every column of X is an input, so the states have nothing to emit")
    shown = data if len(left) == data.n_columns else data.columns_at(left)
    return shown, stacked([terms for terms, _ in read], data.offsets, looks_ahead)


def stacked(parts: list[np.ndarray], offsets: np.ndarray, looks_ahead: bool) -> np.ndarray:
    """Terms side by side. A chain that looks ahead also gets a mark on each sequence's last row."""
    if looks_ahead:
        parts = [*parts, np.zeros((offsets[-1], 1))]
        parts[-1][offsets[1:] - 1] = 1.0
    return parts[0] if len(parts) == 1 else np.vstack([part.T for part in parts]).T  # columns stay contiguous


def _is_text(words: np.ndarray) -> bool:
    """False for numbers with a stray word among them, which are refused."""
    are_numbers = [str(word).lstrip("+-").replace(".", "", 1).isdigit() for word in words]
    return all(are_numbers) or not any(are_numbers)


def _indicators(column: Sequences, words: list[Any]) -> np.ndarray:
    codes, found = column.values[:, 0], column.levels.get(0, np.array([])).tolist()
    table = np.array([[each == word for word in words] for each in [*found, None]], float)
    rows = table[np.where(np.isnan(codes) | (not found), -1, codes).astype(int)]
    if (unknown := ~np.isnan(codes) & ~rows.any(axis=1)).any():
        value = found[int(codes[unknown][0])] if found else codes[unknown][0]
        raise InputError(
            f"{column.locate(int(unknown.argmax()), 0)} holds {quoted(value)}, but the model knows only {words!r:.200}"
        )
    return np.where(np.isnan(codes)[:, None], np.nan, rows[:, 1:])


@dataclass(eq=False, kw_only=True)
class StartInputs(Covariates, Stored, tag="StartInputs"):
    """A state's probability at the first row is proportional to start × exp(slopes · (that row's inputs - centre))."""

    def log_probabilities(self, start: np.ndarray, terms: np.ndarray) -> np.ndarray:
        """(sequences, states), from the terms of each one's first row."""
        return np.asarray(
            log_softmax(np.where(start > 0, self._design(terms) @ self._log_odds(start).T, -np.inf), axis=1)
        )

    def statistics(self, start: np.ndarray, terms: np.ndarray, found: np.ndarray) -> Statistics:
        """Those of `softmax.newton_step`, if the first rows have these expected counts of each state."""
        design, shares, totals = self._design(terms), np.exp(self.log_probabilities(start, terms)), found.sum(axis=1)
        spread = totals[:, None, None] * shares[:, :, None] * (np.eye(len(start)) - shares[:, None])
        curvature = np.einsum("njk,np,nq->jpkq", spread, design, design, optimize=True)
        curvature = curvature.reshape(1, len(start) * design.shape[1], -1)
        gradient = (found - totals[:, None] * shares).T @ design
        return {
            "start curvature": curvature,
            "start pull": gradient.ravel() + curvature @ self._log_odds(start).ravel(),
        }

    def maximise(
        self, start: np.ndarray, counts: Statistics, pseudo_counts: np.ndarray, rules: Rules
    ) -> tuple[np.ndarray, Self]:
        """The start and the slopes after a Newton step."""
        sums = self.statistics(start, self.centre[None], pseudo_counts[None])
        sums = softmax.of_start(add_statistics(sums, {name: counts[name] for name in sums}))
        sums["curvature"] += self._slope_ridge(rules, len(start))
        weights = self._log_odds(start)[None]
        learned = np.where(
            np.arange(weights.shape[2]) == 0, "start" not in rules.frozen, "start_inputs" not in rules.frozen
        )
        weights = softmax.newton_step(weights, sums, (start > 0)[None, :, None] & learned, np.append(1.0, self.reach))[
            0
        ]
        moved = np.exp(log_softmax(np.where(start > 0, weights[:, 0], -np.inf))) if learned[0] else start
        return moved, replace(self, slopes=weights[:, 1:] / self.scale) if learned[-1] else self

    def declared(self, can_start: np.ndarray) -> Parameter:
        """The slopes against those of the first state that can start."""
        free = (can_start & (np.arange(len(can_start)) != can_start.argmax()))[:, None]
        slopes = (self.slopes - self.slopes[can_start.argmax()]) * free
        return Parameter(slopes, "real", ("state", "input"), {"input": self.terms}, free)
