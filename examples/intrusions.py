"""Intrusions in ADFA-LD's system calls, from a model of normal traces alone. The figure is the area under the ROC curve.

A trace's surprise is its mean negative log-likelihood. A varied trace surprises any model, so the relative score divides
that by one plus the entropy of the trace's own calls. The form of that score was chosen on attack runs 1 to 3 and every
fourth normal test trace; "untouched" leaves those out.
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


def read(name):
    return [np.array(line.split(), int) for line in (FOLDER / f"{name}.txt").read_text().splitlines()]


train, normal, attacks = read("train_normal"), read("validation_normal"), read("attack")
traces, is_attack = normal + attacks, np.repeat([False, True], [len(normal), len(attacks)])
runs = pl.read_csv(FOLDER / "index.csv").filter(file="attack.txt")["run"].to_numpy()
untouched = np.concatenate([np.arange(len(normal)) % 4 > 0, runs > 3])
lengths, variety = (
    np.array([len(trace) for trace in traces]),
    np.array([entropy(np.bincount(trace)) for trace in traces]),
)


def report(name, surprise):
    for kind, scores in (("surprise", surprise), ("relative", surprise / (1 + variety))):
        areas = roc_auc_score(is_attack, scores), roc_auc_score(is_attack[untouched], scores[untouched])
        print(f"{name}, {kind}: {areas[0]:.3f} (untouched {areas[1]:.3f})")


model = sw.HMM(64, sw.Categorical(previous=True, unseen="share"), n_init=1, max_iter=40).fit(train)
report("statewise", -model.score_sequences(traces) / (lengths - 1))

peer = CategoricalHMM(8, n_features=CALLS, emissionprob_prior=1.1, implementation="scaling", n_iter=40, random_state=0)
peer.fit(np.concatenate(train)[:, None], [len(trace) for trace in train])
report("hmmlearn, 8 states", -np.array([peer.score(trace[:, None]) for trace in traces]) / lengths)
