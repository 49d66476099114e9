"""What sets each state apart, in figures and in plain words."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import combinations
from typing import NamedTuple, Self

import numpy as np

from statewise.data import Sequences
from statewise.io.spans import spell_span
from statewise.segment.cleaning import Signal, cleaned, without_spikes
from statewise.segment.rhythm import rhythm_of
from statewise.segment.search import stay_edges
from statewise.storage import Stored

_STRETCHES, _STRETCH = 16, 1000  # of a state's rows, and the rows in each
_MOST_CLAUSES = 3
_MOST_PAIRED = 16  # columns whose correlations are compared
# The least differences from the other states that are worth a clause:
_LEVELS_APART = 1.5  # deviations within states
_SPREADS_APART = 1.5  # a factor
_PERIODS_APART = 1.15  # a factor
_CORRELATIONS_APART = 0.4
_CLEAR_RHYTHM = 0.4  # the autocorrelation at the period
_RHYTHM_WEIGHT = 3  # against the other clauses
_FEWEST_ROWS = 150  # in fewer, it must be twice as clear


class _Clause(NamedTuple):
    weight: float  # over 1 if it is worth saying
    text: str


@dataclass(frozen=True, eq=False)
class Description(Stored, tag="RegimeDescription"):
    """The states of some data. Each array has a row for each state."""

    rows: np.ndarray
    stays: np.ndarray  # how many
    columns: list[str]  # those of numbers that vary
    means: np.ndarray  # (states, columns)
    deviations: np.ndarray
    sentences: list[str]

    @classmethod
    def of(cls, data: Sequences, signals: list[Signal], path: np.ndarray, states: int) -> Self:
        """Of `data`, whose words are coded as the signals expect, with `path` for each stacked row."""
        edges = np.union1d(stay_edges(path), data.offsets)
        numeric = [signal for signal in signals if signal.symbol is None]
        means, deviations = np.full((2, states, len(numeric)), np.nan)
        for place, signal in enumerate(numeric):
            known = ~np.isnan(signal.of(data.values))
            cells, own = data.values[known, signal.column], path[known]
            with np.errstate(invalid="ignore"):
                counts = np.bincount(own, minlength=states)
                means[:, place] = np.bincount(own, cells, states) / counts
                deviations[:, place] = np.sqrt(np.bincount(own, (cells - means[own, place]) ** 2, states) / counts)
        counted = path if data.positions is None else path[data.positions >= 0]
        stays = np.bincount(path[edges[:-1]], minlength=states)
        columns = [_name(data, signal) for signal in numeric]
        sentences = _sentences(data, signals, [_sampled_rows(path, state) for state in range(states)])
        return cls(np.bincount(counted, minlength=states), stays, columns, means, deviations, sentences)


def _name(data: Sequences, signal: Signal) -> str:
    if data.columns is not None:
        return data.columns[signal.column]
    return "the signal" if data.n_columns == 1 else f"column {signal.column}"


def _sampled_rows(path: np.ndarray, state: int) -> np.ndarray:
    """A few stretches of a state's rows, evenly spread: long enough to show a rhythm, and typical together."""
    rows = np.flatnonzero(path == state)
    if len(rows) <= _STRETCHES * _STRETCH:
        return rows
    return np.asarray(
        rows[np.linspace(0, len(rows) - _STRETCH, _STRETCHES).astype(int)[:, None] + np.arange(_STRETCH)].ravel()
    )


def _sentences(data: Sequences, signals: list[Signal], rows: list[np.ndarray]) -> list[str]:
    seen = [state for state, own in enumerate(rows) if len(own)]
    sentences = ["nothing sets it apart" if len(own) else "it does not occur" for own in rows]
    if len(seen) < 2 or not signals:
        return sentences
    tables = [data.values[rows[state]] for state in seen]
    samples = [np.ma.masked_invalid(without_spikes(cleaned(signals, table), signals)) for table in tables]
    means = np.array([sample.mean(axis=1).filled(np.nan) for sample in samples])
    centred = [(sample - mean[:, None]).filled(0) for sample, mean in zip(samples, means, strict=True)]
    spreads = np.array([sample.std(axis=1).filled(np.nan) for sample in samples]) + 1e-3
    names = [_name(data, signal) for signal in signals]
    numeric = [place for place, signal in enumerate(signals) if signal.symbol is None]
    scaled = [(x / np.sqrt(np.mean(x**2, axis=1, keepdims=True) + 1e-12))[numeric] for x in centred]
    kinds = [
        _levels(data, signals, names, tables, means, spreads),
        _spreads([names[place] for place in numeric], spreads[:, numeric]),
        _rhythms([names[place] for place in numeric], scaled, data),
        _correlations([names[place] for place in numeric[:_MOST_PAIRED]], [x[:_MOST_PAIRED] for x in scaled]),
    ]
    for state, *clauses in zip(seen, *kinds, strict=True):
        # The best of each kind comes before any second best, so that a rhythm is not crowded out by levels.
        ranked = [(rank, -each.weight, each.text) for kind in clauses for rank, each in enumerate(_worthy(kind))]
        sentences[state] = (
            "; ".join(text for *_, text in sorted(ranked)[:_MOST_CLAUSES]) or "the shape of the signal differs"
        )
    return sentences


