"""Two brain states in one channel of EEG, without labels. They differ in rhythm, which only an autoregression sees."""

import os
from pathlib import Path

import polars as pl
from sklearn.metrics import adjusted_rand_score

import statewise as sw

LAGS = 8
STAYS = 1000  # rows: the states of interest last long, unlike the peaks and troughs of a wave

for name in ("EEGRat", "EEGRat2", "GrandMalSeizures", "GrandMalSeizures2"):
    recording = pl.read_parquet(Path(os.environ["STATEWISE_DATA"]) / "regimes" / "utsa" / f"{name}.parquet")
    signal = recording.select("value")
    models = [sw.HMM(2, emission, stays=STAYS) for emission in (sw.Autoregressive(LAGS), sw.Gaussian())]
    lagged, plain = (adjusted_rand_score(recording["state"], each.fit(signal).predict(signal)) for each in models)
    print(f"{name}, adjusted Rand index: autoregressive {lagged:.3f}, plain {plain:.3f}")
