"""Intrusions in ADFA-LD's system calls, from a model of normal traces alone. The figure is the area under the ROC curve.

A call's surprise is its negative log-likelihood given the calls before it. Normal traces hold odd passages too, so the
second score is the surprise of a trace's most familiar stretch. A varied trace surprises any model, so it is divided by one
plus the entropy of the trace's own calls. The form of that score was chosen on attack runs 1 to 3 and every fourth normal
test trace; "untouched" leaves those out.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl
from hmmlearn.hmm import CategoricalHMM
from scipy.stats import entropy
from sklearn.metrics import roc_auc_score

import statewise as sw

FOLDER = Path(os.environ["STATEWISE_DATA"]) / "adfa-ld"
CALLS = 341  # numbers that a system call can have
STRETCH = 100  # calls


def read(name):
    return [np.array(line.split(), int) for line in (FOLDER / f"{name}.txt").read_text().splitlines()]


train, normal, attacks = read("train_normal"), read("validation_normal"), read("attack")
traces, is_attack = normal + attacks, np.repeat([False, True], [len(normal), len(attacks)])
runs = pl.read_csv(FOLDER / "index.csv").filter(file="attack.txt")["run"].to_numpy()
untouched = np.concatenate([np.arange(len(normal)) % 4 > 0, runs > 3])
variety = np.array([entropy(np.bincount(trace)) for trace in traces])


def least_mean(surprise):
    width = min(STRETCH, len(surprise))
    return np.convolve(surprise, np.ones(width), "valid").min() / width


def report(name, model):
    surprises = [-scores[1:] for scores in model.score_samples(traces)]  # the first call has none before it
    for kind, scores in (
        ("mean surprise", np.array([each.mean() for each in surprises])),
        ("most familiar stretch", np.array([least_mean(each) for each in surprises]) / (1 + variety)),
    ):
        areas = roc_auc_score(is_attack, scores), roc_auc_score(is_attack[untouched], scores[untouched])
        print(f"{name}, {kind}: {areas[0]:.3f} (untouched {areas[1]:.3f})")


report("statewise", sw.HMM(64, sw.Categorical(previous=True, unseen="share"), n_init=1, max_iter=40).fit(train))

peer = CategoricalHMM(8, n_features=CALLS, emissionprob_prior=1.1, implementation="scaling", n_iter=40, random_state=0)
peer.fit(np.concatenate(train)[:, None], [len(trace) for trace in train])
emission = sw.Categorical(probabilities=peer.emissionprob_)  # hmmlearn has no score for each row, so its fit is copied
report("hmmlearn, 8 states", sw.HMM(emission=emission, start=peer.startprob_, transitions=peer.transmat_))