def _worthy(clauses: list[_Clause]) -> list[_Clause]:
    return sorted((clause for clause in clauses if clause.weight > 1), reverse=True)


def _standing(values: np.ndarray, state: int, scales: np.ndarray | float = 1) -> tuple[np.ndarray, np.ndarray]:
    """How far each of a state's values lies from the other states', and 1 if it is the highest, -1 the lowest, else 0."""
    gaps = np.nan_to_num(values[state] - np.delete(values, state, axis=0)) / scales
    return np.sqrt(np.abs(gaps).min(axis=0) * np.abs(gaps).mean(axis=0)), (gaps > 0).all(axis=0) * 1 - (gaps < 0).all(
        axis=0
    )


def _levels(
    data: Sequences,
    signals: list[Signal],
    names: list[str],
    tables: list[np.ndarray],
    means: np.ndarray,
    spreads: np.ndarray,
) -> Iterator[list[_Clause]]:
    within = np.sqrt(np.nan_to_num(spreads**2).mean(axis=0)) + 1e-3
    for state, table in enumerate(tables):
        weights, sides = _standing(means, state, _LEVELS_APART * within)
        clauses = []
        for place in np.argsort(-weights)[: 2 * _MOST_CLAUSES].tolist():
            signal, name, cells = signals[place], names[place], table[:, signals[place].column]
            if signal.symbol is not None and sides[place] > 0:
                word, share = str(data.levels[signal.column][signal.symbol]), np.mean(cells == signal.symbol)
                clauses.append(
                    _Clause(4 * weights[place], f"{name} is {'mostly' if share > 0.5 else 'more often'} {word!r}")
                )
            elif signal.symbol is None and weights[place] > 1:
                size = np.format_float_positional(np.nanmedian(cells), 3, fractional=False, trim="-")
                text = (
                    f"{name} is {'high' if sides[place] > 0 else 'low'} ({size})"
                    if sides[place]
                    else f"{name} is about {size}"
                )
                clauses.append(_Clause(weights[place], text))
        yield clauses


def _spreads(names: list[str], spreads: np.ndarray) -> Iterator[list[_Clause]]:
    for state in range(len(spreads)):
        weights, sides = _standing(np.log(spreads), state, np.log(_SPREADS_APART))
        words = {1: "varies most", -1: "varies least"} if len(spreads) > 2 else {1: "varies more", -1: "varies less"}
        yield [
            _Clause(weight, f"{name} {words[side]}")
            for name, weight, side in zip(names, weights, sides, strict=True)
            if side
        ]


def _rhythms(names: list[str], scaled: list[np.ndarray], data: Sequences) -> Iterator[list[_Clause]]:
    found = [[rhythm_of(column[:, None]) for column in x[:_MOST_PAIRED]] for x in scaled]
    periods = np.array(
        [
            [each.period if each.strength > _CLEAR_RHYTHM * (1 + (len(x.T) < _FEWEST_ROWS)) else 1 for each in own]
            for own, x in zip(found, scaled, strict=True)
        ]
    )
    smoothness = np.array(
        [np.mean(x[:, 1:] * x[:, :-1], axis=1) if x.shape[1] > 1 else np.zeros(len(x)) for x in scaled]
    )
    step = data.time_step if (periods > 1).any() else None
    for state, own in enumerate(periods.tolist()):
        apart = np.abs(np.log(periods[state] / periods)).max(axis=0) > np.log(_PERIODS_APART)
        spans = [spell_span(period * step) if isinstance(step, timedelta) else f"{period:,} rows" for period in own]
        clauses = [
            _Clause(_RHYTHM_WEIGHT + rhythm.strength, f"{names[place]} repeats every {spans[place]}")
            for place, rhythm in enumerate(found[state])
            if own[place] > 1 and apart[place]
        ]
        weights, sides = _standing(smoothness, state, _CORRELATIONS_APART)
        textures = zip(names, weights, sides, strict=True)
        yield clauses or [
            _Clause(weight, f"{name} is {'smooth' if side > 0 else 'jagged'}")
            for name, weight, side in textures
            if side
        ]


def _correlations(names: Sequence[str], scaled: list[np.ndarray]) -> Iterator[list[_Clause]]:
    pairs = np.triu_indices(len(names), 1)
    correlations = np.array([(x @ x.T / x.shape[1])[pairs] for x in scaled])
    for state, own in enumerate(correlations):
        # In a few rows, some pair is correlated by chance.
        weights = _standing(correlations, state, _CORRELATIONS_APART + 4 / np.sqrt(min(x.shape[1] for x in scaled)))[0]
        words = np.where(
            np.abs(own) < _CORRELATIONS_APART, "independently", np.where(own > 0, "together", "oppositely")
        )
        named = zip(combinations(names, 2), weights, words, strict=True)
        yield [_Clause(weight, f"{first} and {second} move {word}") for (first, second), weight, word in named]
