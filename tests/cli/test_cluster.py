"""`statewise cluster`, on simulated machines."""

import numpy as np
import polars as pl


def test_it_groups_machines_and_assigns_them_again(run):
    rng = np.random.default_rng(0)
    machines = [
        pl.DataFrame(
            {"machine": f"m{n}", "site": "xy"[n % 2], "load": np.arange(60) // stay % 2 * 5 + rng.normal(size=60)}
        )
        for n, stay in enumerate([20] * 5 + [1] * 3)
    ]
    pl.concat(machines).write_csv("fleet.csv")
    found = run("cluster fleet.csv --by machine --states 2 --inputs site --save kinds.json --format csv").table()
    assert found["cluster"].to_list() == [0] * 5 + [1] * 3
    assert run("cluster fleet.csv --model kinds.json --format csv").table().equals(found)
    assert "fits nothing" in run("cluster fleet.csv --model kinds.json --clusters 3").refusal()


def test_one_sequence_is_refused(run, pump):
    assert "--by" in run("cluster", pump).refusal()
