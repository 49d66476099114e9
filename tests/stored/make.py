"""Write the saved models that later versions must open, each with its simulated input and its answers.

Run `python tests/stored/make.py [NAME ...]` to write them in today's format. A released format's files are never rewritten.
"""

import gzip
import sys
from pathlib import Path

import numpy as np
import polars as pl

import statewise as sw
from statewise import prepare
from statewise.storage import dumps
from statewise.storage.document import VERSION

sys.path.insert(0, str(Path(__file__).parents[1]))
from stored.answers import FOLDER, answers

ROWS, ASKED = 240, 24  # to learn from, and to answer for
rng = np.random.default_rng(0)
busy = np.arange(ROWS) // 15 % 2
table = pl.DataFrame(
    {
        "heat": (4 * busy + rng.normal(size=ROWS)).round(2),
        "flow": (rng.normal(size=ROWS) - 2 * busy).round(2),
        "calls": rng.poisson(2 + 7 * busy),
        "open": (rng.random(ROWS) < 0.1 + 0.8 * busy).astype(int),
        "wait": rng.gamma(3, 1 + 3 * busy).round(2),
        "heading": rng.vonmises(2 * busy, 4).round(2),
        "mode": np.where(rng.random(ROWS) < 0.1 + 0.8 * busy, "auto", "hand"),
        "no": 0.8 - 0.6 * busy,
        "yes": 0.2 + 0.6 * busy,
    }
)
readings = table["heat", "flow"]
gappy = readings[:ASKED].with_columns(flow=pl.when(pl.int_range(pl.len()) != 5).then("flow"))
bursts = (np.repeat([1, 5, 1], 600) * np.random.default_rng(3).normal(size=1800)).round(2)
shares = (table["wait"] / (5 + table["wait"]) * table["open"]).to_numpy()  # with zeros
visits = table.select("heat", day=pl.col("wait").cum_sum())
names = np.array(["idle", "busy"])[busy]


def fitted(emission=None, columns=("heat", "flow"), y=None, **options):
    model = sw.HMM(2 if y is None else None, emission, **options).fit(table[list(columns)], y)
    return model, gappy if columns == ("heat", "flow") and "inputs" not in options else table[list(columns)][:ASKED]


def noise(level, rows=40):
    return np.random.default_rng(level).normal(level, 1, (rows, 2)).round(1)


def histories(units):
    own = np.random.default_rng(1)
    lives = own.integers(24, 40, units)
    return [(np.outer(np.linspace(0, 1, rows) ** 2, [8, -5]) + own.normal(size=(rows, 2))).round(2) for rows in lives]


def prognoser(units=4):
    return sw.Prognoser(30).fit(histories(units))


def lagged(**options):
    return fitted(sw.Autoregressive(1), **options)[0]


def under_way(stream, rows=gappy):
    answers(stream, rows[:7])
    return stream, rows[7:]


def given():
    emission = sw.Gaussian(means=[[0.0], [5.0]], covariances=[[[1.0]], [[2.0]]])
    return sw.HMM(emission=emission, start=[1, 0], transitions=[[0.9, 0.1], [0, 1]]), table["heat"].to_numpy()[:ASKED]


def informed():
    bounds = sw.Bounds(transitions={("idle", "busy"): (None, 0.05)}, deviations=(0.1, 3))
    steps = [prepare.FillGaps(), prepare.MovingMedian(3), prepare.Scale()]
    return fitted(y=names, prior=sw.Prior(sticky=5), bounds=bounds, prepare=steps)


def spectral(step):
    signal = np.random.default_rng(2).normal(size=1024).round(2)
    return step.fit(signal), signal[:300]


