"""Face recognition with an embedded HMM, which shows how to write an emission.

An image is a sequence of strips from top to bottom. A state (forehead, eyes, nose, ...) emits a whole strip through an
inner HMM, which runs over the strip's blocks from left to right. Each person gets a model, and the likeliest one wins.
"""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from hmmlearn.hmm import GaussianHMM
from numpy.lib.stride_tricks import sliding_window_view
from scipy.fft import dctn

import statewise as sw

BLOCK, STEP, FREQUENCIES = 12, 4, 3  # pixels, pixels, and the lowest DCT terms kept along each axis


@dataclass(eq=False, repr=False)
class Strips(sw.Emission):
    """A row is `blocks` feature vectors end to end, drawn from a left-right chain of `parts` Gaussians."""

    blocks: int
    parts: int = 6
    means: Any = None  # (states, parts, features)
    variances: Any = None

    parameters = ("means", "variances")

    def inner(self, state):
        advance = self.parts / self.blocks
        moves = (1 - advance) * np.eye(self.parts) + advance * np.eye(self.parts, k=1)
        moves[-1, -1] = 1.0
        parts = sw.Gaussian("diag", means=self.means[state], covariances=self.variances[state])
        return sw.HMM(emission=parts, start=np.eye(self.parts)[0], transitions=moves)

    def log_density(self, x):
        strips = x.reshape(len(x), self.blocks, -1)
        return np.column_stack([self.inner(state).score_sequences(strips) for state in range(self.n_states)])

    def statistics(self, x, weights):
        strips = x.reshape(len(x), self.blocks, -1)
        shares = np.array([self.inner(state).predict_proba(strips) for state in range(self.n_states)])
        shares = shares * weights.T[:, :, None, None]  # (states, rows, blocks, parts)
        powers = {"count": np.ones_like(strips), "sum": strips, "squares": strips**2}
        return {name: np.tensordot(shares, power, ([1, 2], [0, 1])) for name, power in powers.items()}

    def maximise(self, statistics, rules):
        count = statistics["count"] + 1e-9  # a part may go unused
        means = self.means if "means" in rules.frozen else statistics["sum"] / count
        scatter = statistics["squares"] - 2 * means * statistics["sum"] + means**2 * count
        return self.replace(means=means, variances=np.maximum(scatter / count, 1.0))  # pixels are whole numbers

    def initial(self, data, states, rules):
        """Every state starts with the strips cut into equal parts."""
        strips = data.values.reshape(data.n_rows, self.blocks, -1)
        pieces = np.array_split(strips, self.parts, axis=1)
        means, variances = ([[each(piece, axis=(0, 1)) for piece in pieces]] * states for each in (np.mean, np.var))
        return self.replace(means=np.array(means), variances=np.maximum(variances, 1.0))

    def sample(self, states, rng):
        return np.array([self.inner(state).sample(self.blocks, rng)[0].ravel() for state in states])


def describe(images):
    """(images, strips, blocks, features): the coarse DCT of overlapping blocks."""
    blocks = sliding_window_view(images.astype(float), (BLOCK, BLOCK), axis=(1, 2))[:, ::STEP, ::STEP]
    terms = dctn(blocks, axes=(3, 4), norm="ortho")[..., :FREQUENCIES, :FREQUENCIES]
    return terms.reshape(*terms.shape[:3], -1)


def embedded_scores(train, test):
    model = sw.HMM(5, Strips(train.shape[2]), topology="left-right", init="slices", n_init=1, max_iter=10)
    return model.fit(train.reshape(*train.shape[:2], -1)).score_sequences(test.reshape(*test.shape[:2], -1))


def hmmlearn_scores(train, test):
    """hmmlearn has no inner chain, so a strip is one long Gaussian row."""
    rows = train.reshape(len(train) * train.shape[1], -1)
    model = GaussianHMM(5, random_state=0).fit(rows, [train.shape[1]] * len(train))
    return [model.score(image.reshape(len(image), -1)) for image in test]


if __name__ == "__main__":
    faces = np.load(Path(os.environ["STATEWISE_DATA"]) / "orl" / "faces.npz")
    features, person, trains = describe(faces["images"]), faces["person"], faces["index"] <= 5
    people = np.unique(person)
    for name, scorer in (("statewise, embedded", embedded_scores), ("hmmlearn, plain", hmmlearn_scores)):
        scores = [scorer(features[trains & (person == each)], features[~trains]) for each in people]
        print(f"{name}: {np.mean(people[np.argmax(scores, axis=0)] == person[~trains]):.3f}")
