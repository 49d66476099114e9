"""Spoken digits from their MFCCs: the Free Spoken Digit Dataset (Jackson and contributors), with the default classifier."""

import os
from pathlib import Path

import numpy as np
from hmmlearn.hmm import GaussianHMM

import statewise as sw

corpus = np.load(Path(os.environ["STATEWISE_DATA"]) / "fsdd" / "mfcc.npz")
digits, speakers = corpus["digit"], corpus["speaker"]
words = sw.prepare.Deltas(5, causal=False).fit_transform(sw.Sequences(corpus["mfcc"], lengths=corpus["lengths"]))
features = words.values.copy()
features[:, 0] -= np.repeat(
    np.maximum.reduceat(features[:, 0], words.offsets[:-1]), words.lengths
)  # loudness says nothing
words = words.with_values(features)


def with_statewise(held):
    return sw.Classifier(calibrate=False).fit(words.take(~held), digits[~held]).score(words.take(held), digits[held])


def with_hmmlearn(held):
    parts = [words.take(~held & (digits == digit)) for digit in range(10)]
    peers = [GaussianHMM(5, random_state=0).fit(part.values, part.lengths) for part in parts]
    return np.mean(np.argmax([[peer.score(x) for peer in peers] for x in words.take(held)], axis=1) == digits[held])


for name, accuracy in (("statewise", with_statewise), ("hmmlearn, five states", with_hmmlearn)):
    print(f"{name}, official split: {accuracy(corpus['index'] < 5):.3f}", flush=True)
    print(
        f"{name}, unseen speaker: {np.mean([accuracy(speakers == each) for each in np.unique(speakers)]):.3f}",
        flush=True,
    )