MAKERS = {
    "given": given,
    **{kind: lambda kind=kind: fitted(sw.Gaussian(kind)) for kind in ("full", "diag", "tied", "spherical")},
    "mixture": lambda: fitted(sw.GaussianMixture(2)),
    "autoregressive": lambda: fitted(sw.Autoregressive(2)),
    "categorical": lambda: fitted(sw.Categorical(), ["mode"]),
    "spelling": lambda: (fitted(sw.Categorical(unseen="spelling"), ["mode"], names)[0], ["auto", "band", "hand"]),
    "poisson": lambda: fitted(sw.Poisson(), ["calls"]),
    "bernoulli": lambda: fitted(sw.Bernoulli(), ["open"]),
    "gamma": lambda: fitted(sw.Gamma(), ["wait"]),
    "von-mises": lambda: fitted(sw.VonMises(), ["heading"]),
    "negative-binomial": lambda: fitted(sw.NegativeBinomial(), ["calls"]),
    "multinomial": lambda: fitted(sw.Multinomial(), ["calls", "open"]),
    "beta": lambda: (sw.HMM(2, sw.Beta()).fit(shares), shares[:ASKED]),
    "logistic": lambda: fitted(sw.Regression("flow", family="bernoulli"), ["flow", "open"]),
    "mean-adjusted": lambda: fitted(sw.Autoregressive(1, mean_adjusted=True), ["heat"], shared="coefficients"),
    "continuous": lambda: (sw.HMM(2, chain=sw.Continuous(time="day")).fit(visits), visits[:ASKED]),
    "start-inputs": lambda: fitted(columns=["flow", "heat"], start_inputs="flow"),
    "student": lambda: fitted(sw.StudentT()),
    "regression": lambda: fitted(sw.Regression("flow"), ["flow", "heat"]),
    "mixed": lambda: fitted(sw.Mixed({"calls": sw.Poisson()}), ["calls", "heat", "mode"]),
    "scores": lambda: fitted(sw.Scores(), ["no", "yes"], busy),
    "left-right": lambda: fitted(topology="left-right"),
    "durations": lambda: fitted(durations="negative-binomial"),
    "duration-table": lambda: fitted(durations=np.full((2, 20), 0.05)),
    "substates": lambda: fitted(substates=2),
    "second-order": lambda: fitted(order=2),
    "inputs": lambda: fitted(inputs="flow"),
    "informed": informed,
    "online": lambda: (sw.HMM(2).fit(readings).partial_fit(gappy, continues=True), gappy),
    "changes": lambda: fitted(columns=["wait"], prepare=[prepare.LogReturns(), prepare.Deltas(3), prepare.PCA()]),
    "moving": lambda: fitted(prepare=[prepare.Difference(), prepare.Detrend(9), prepare.Stability(4), prepare.Blend()]),
    "quantised": lambda: fitted(sw.Categorical(), ["heading"], prepare=[prepare.Angles(), prepare.Quantise(4)]),
    "windows": lambda: spectral(prepare.Windows(128)),
    "vibration": lambda: spectral(prepare.VibrationFeatures(128)),
    "classifier": lambda: (
        sw.Classifier(sw.HMM(1)).fit([noise(n) for n in (0, 1, 5, 6)], list("aabb")),
        gappy.to_numpy(),
    ),
    "monitor": lambda: (sw.Monitor(limits={"heat": (None, 5)}).fit(readings), gappy),
    "monitor-model": lambda: (sw.Monitor(sw.HMM(2), likelihood="viterbi").fit(readings), gappy),
    "clusterer": lambda: (sw.Clusterer(sw.HMM(1), 2).fit([noise(n) for n in (0, 1, 5, 6)]), noise(3)),
    "clusterer-inputs": lambda: (sw.Clusterer(sw.HMM(2), 2, inputs=1).fit([noise(n) for n in (0, 1, 5, 6)]), noise(3)),
    "pooled": lambda: (sw.Pooled(sw.HMM(2)).fit(histories(4)), histories(5)[4]),
    "wear": lambda: (sw.Wear(["new", "worn"]).fit(histories(4)), histories(5)[4]),
    "diagnoser": lambda: (sw.Diagnoser().fit([noise(0), noise(3)], ["leak", "clog"]), noise(1)),
    "prognoser": lambda: (prognoser(22), histories(23)[22][:20]),
    "sticky-hdp": lambda: (sw.StickyHDP(draws=10, warmup=20, chains=1).fit(readings), gappy),
    "segmenter": lambda: (sw.Segmenter().fit(table["heat", "flow", "mode"]), table["heat", "flow", "mode"][:ASKED]),
    "segmenter-of-spread": lambda: (sw.Segmenter().fit(bursts), bursts[560:640]),
    "segmenter-stream": lambda: under_way(sw.Segmenter().fit(readings).stream()),
    "variational": lambda: (sw.VariationalHMM(max_states=3).fit(readings), gappy),
    "stream": lambda: under_way(lagged(durations="poisson", prepare=[prepare.MovingMedian(3)]).stream()),
    "plain-stream": lambda: under_way(lagged().stream()),
    "fleet": lambda: under_way(lagged().stream(fleet=True)),
    "smoothing-stream": lambda: under_way(lagged().stream(delay=3)),
    "viterbi-stream": lambda: under_way(lagged().stream(delay=3, method="viterbi")),
    "drifting-stream": lambda: under_way(fitted()[0].stream(refit_rows=10)),
    "particles": lambda: under_way(sw.ParticleFilter(sw.HMM(2), particles=8, warmup=5), readings[:12].to_numpy()),
    "monitor-stream": lambda: under_way(sw.Monitor().fit(readings).stream()),
    "monitor-fleet": lambda: under_way(sw.Monitor(sw.HMM(2)).fit(readings).stream(fleet=True)),
    "life-stream": lambda: under_way(prognoser().stream(within=5), histories(5)[4]),
    "life-fleet": lambda: under_way(prognoser().stream(fleet=True, costs=(1, 10)), histories(5)[4]),
}


if __name__ == "__main__":
    (folder := FOLDER / f"format-{VERSION}").mkdir(exist_ok=True)
    for name in sys.argv[1:] or MAKERS:
        model, rows = MAKERS[name]()
        (folder / f"{name}.model.gz").write_bytes(gzip.compress(dumps(model), mtime=0))
        expected = dumps({"rows": rows, "answers": answers(model, rows)})
        (folder / f"{name}.answers.gz").write_bytes(gzip.compress(expected, mtime=0))
