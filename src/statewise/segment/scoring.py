"""Each row's evidence for each regime, for whole sequences and for live rows."""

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
    ) -> None:
        self.alphabets, self.signals, self.filters = alphabets, signals, filters
        self.weights, self.offsets, self.window = weights, offsets, window

    @property
    def reach(self) -> int:
        """How many rows a row's features may look to either side."""
        return max(self.filters.reach, SPIKE_REACH)

    @property
    def memory(self) -> int:
        return self.window - 1 + 2 * self.reach

    def by_row(self, data: Sequences, n_jobs: int | None = None) -> np.ndarray:
        """(rows, states), each from the row's own features. Missing cells add nothing."""
        data = self._accept(data)
        return self._scores(data.values, data.offsets, n_jobs)

    def by_window(self, scores: np.ndarray, context: Context, ahead: int) -> np.ndarray:
        """The mean of those scores over the window that ends `ahead` rows after each row, within its sequence."""
        sums = np.vstack([np.zeros(scores.shape[1]), np.cumsum(scores, axis=0)])
        ends = context.rows + ahead + 1
        low, high = (np.clip(edge, context.first, context.end) for edge in (ends - self.window, ends))
        return np.asarray((sums[high] - sums[low]) / self.window)

    def _compute(self, context: Context) -> np.ndarray:
        offsets = np.append(np.unique(context.first), len(context.values))
        return self.by_window(self._scores(context.values, offsets, 1), context, -self.reach)

    def _scores(self, table: np.ndarray, offsets: np.ndarray, n_jobs: int | None) -> np.ndarray:
        reach, states = self.reach, len(self.weights)
        places = np.arange(len(table)) + reach * np.repeat(np.arange(1, len(offsets)), np.diff(offsets))
        check_memory(32 * (places[-1] + reach) * (states + len(self.signals)), f"scoring {len(table):,} rows")
        x = np.full((len(self.signals), places[-1] + 1 + reach), np.nan, np.float32)  # with a gap around each sequence
        x[:, places] = cleaned(self.signals, table)
        scores = np.zeros((x.shape[1], states))
        weights, all_offsets = self.weights.astype(np.float32), self.offsets.astype(np.float32)

        def score(job: int) -> None:
            rows = x[:, job - reach : job + _BLOCKS_IN_A_JOB * _BLOCK + reach]
            levels, margin = without_spikes(rows, self.signals)[:, reach:-reach], reach - self.filters.reach
            for start in range(0, levels.shape[1], _BLOCK):
                block = rows[:, start : start + _BLOCK + 2 * reach]
                textures = self.filters.pooled(block[:, margin : block.shape[1] - margin], 1)
                features, offset = np.vstack([levels[:, start : start + _BLOCK], textures]), all_offsets.sum(axis=1)
                if np.isnan(block).any():
                    known = ~np.isnan(features)
                    known[:, ~known[: len(levels)].any(axis=0)] = False
                    features, offset = np.where(known, features, 0), known.T.astype(np.float32) @ all_offsets.T
                scores[job + start : job + start + features.shape[1]] = features.T @ weights.T - offset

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
