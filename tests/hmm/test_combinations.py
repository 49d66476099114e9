"""Random pairings of emission, chain, data and labels: each gives answers that agree, or one `InputError`."""

import pickle

import numpy as np
import pytest
from sklearn.base import clone

import statewise as sw
from statewise.errors import InputError

EMISSIONS = {
    "default": lambda: None,
    "diag": lambda: sw.Gaussian("diag"),
    "tied": lambda: sw.Gaussian("tied"),
    "spherical": lambda: sw.Gaussian("spherical"),
    "mixture": lambda: sw.GaussianMixture(2),
    "open mixture": lambda: sw.GaussianMixture(covariance="full"),
    "lagged": lambda: sw.Autoregressive(lags=2),
    "open lags": lambda: sw.Autoregressive(covariance="diag"),
    "student": lambda: sw.StudentT(),
    "categorical": lambda: sw.Categorical(),
    "poisson": lambda: sw.Poisson(),
    "bernoulli": lambda: sw.Bernoulli(),
    "gamma": lambda: sw.Gamma(),
    "angles": lambda: sw.VonMises(),
}
CHAINS = {
    "plain": lambda k: {},
    "left-right": lambda k: {"topology": "left-right"},
    "mask": lambda k: {"topology": np.eye(k, dtype=bool) | np.roll(np.eye(k, dtype=bool), 1, axis=1)},
    "stationary": lambda k: {"start": "stationary"},
    "durations": lambda k: {"durations": "poisson"},
    "table": lambda k: {"durations": np.full((k, 4), 0.25)},
    "ordered stays": lambda k: {"durations": "poisson", "topology": "left-right"},
    "order": lambda k: {"order": 2},
    "substates": lambda k: {"substates": 2},
    "inputs": lambda k: {"inputs": [0]},
    "given": lambda k: {"transitions": 0.7 * np.eye(k) + 0.3 / k},
    "frozen": lambda k: {"start": np.eye(k)[0], "frozen": ["start", "transitions"]},
}
FLAWS = ["none", "none", "gaps", "constant", "blank sequence", "offset", "tiny", "float32", "integers"]
LABELS = ["none", "none", "none", "all", "sparse", "sets", "nan", "words", "per sequence"]
LENGTHS = [[60], [25, 1, 34], [1, 1, 1, 1], [2], [20, 20, 20], [1]]


def drawn(seed):
    rng = np.random.default_rng(seed)
    case = {
        name: list(options)[rng.integers(len(options))]
        for name, options in [
            ("emission", EMISSIONS),
            ("chain", CHAINS),
            ("flaw", FLAWS),
            ("labels", LABELS),
            ("lengths", LENGTHS + LENGTHS[:2] * 2),
            ("states", [1, 2, 2, 3, 3, 5]),
            ("columns", [1, 2]),
            ("prior", ["weak", "weak", None]),
            ("counted", [True, True, True, False]),
        ]
    }
    return case, rng


def data_for(case, rng):
    rows, kind, flaw = sum(case["lengths"]), case["emission"], case["flaw"]
    path = np.concatenate([np.arange(n) * case["states"] // n for n in case["lengths"]])
    x = 4.0 * path[:, None] + rng.standard_normal((rows, case["columns"]))
    if flaw == "constant":
        x[:] = 2.0
    if kind in ("categorical", "poisson", "bernoulli", "gamma") or flaw == "integers":
        x = np.abs(x).round() % (2 if kind == "bernoulli" else 99) + (kind == "gamma")
    elif flaw in ("offset", "tiny"):
        x = x + 1e9 if flaw == "offset" else x * 1e-9
    if flaw == "gaps":
        x[rng.random(x.shape) < 0.2] = np.nan
    if flaw == "blank sequence":
        x[: case["lengths"][0]] = np.nan
    if case["chain"] == "inputs":
        x = np.column_stack([rng.integers(2, size=rows), x])
    x = x.astype({"float32": np.float32, "integers": np.int64}.get(flaw, float))
    known = rng.random(rows) < 0.2
    y = {
        "none": None,
        "all": path,
        "sparse": [int(k) if shown else None for k, shown in zip(path, known, strict=True)],
        "sets": [{int(k), 0} if shown else None for k, shown in zip(path, known, strict=True)],
        "nan": np.where(known, path, np.nan),
        "words": np.array(list("abcde"))[path],
        "per sequence": [0] * len(case["lengths"]),
    }[case["labels"]]
    return x, y


def fitted(case, x, y):
    states = case["states"] if case["counted"] else None
    options = CHAINS[case["chain"]](case["states"]) | {"prior": case["prior"], "n_init": 2, "max_iter": 8}
    return sw.HMM(states, EMISSIONS[case["emission"]](), **options).fit(x, y, lengths=case["lengths"])


def check(case, model, x, y, path):
    lengths, count = case["lengths"], len(model.states_)
    parts = np.split(x, np.cumsum(lengths)[:-1])
    total = model.score(x, lengths=lengths)
    close = pytest.approx(total, rel=1e-7, abs=1e-7)
    assert np.isfinite(total)
    assert np.allclose(model.transitions_.sum(axis=-1), 1) and np.isclose(model.start_.sum(), 1)
    if not (model.emission_.history and np.isnan(x).any()):  # gaps among lags are approximated
        assert np.diff(model.history_).min(initial=0) > -1e-6 * (1 + abs(total))
    assert sum(model.score(part) for part in parts) == close
    assert model.score_samples(x, lengths=lengths).sum() == close
    best = model.decode(x, lengths=lengths)
    assert best.log_prob <= total + 1e-7 * (1 + abs(total))
    assert model.best_paths(x, 2, lengths=lengths)[0].log_prob <= total + 1e-7 * (1 + abs(total))
    smoothed, filtered = model.predict_proba(parts), model.filter(parts)
    for part, after, during in zip(parts, smoothed, filtered, strict=True):
        assert after.shape == (len(part), count) and np.allclose(after.sum(axis=1), 1)
        assert np.allclose(after[-1], during[-1], atol=1e-7)
    live = model.stream()
    assert np.allclose([live.update(row) for row in parts[-1]], filtered[-1], atol=1e-6)
    assert model.segments(x, lengths=lengths)["duration"].sum() == len(x)
    if case["labels"] in ("all", "words"):
        assert list(model.predict(x, y, lengths=lengths)) == list(y)
    assert repr(model.summary()) and repr(model.summary(x, lengths=lengths))
    model.save(path)
    for copy in (sw.load(path), pickle.loads(pickle.dumps(model))):
        assert copy.score(x, lengths=lengths) == total
    assert clone(model).get_params().keys() == model.get_params().keys()
    inputs = {"inputs": np.ones((3, 1))} if case["chain"] == "inputs" else {}
    assert len(model.sample(3, 0, **inputs)[0]) == 3
    if len(parts[-1]) >= model.emission_.history and not np.isnan(parts[-1][-2:]).any():
        assert np.allclose(model.forecast(parts[-1], 3, **inputs).probabilities.sum(axis=1), 1)


@pytest.mark.parametrize("seed", range(60))
def test_a_combination_is_consistent_or_refused(seed, tmp_path):
    case, rng = drawn(seed)
    x, y = data_for(case, rng)
    try:
        model = fitted(case, x, y)
    except InputError:
        is_ordinary = case["lengths"] == [60] and case["flaw"] == case["labels"] == "none" and case["states"] > 1
        assert not (is_ordinary and case["counted"]), case
    else:
        check(case, model, x, y, tmp_path / "model.json")
