"""The features and the answers at each time scale, from one row to a fourteenth of the data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.ndimage import maximum_filter1d, minimum_filter1d, uniform_filter1d

from statewise.segment.cleaning import Signal, cleaned, without_spikes
from statewise.segment.features import Filters, hop_of, pooled_levels
from statewise.segment.search import Answer, Search, discriminants
from statewise.segment.slow import centre, slow_directions

_FEWEST_WINDOWS = 14
_FEWEST_IN_A_SEQUENCE = 4  # windows
_WHOLE, _STRETCH = 800, 500  # windows: about what a person takes in on one screen
_BLOCK = 50  # windows that a sample takes together
_MOST_MIXED = 0.1  # of the labelled hops; if more hold two labels, the window is too long for them


@dataclass(frozen=True)
class Series:
    """The rows that hold any reading, with all sequences end to end."""

    signals: np.ndarray  # (signals, rows)
    levels: np.ndarray  # the same without spikes
    labels: np.ndarray | None  # each row's known state, numbered from 0, or -1
    places: np.ndarray  # each row's number in the whole series

    @classmethod
    def of(cls, table: np.ndarray, signals: list[Signal], labels: np.ndarray | None = None) -> Self:
        x = cleaned(signals, table)
        rows = ~np.isnan(x).all(axis=0)
        x = x if rows.all() else x[:, rows]
        return cls(x, without_spikes(x, signals), None if labels is None else labels[rows], np.arange(x.shape[1]))

    @property
    def rows(self) -> int:
        return int(self.signals.shape[1])

    def sample(self, window: int, spread: int = 0) -> Self:
        """All, if it is short; else a stretch from the middle, `spread` windows from all over, and some of each label."""
        if self.rows <= (_WHOLE + spread) * window:
            return self
        size = _BLOCK * window
        blocks, middle = -(-self.rows // size), _STRETCH // _BLOCK
        taken = [(blocks - middle) // 2 + np.arange(middle), np.linspace(0, blocks - 1, spread // _BLOCK).astype(int)]
        for state in range(0 if self.labels is None else self.labels.max() + 1):
            taken.append(np.array([np.bincount(np.flatnonzero(self.labels == state) // size).argmax()]))
        rows = (np.unique(np.concatenate(taken))[:, None] * size + np.arange(size)).ravel()
        rows = rows[rows < self.rows]
        labels = None if self.labels is None else self.labels[rows]
        return type(self)(self.signals[:, rows], self.levels[:, rows], labels, rows)


def windows_for(rows: int, lengths: np.ndarray) -> list[int]:
    """The windows to try: powers of two that fit often enough in the data, and in a typical row's sequence."""
    ordered = np.sort(lengths)
    typical = ordered[np.searchsorted(np.cumsum(ordered), ordered.sum() / 2)]
    longest = min(rows // _FEWEST_WINDOWS, max(int(typical) // _FEWEST_IN_A_SEQUENCE, 1))
    return [2**power for power in range(longest.bit_length())]


@dataclass(frozen=True)
class Scale:
    """Features over one length of window, and the answers that they give."""

    window: int
    places: np.ndarray  # (hops,): the number of each hop's first row in the whole series
    filters: Filters
    features: np.ndarray  # (features, hops): the levels and then the ramps, less their means
    means: np.ndarray  # (features,)
    directions: np.ndarray  # (features, slow directions)
    search: Search
    answers: list[Answer]  # from one state up
    is_sample: bool  # whether it has seen only part of the series
    is_full: bool  # whether the search stopped at the most states that it may try

    @classmethod
    def searched(cls, whole: Series, window: int, spread: int, most: int, seed: int) -> Self | None:
        """On a sample, with up to `most` states. None if the labels change faster than this window can follow."""
        series, rng = whole.sample(window, spread), np.random.default_rng([seed, window])
        hop, labels, is_sample = hop_of(window), series.labels, series is not whole
        if labels is not None and (labels := _labels_of_hops(labels, hop)) is None:
            return None
        filters = Filters.drawn(series.signals, window, rng)
        padded = np.pad(series.signals, ((0, 0), (filters.reach,) * 2), constant_values=np.nan)
        features, levels = (
            np.vstack([pooled_levels(series.levels, hop), filters.pooled(padded, hop)]),
            len(series.levels),
        )
        means = np.append(centre(features[:levels], rng), centre(features[levels:], rng))
        directions = slow_directions(features[:levels], features[levels:], window // hop, rng)
        slow = uniform_filter1d((features.T @ directions).astype(float), window // hop, axis=0)
        search = Search(slow, window // hop, labels)
        places = series.places[: len(slow) * hop : hop]
        answers = search.answers(most, rng)
        return cls(
            window, places, filters, features, means, directions, search, answers, is_sample, answers[-1].states >= most
        )

    @property
    def windows(self) -> float:
        """How many it has seen, side by side."""
        return len(self.search.y) / self.search.hops

    def mean_stay(self, answer: Answer) -> float:
        """In rows."""
        return self.windows * self.window / (answer.switches + 1)

    @property
    def levels(self) -> np.ndarray:
        """The features that are levels."""
        return self.features[: len(self.features) - self.filters.ramps[..., 0].size]

    def scoring(self, answer: Answer) -> tuple[np.ndarray, np.ndarray]:
        """Weights and offsets, both (states, features). A row's log-density is the sum of weight × feature − offset."""
        hops, path = self.search.hops, answer.path
        # Filters that straddle a step would blur it. So they are weighed apart from the levels, and well inside the stays.
        is_level = np.arange(len(self.means))[:, None] < len(self.levels)
        directions = np.hstack([self.directions * is_level, self.directions * ~is_level])
        inside = maximum_filter1d(path, hops + 2) == minimum_filter1d(path, hops + 2)
        inside |= np.bincount(path, inside)[path] < hops
        windows = uniform_filter1d((self.features.T @ directions).astype(float), hops, axis=0)[inside]
        members = (path[:, None] == np.arange(answer.states)) & inside[:, None]
        shares = uniform_filter1d(np.float32(members / members.sum(axis=0)), hops, axis=0, origin=hops % 2 - 1)
        means = (self.features @ shares).T
        weights = (
            directions @ discriminants(windows, path[inside], (means @ directions).astype(float))
        ).T / self.window
        return weights, weights * (self.means + means / 2)


def _labels_of_hops(labels: np.ndarray, hop: int) -> np.ndarray | None:
    by_hop = labels[: len(labels) // hop * hop].reshape(-1, hop)
    highest = by_hop.max(axis=1)
    mixed = ((by_hop >= 0) & (by_hop != highest[:, None])).any(axis=1)
    found = np.where(mixed, -1, highest)
    is_whole = len(np.unique(found[found >= 0])) == labels.max() + 1
    return found if is_whole and mixed.sum() <= _MOST_MIXED * (highest >= 0).sum() else None
