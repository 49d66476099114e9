"""Remaining life with default settings, each figure beside its baseline.

Run: STATEWISE_DATA=folder python benchmarks/life.py [lives] [cases] [statewise] [hmmlearn] [boosting]

`lives` is bearings, filters, batteries, cracks and simulated fleets, against age alone. `cases` is censored units, late
starts, limits and `Wear`. The other three are each method on NASA's simulated turbofans (cmapss).
"""

import logging
import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
from hmmlearn.hmm import GaussianHMM
from sklearn.cluster import KMeans
from sklearn.ensemble import HistGradientBoostingRegressor

import statewise as sw

HORIZON, NEAR, DRAWS, FOLDS = 125, 50, 5, 3
FAILURE_COST = 10  # services
LIFE_FOLDS = 4
FILTER_SENSORS = ["Differential_pressure", "Flow_rate", "Dust_feed"]
CELL_SENSORS = ["capacity", "SoH", "resistance", "CCCT", "CVCT"]
FEMTO_TRAINING = (0, 1, 7, 8, 14, 15)  # the six bearings that the challenge gave whole
TAILS = (0.05, 0.95)
CONDITIONS = {"FD001": 1, "FD002": 6, "FD003": 1, "FD004": 6}  # told to the peers; statewise finds them


def rows_left(histories):
    return np.concatenate([np.arange(len(history))[::-1] for history in histories])


def last_rows(histories):
    return np.cumsum([len(history) for history in histories]) - 1


class Statewise:
    def __init__(self, histories, conditions):
        self.model = sw.Prognoser(HORIZON).fit(histories)

    def predict(self, histories):
        return self.model.predict(histories)

    def interval(self, histories):
        return self.model.predict_interval(histories)

    def due(self, histories):
        return self.model.assess(histories, every_row=True, costs=(1, FAILURE_COST))["book_now"].to_numpy()


class Peer:
    """Sees the sensors that vary, standardised within each operating condition."""

    def __init__(self, histories, conditions):
        rows = np.concatenate(histories)
        self.clusters = KMeans(conditions, n_init=3, random_state=0).fit(rows[:, :3])
        groups = [rows[self.clusters.labels_ == label, 3:] for label in range(conditions)]
        self.means, self.spreads = (np.array([each(group, axis=0) for group in groups]) for each in (np.mean, np.std))
        self.varies = (self.spreads > 1e-6).all(axis=0)
        self.learn(histories)

    def sensors(self, history):
        label = self.clusters.predict(history[:, :3])
        return (history[:, 3:] - self.means[label])[:, self.varies] / self.spreads[label][:, self.varies]

    def predict(self, histories):
        return self.every_row(histories)[last_rows(histories)]

    def due(self, histories):
        """A common rule: service once a fifth of the horizon is left."""
        return self.every_row(histories) < HORIZON / 5


