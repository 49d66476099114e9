"""What a person is doing at each row of a phone's raw motion signals: HAPT (Reyes-Ortiz and others), official split.

The settings were chosen by holding out a third of the training subjects in turn.
"""

import os
from pathlib import Path

import numpy as np
import polars as pl
from hmmlearn.hmm import GaussianHMM

import statewise as sw

SIGNALS = ["acc_x", "acc_y", "acc_z", "gyro_x", "gyro_y", "gyro_z"]
STATES = 13  # 0 is unlabelled, 1 to 6 are the basic activities, and the rest are changes of posture
RELUCTANCE = (
    7  # rows at 50 Hz overstate their evidence, so a switch is made to cost this many times its log-probability
)

folder = Path(os.environ["STATEWISE_DATA"]) / "hapt"
table = pl.read_parquet(folder / "signals.parquet").join(
    pl.read_csv(folder / "split.csv"), "subject", maintain_order="left"
)
train, test = (sw.Sequences(table.filter(split=part), by="experiment", columns=SIGNALS) for part in ("train", "test"))
labels, truth = train.align("activity"), test.align("activity")
basic = (truth >= 1) & (truth <= 6)


def report(name, probabilities):
    among_six = np.mean(probabilities[basic, 1:7].argmax(axis=1) + 1 == truth[basic])
    among_all = np.mean(probabilities[basic].argmax(axis=1) == truth[basic])
    print(f"{name}: {among_six:.3f} choosing among the six activities, {among_all:.3f} among all states", flush=True)


model = sw.HMM(STATES, sw.StudentT(lags=6), substates=[3] * 7 + [1] * 6, init="windows", n_init=1, max_iter=3)
model.fit(train, "activity")
switches = (model.transitions_ * (1 - np.eye(STATES))) ** RELUCTANCE
model.transitions_ = switches + np.diag(1 - switches.sum(axis=1))
report("statewise", model.predict_proba(test))

peer = GaussianHMM(STATES, "full")  # it cannot learn from labels, so it gets each label's moments and the same moves
peer.startprob_, peer.transmat_ = model.start_, model.transitions_
peer.means_ = np.array([train.values[labels == state].mean(axis=0) for state in range(STATES)])
peer.covars_ = np.array([np.cov(train.values[labels == state].T) for state in range(STATES)])
report("hmmlearn", peer.predict_proba(test.values, test.lengths))
