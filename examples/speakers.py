"""Which of nine people said a vowel pair: JapaneseVowels (Kudo, Toyama and Shimbo), with the default classifier."""

import os
from pathlib import Path

import numpy as np
import polars as pl
from hmmlearn.hmm import GaussianHMM

import statewise as sw


def read(part):
    table = pl.read_csv(Path(os.environ["STATEWISE_DATA"]) / "uea" / f"JapaneseVowels_{part}.csv")
    sequences = sw.Sequences(table, by="sequence", time="t", ignore="label")
    return sequences, sequences.align("label")[sequences.offsets[:-1]]


(train, speakers), (test, truth) = read("train"), read("test")
print(f"statewise: {sw.Classifier().fit(train, speakers).score(test, truth):.3f}")

names = np.unique(speakers)
parts = [train.take(speakers == name) for name in names]
peers = [GaussianHMM(5, random_state=0).fit(part.values, part.lengths) for part in parts]
guesses = names[np.argmax([[peer.score(x) for peer in peers] for x in test], axis=1)]
print(f"hmmlearn, five states: {np.mean(guesses == truth):.3f}")
