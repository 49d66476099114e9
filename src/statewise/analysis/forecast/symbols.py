"""Forecast probabilities of symbols."""

from typing import Any

import numpy as np

from statewise.analysis.forecast.ahead import Ahead
from statewise.data import Sequences
from statewise.errors import InputError
from statewise.limits import check_memory


class Symbols:
    """`probabilities` is (sequences, steps, symbols). Integer symbols also have a `mean` and a `variance`."""

    def __init__(self, emission: Any, data: Sequences, ahead: Ahead, states: np.ndarray) -> None:
        self.symbols, self.mean, self.variance = emission.symbols, None, None
        held = len(data) * (ahead.steps + emission.history * len(ahead.shown))
        check_memory(24 * held * len(self.symbols), f"a forecast of {len(self.symbols):,} symbols")
        self.probabilities = _in_turn(emission, data, ahead) if emission.history else states @ emission.probabilities
        if self.symbols.dtype.kind in "iu" and self.symbols.ndim == 1:
            self.mean = (self.probabilities @ self.symbols)[..., None]
            self.variance = (self.probabilities * (self.symbols - self.mean) ** 2).sum(axis=2, keepdims=True)

    def quantiles(self, sequence: int, shares: np.ndarray) -> np.ndarray:
        """(shares, steps, 1) integer symbols."""
        if self.mean is None:
            raise InputError("symbols that are not integers have no interval: read the forecast's symbol_probabilities")
        order = np.argsort(self.symbols)
        running = self.probabilities[sequence][:, order[:-1]].cumsum(axis=1)
        return np.asarray(self.symbols[order][(running < shares[:, None, None]).sum(axis=2, keepdims=True)])


def _in_turn(emission: Any, data: Sequences, ahead: Ahead) -> np.ndarray:
    """Carry the joint probability of the engine state and the symbol before. An unknown last symbol could be any."""
    coded, size = emission.replace(previous=False).encode(data), len(emission.symbols)
    last = coded.places[coded.codes[data.offsets[1:] - 1]][:, None]
    joint, found = ahead.first.T[:, :, None] * np.where(last < 0, 1 / size, last == np.arange(size)), []
    for step in range(ahead.steps):
        for state, table in enumerate(emission.probabilities):
            joint[ahead.shown == state] @= table
        found.append(joint.sum(axis=0))
        joint = ahead.advance(step, joint)
    return np.stack(found, axis=1)
