"""Each row's evidence for each regime, for whole sequences and for live rows."""

from copy import copy
from typing import Self

import numpy as np

from statewise.data import Sequences
from statewise.engine.threads import map_in_threads, single_threaded_blas
from statewise.errors import InputError
from statewise.limits import check_memory
from statewise.prepare import Step
from statewise.prepare.context import Context
from statewise.segment.cleaning import SPIKE_REACH, Signal, cleaned, without_spikes
from statewise.segment.features import Filters

_BLOCK = 512  # rows whose features stay in the cache
_BLOCKS_IN_A_JOB = 32


class RegimeScores(Step, tag="RegimeScores"):
    """Each state's log-density, as a linear function of a row's features.

    As a preparing step it looks only back, at the last `window` rows whose features are complete.
    """

    def __init__(
        self,
        alphabets: dict[int, np.ndarray],  # the words of each column of text
        signals: list[Signal],
        filters: Filters,
        weights: np.ndarray,  # (states, features)
        offsets: np.ndarray,
        window: int,
        switch_cost: float,  # in nats
    ) -> None:
        self.alphabets, self.signals, self.filters = alphabets, signals, filters
        self.weights, self.offsets, self.window, self.switch_cost = weights, offsets, window, switch_cost

    @property
    def reach(self) -> int:
        """How many rows a row's features may look to either side."""
        return max(self.filters.reach, SPIKE_REACH)

    @property
    def memory(self) -> int:
        return self.window - 1 + 2 * self.reach

    @property
    def row_cost(self) -> float:
        """The nats for a switch at one given row, where `switch_cost` is for one anywhere in a window."""
        return self.switch_cost + float(np.log(self.window))

    def accepted(self, data: Sequences) -> Sequences:
        """The data, checked, with its words as codes."""
        return self._accept(data)

    def take_states(self, order: np.ndarray) -> Self:
        """A copy with these states, in this order."""
        return copy(self).set_params(weights=self.weights[order], offsets=self.offsets[order])

    def by_window(self, scores: np.ndarray, context: Context, ahead: int) -> np.ndarray:
        """The mean of those scores over the window that ends `ahead` rows after each row, within its sequence."""
        sums = np.vstack([np.zeros(scores.shape[1]), np.cumsum(scores, axis=0)])
        ends = context.rows + ahead + 1
        low, high = (np.clip(edge, context.first, context.end) for edge in (ends - self.window, ends))
        return np.asarray((sums[high] - sums[low]) / self.window)

    def _compute(self, context: Context) -> np.ndarray:
        offsets = np.append(np.unique(context.first), len(context.values))
        return self.by_window(self.by_row(context.values, offsets, 1), context, -self.reach)

    def by_row(self, table: np.ndarray, offsets: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """(rows, states) for stacked sequences, each from the row's own features. Missing cells add nothing."""
        reach, states = self.reach, len(self.weights)
        places = np.arange(len(table)) + reach * np.repeat(np.arange(1, len(offsets)), np.diff(offsets))
        check_memory(32 * (places[-1] + reach) * (states + len(self.signals)), f"scoring {len(table):,} rows")
        x = np.full((len(self.signals), places[-1] + 1 + reach), np.nan, np.float32)  # with a gap around each sequence
        x[:, places] = cleaned(self.signals, table)
        scores = np.zeros((x.shape[1], states))
        weights, all_offsets = self.weights.T.astype(np.float32), self.offsets.T.astype(np.float32)
        parts = slice(len(self.signals)), slice(len(self.signals), None)  # of the features: levels, and textures

        def score(job: int) -> None:
            rows = x[:, job - reach : job + _BLOCKS_IN_A_JOB * _BLOCK + reach]
            levels, margin = without_spikes(rows, self.signals)[:, reach:-reach], reach - self.filters.reach
            for start in range(0, levels.shape[1], _BLOCK):
                block, own = rows[:, start : start + _BLOCK + 2 * reach], levels[:, start : start + _BLOCK]
                textures = self.filters.pooled(block[:, margin : block.shape[1] - margin], 1)
                total, has_gaps = scores[job + start : job + start + own.shape[1]], np.isnan(block).any()
                for features, part in zip((own, textures), parts, strict=True):
                    if has_gaps:
                        known = ~np.isnan(features) & ~np.isnan(own).all(axis=0)
                        total += (
                            np.where(known, features, 0).T @ weights[part]
                            - known.T.astype(np.float32) @ all_offsets[part]
                        )
                    else:
                        total += features.T @ weights[part] - all_offsets[part].sum(axis=0)

        if self.signals:
            with single_threaded_blas():
                map_in_threads(score, range(reach, x.shape[1] - reach, _BLOCKS_IN_A_JOB * _BLOCK), n_jobs)
        return np.asarray(scores[places])

    def _new_names(self, chosen: list[str]) -> list[str]:
        return [f"state {state}" for state in range(len(self.weights))]

    def as_numbers(self, sequences: Sequences) -> Sequences:
        """Words as their places in the alphabets; -1 for a word that is new."""
        sequences.columns_at(
            [place for place in range(sequences.n_columns) if place not in self.alphabets]
        ).require_numbers()
        if not self.alphabets:
            return sequences
        values = sequences.values.copy()
        for column, alphabet in self.alphabets.items():
            known = ~np.isnan(values[:, column])
            if column in sequences.levels:
                codes = {word: code for code, word in enumerate(alphabet.tolist())}
                recoded = np.array([codes.get(word, -1) for word in sequences.levels[column].tolist()])
                values[known, column] = recoded[values[known, column].astype(int)]
            elif known.any():
                raise InputError(
                    f"{sequences.locate(int(known.argmax()), column)} holds a number, where a word belongs"
                )
        return sequences.with_values(values, sequences.columns)

    def _check_arguments(self) -> None:
        self._require_count("window")
        check_memory(64 * self.memory * (1 + len(self.signals)), f"a window of {self.window:,} rows")
        features = len(self.signals) + self.filters.ramps[..., 0].size
        shapes = {self.weights.shape, self.offsets.shape}
        if shapes != {(len(self.weights), features)} or self.filters.taps[..., 0].max(initial=-1) >= len(self.signals):
            raise InputError("the parts of its RegimeScores do not fit together")