class Hmmlearn(Peer):
    """Ten left-right states, started from equal slices of life. Each stands for the rows left that were seen in it."""

    def learn(self, histories, states=10):
        rows, lengths = np.concatenate([self.sensors(history) for history in histories]), list(map(len, histories))
        slices = np.concatenate([np.arange(length) * states // length for length in lengths])
        self.model = model = GaussianHMM(states, "diag", n_iter=20, init_params="c", params="tmc", random_state=0)
        model.startprob_, model.transmat_ = np.eye(states)[0], 0.95 * np.eye(states) + 0.05 * np.eye(states, k=1)
        model.transmat_[-1, -1] = 1
        model.means_ = np.array([rows[slices == state].mean(axis=0) for state in range(states)])
        weights = model.fit(rows, lengths).predict_proba(rows, lengths)
        counts = weights.T @ np.eye(HORIZON + 1)[np.minimum(rows_left(histories), HORIZON)] + 1e-12
        self.left = counts / counts.sum(axis=1, keepdims=True)

    def chances(self, histories):
        """hmmlearn has no filter, so its densities go through a plain one."""
        filtered = []
        for history in histories:
            belief = self.model.startprob_
            for densities in self.model._compute_log_likelihood(self.sensors(history)):
                with np.errstate(divide="ignore"):
                    joint = np.log(belief) + densities
                belief = np.exp(joint - joint.max())
                filtered.append(belief / belief.sum())
                belief = filtered[-1] @ self.model.transmat_
        return np.array(filtered) @ self.left

    def every_row(self, histories):
        return self.chances(histories) @ np.arange(HORIZON + 1)

    def interval(self, histories):
        below = self.chances(histories)[last_rows(histories)].cumsum(axis=1)
        return np.column_stack([(below < tail).sum(axis=1) for tail in TAILS])


class Boosting(Peer):
    """Trees on age, and on moving averages less the unit's running mean; quantile losses give the interval."""

    def features(self, histories):
        parts = []
        for history in histories:
            sensors = pd.DataFrame(self.sensors(history))
            baseline = sensors.expanding().mean()
            trends = [sensors.ewm(span=span).mean() - baseline for span in (8, 25, 70)]
            parts.append(np.column_stack([np.arange(len(history)), baseline, *trends]))
        return np.concatenate(parts)

    def learn(self, histories):
        self.training = self.features(histories), np.minimum(rows_left(histories), HORIZON)
        self.model = self.trees()

    def trees(self, **loss):
        return HistGradientBoostingRegressor(max_features=0.3, random_state=0, **loss).fit(*self.training)

    def every_row(self, histories):
        return self.model.predict(self.features(histories)).clip(0, HORIZON)

    def interval(self, histories):
        rows = self.features(histories)[last_rows(histories)]
        return np.column_stack([self.trees(loss="quantile", quantile=tail).predict(rows) for tail in TAILS])


def load(folder, part, name):
    table = np.loadtxt(next(folder.glob(f"{part}_{name}.*")))
    return np.split(table[:, 2:], np.flatnonzero(np.diff(table[:, 0])) + 1)


def cost_per_cycle(serviced, lives):
    return np.where(serviced < lives, 1, FAILURE_COST).sum() / np.minimum(serviced, lives).sum()


def saving(method, train, conditions):
    """On training units left out in turn, against the fixed age that is best for them with hindsight."""
    serviced, lives = [], []
    for fold in range(FOLDS):
        held_out = train[fold::FOLDS]
        due = method([unit for place, unit in enumerate(train) if place % FOLDS != fold], conditions).due(held_out)
        serviced += [np.append(own, True).argmax() + 1 for own in np.split(due, last_rows(held_out)[:-1] + 1)]
        lives += map(len, held_out)
    lives = np.array(lives)
    return 1 - cost_per_cycle(np.array(serviced), lives) / min(
        cost_per_cycle(age, lives) for age in range(1, max(lives))
    )


def measure(method, folder, name):
    train, test, conditions = load(folder, "train", name), load(folder, "test", name), CONDITIONS[name]
    truth = np.minimum(np.loadtxt(folder / f"RUL_{name}.txt"), HORIZON)

    def rmse(model):
        return np.sqrt(np.mean((model.predict(test) - truth) ** 2))

    model = method(train, conditions)
    low, high = model.interval(test).T
    covered = (low <= truth) & (truth <= high)
    draws = [np.random.default_rng(seed).choice(len(train), 10, replace=False) for seed in range(DRAWS)]
    return {
        "RMSE": rmse(model),
        "coverage, %": 100 * covered.mean(),
        f"coverage under {NEAR} left, %": 100 * covered[truth < NEAR].mean(),
        "width": np.mean(high - low),
        "RMSE from ten units": np.mean([rmse(method([train[unit] for unit in draw], conditions)) for draw in draws]),
        "saving on a fixed age, %": 100 * saving(method, train, conditions),
    }


def units_of(path, by, columns):
    return [unit[columns].to_numpy(float) for _, unit in pd.read_csv(path).groupby(by, sort=False)]


def until(history, is_beyond):
    """A life ends once the five-row median of its first column is beyond its limit."""
    return history[: is_beyond(pd.Series(history[:, 0]).rolling(5, center=True, min_periods=1).median()).argmax() + 1]


def simulated(rise, seed):
    """Twelve units. Two of four sensors move by `rise` over the last 40 rows, and show nothing before."""
    rng = np.random.default_rng(seed)
    ramps = [np.clip(1 - np.arange(rows)[::-1] / 40, 0, 1) for rows in (200 * rng.lognormal(0, 0.3, 12)).astype(int)]
    return [np.outer(ramp, [rise, -rise, 0, 0]) + rng.normal(size=(len(ramp), 4)) for ramp in ramps]


def left_out(units):
    """Every row's answer, from a model that has not seen its unit."""
    for fold in range(LIFE_FOLDS):
        train = [unit for place, unit in enumerate(units) if place % LIFE_FOLDS != fold]
        mean_life, test = np.mean(list(map(len, train))), units[fold::LIFE_FOLDS]
        soon = int(mean_life / 20)
        table = sw.Prognoser().fit(train).assess(test, every_row=True, within=soon, costs=(1, FAILURE_COST))
        table = pd.DataFrame(table.rename({f"fails_within_{soon}": "chance"}).to_dict(as_series=False))
        left = rows_left(test)
        yield table.assign(left=left, by_age=(mean_life - table.age).clip(0), fails_soon=left <= soon)


def against_age(*fleets):
    rows = pd.concat(table for units in fleets for table in left_out(units))
    share = rows.age / (rows.age + rows.left)
    judged = rows[share >= 0.2]
    error, by_age = ((judged[name] - judged.left).abs().mean() for name in ("remaining", "by_age"))
    return {
        "error": error,
        "by age alone": by_age,
        "ratio": error / by_age,
        "coverage, %": 100 * judged.left.between(judged.low, judged.high).mean(),
        "rows given under 1%": (judged.chance < 0.01).sum(),
        "of those, failed soon, %": 100 * judged.fails_soon[judged.chance < 0.01].mean(),
        "booked when new, %": 100 * rows.book_now[share <= 0.05].mean(),
    }


def real_lives(folder):
    features = list(pd.read_csv(folder / "femto.csv.gz", nrows=1).columns[3:])
    cracks = units_of(folder / "virkler.csv", "unit", ["crack_mm"])
    return {
        "femto": units_of(folder / "femto.csv.gz", "unit", features),
        "femto, RMS alone": units_of(folder / "femto.csv.gz", "unit", ["rms_h", "rms_v"]),
        "filter": units_of(folder / "filter-train.csv.gz", "Data_No", FILTER_SENSORS),
        "calce": [
            until(cell, lambda level: level < 0.77) for cell in units_of(folder / "calce.csv", "cell", CELL_SENSORS)
        ],
        "virkler, to 25 mm": [crack[: (crack[:, 0] >= 25).argmax() + 1] for crack in cracks],
    }


def lives(folder):
    figures = {name: against_age(units) for name, units in real_lives(folder / "lives").items()}
    for name, rise in [("simulated, no sign", 0), ("simulated, late sign", 5)]:
        figures[name] = against_age(*(simulated(rise, seed) for seed in range(DRAWS)))
    return pd.DataFrame(figures).T


def judge(models, histories, truth, **options):
    table = pd.concat(
        pd.DataFrame(model.assess(history, **options).to_dict(as_series=False))
        for model, history in zip(models, histories, strict=True)
    )
    covered = (table.low <= truth) & (truth <= table.high)
    return {
        "error": np.abs(table.remaining - truth).mean(),
        "coverage, %": 100 * covered.mean(),
        "truth": np.mean(truth),
    }


def cases(folder):
    sets, figures = real_lives(folder / "lives"), {}
    test = units_of(folder / "lives" / "filter-test.csv.gz", "Data_No", [*FILTER_SENSORS, "RUL"])
    test, truth = [[unit[:, :-1] for unit in test]], np.array([10 * unit[-1, -1] for unit in test])
    running = [len(unit) > 1100 for unit in sets["filter"]]
    for name, model in {
        "filter-test, all 35 run to failure": sw.Prognoser().fit(sets["filter"]),
        "  28 replaced at 1,100 rows": sw.Prognoser().fit([unit[:1100] for unit in sets["filter"]], censored=running),
        "  those dropped": sw.Prognoser().fit([unit for unit in sets["filter"] if len(unit) <= 1100]),
    }.items():
        figures[name] = judge([model], test, truth)

    engines = load(folder / "cmapss", "train", "FD001")
    models, used = [sw.Prognoser().fit(engines[12 * draw : 12 * draw + 12]) for draw in range(DRAWS)], engines[70:]
    for left in (20, 50):
        recent = [[unit[-30 - left : -left] for unit in used]] * DRAWS
        ages = [len(unit) - 30 - left for unit in used]
        figures[f"FD001 from 12 units, 30 rows with {left} left"] = judge(models, recent, left, ages=ages)
        figures[f"  the same with {left} left, age unknown"] = judge(models, recent, left)

    young = [cell[: int(share * len(cell)), :1] for cell in sets["calce"] for share in (0.4, 0.6, 0.8)]
    truth = np.repeat(list(map(len, sets["calce"])), 3) - list(map(len, young))
    figures["calce, fails_at on one young cell"] = judge(
        [sw.Prognoser(fails_at={0: 0.77}).fit(cell) for cell in young], young, truth
    )
    lines = [np.polyfit(np.arange(1 - len(cell), 1), cell[:, 0] - 0.77, 1) for cell in young]
    figures["  a straight line"] = {"error": np.abs([-level / slope for slope, level in lines] - truth).mean()}

    six = [unit for place, unit in enumerate(sets["femto"]) if place in FEMTO_TRAINING]
    others = [unit[:-10] for place, unit in enumerate(sets["femto"]) if place not in FEMTO_TRAINING]
    figures["femto from six, the other 11 with 10 left"] = judge([model := sw.Prognoser().fit(six)], [others], 10)
    answer = model.assess(sets["femto"][5][:-10]).select("remaining", "low", "high").row(0)
    print("Bearing1_6 with 10 rows left gets {:.0f} ({:.0f} to {:.0f})".format(*answer))

    bearings, stages = [unit[:, :24] for unit in sets["femto"]], []
    for fold in range(LIFE_FOLDS):
        wear = sw.Wear(3).fit([unit for place, unit in enumerate(bearings) if place % LIFE_FOLDS != fold])
        stages += wear.predict(bearings[fold::LIFE_FOLDS])
    ending, share = sum(own[-1] == 2 for own in stages), np.median([np.mean(own == 2) for own in stages])
    print(f"Wear: {ending} of 17 bearings left out end in the last stage, which holds a median {share:.0%} of a life")
    return pd.DataFrame(figures).T


def main():
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    folder = Path(os.environ["STATEWISE_DATA"])
    methods, others = (
        {"statewise": Statewise, "hmmlearn": Hmmlearn, "boosting": Boosting},
        {"lives": lives, "cases": cases},
    )
    for part in sys.argv[1:] or [*others, *methods]:
        if part in others:
            table = others[part](folder)
        else:
            table = pd.DataFrame({name: measure(methods[part], folder / "cmapss", name) for name in CONDITIONS})
            table = table.assign(mean=table.mean(axis=1))
        print(f"{part}\n{table.round(2).to_string()}\n", flush=True)


if __name__ == "__main__":
    main()
