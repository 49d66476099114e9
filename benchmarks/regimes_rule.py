"""Fit the weights by which `Segmenter` chooses among its answers, and print them for `segment/signs.py`.

It learns from half of each real set and from simulated series, and takes a few minutes. It also prints what each group of
series scores when the weights are fitted without that group.

Run: STATEWISE_DATA=folder python benchmarks/regimes_rule.py
"""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import regimes_cases as cases
from scipy.optimize import minimize

from statewise.engine.threads import single_threaded_blas
from statewise.segment.choice import MOST_STATES, candidates, searched
from statewise.segment.cleaning import signals_of
from statewise.segment.features import hop_of
from statewise.segment.scales import Series, windows_for
from statewise.segment.signs import WEIGHTS

DRAWS = 9  # of each kind of simulated series
# Each group's weight, 1 if it is not listed. cnc-mill has none: its labels do not show in its signals.
IMPORTANCE = {"utsa": 4, "tssb": 4, "skab": 3, "mocap": 2, "hapt": 2, "occupancy": 0.5, "cnc-mill": 0}
IMPORTANCE |= {"noise": 5, "slow noise": 5, "rhythm": 3, "trend": 4, "levels": 4, "texture": 3, "awkward": 4}
SHARPNESS, HOPELESS, RIDGE = 6, 0.1, 5e-5  # how the credit falls with the score; a floor under it; a weight penalty


def options(case, seed):
    """The signs of each answer, and its score against the truth. One state comes first, with all signs 0."""
    series = Series.of(case.x, signals_of(case.x, set()))
    scales = searched(series, windows_for(series.rows, np.array([series.rows])), MOST_STATES, seed)
    signs, scores = [[0] * len(WEIGHTS)], [cases.score(case.group, case.truth, np.zeros(len(case.x), int))]
    for found in (each for scale in scales for each in candidates(scale, scales)):
        hop = hop_of(found.scale.window)
        truth = case.truth[(found.scale.places[:, None] + np.arange(hop)).ravel()]
        misses_a_state = len(np.unique(truth)) < len(np.unique(case.truth))  # the wider search mostly finds it
        signs.append([found.signs[name] for name in WEIGHTS])
        scores.append(cases.score(case.group, truth, found.answer.path.repeat(hop)) * (0.9 if misses_a_state else 1))
    return np.array(signs, float), np.array(scores)


def fitted(problems, importance):
    """The weights of a multinomial logit that puts most probability on the answers that score best."""
    signs, sizes = np.vstack([each for each, _ in problems]), [len(scores) for _, scores in problems]
    credit = np.concatenate([np.exp(SHARPNESS * (scores - scores.max())) for _, scores in problems])
    owner, starts, units = np.repeat(np.arange(len(sizes)), sizes), np.cumsum([0, *sizes[:-1]]), signs.std(axis=0)
    signs, importance = signs / units, importance / importance.sum()

    def loss(weights):
        logits = signs @ weights
        chances = np.exp(logits - np.maximum.reduceat(logits, starts)[owner])
        chances /= np.add.reduceat(chances, starts)[owner]
        expected, free = np.add.reduceat(chances * credit, starts), np.append(0, weights[1:])
        slopes = (importance / (expected + HOPELESS))[owner] * chances * (credit - expected[owner])
        return RIDGE * free @ free - importance @ np.log(expected + HOPELESS), 2 * RIDGE * free - signs.T @ slopes

    return minimize(loss, np.zeros(len(units)), jac=True, method="L-BFGS-B").x / units


def main():
    data, rng = Path(os.environ["STATEWISE_DATA"]), np.random.default_rng(0)
    every = [*cases.real(data, 0), *cases.recut(data, rng)]
    for _ in range(DRAWS):
        every += [*cases.without_regimes(rng), *cases.without_regimes(rng), *cases.with_regimes(rng)]
    every = [case for case in every if IMPORTANCE.get(case.group, 1)]
    with single_threaded_blas():
        problems = [options(case, seed) for seed, case in enumerate(every)]
    groups, sizes = np.array([case.group for case in every]), Counter(case.group for case in every)
    importance = np.array([IMPORTANCE.get(group, 1) / sizes[group] for group in groups])
    weights = fitted(problems, importance)
    print("WEIGHTS =", dict(zip(WEIGHTS, weights.round(1).tolist(), strict=True)))
    print(f"{'group':16} series  fitted  left out  best on offer")
    for group, size in sizes.items():
        own, without = np.flatnonzero(groups == group), fitted(problems, importance * (groups != group))
        results = [
            [scores[(signs @ weights).argmax()], scores[(signs @ without).argmax()], scores.max()]
            for signs, scores in (problems[place] for place in own)
        ]
        print("{:16} {:6} {:7.2f} {:9.2f} {:14.2f}".format(group, size, *np.mean(results, axis=0)))


if __name__ == "__main__":
    main()
