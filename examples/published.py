"""Seven published analyses, each fitted from default starting values, with our figures beside the published ones.

The data is in the folder that STATEWISE_DATA names. States are in statewise's standard order.
"""

import os
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import statewise as sw


class Analysis(NamedTuple):
    """A model and its data, and what was published: the log-likelihood, and (parameter, state, term, estimate, error)."""

    model: sw.HMM
    data: object
    log_likelihood: str  # as printed, so that it shows its digits
    figures: tuple = ()


def read(name, folder="analyses"):
    return pl.read_csv(Path(os.environ["STATEWISE_DATA"]) / folder / f"{name}.csv")


def hamilton():
    """Hamilton (1989), as EViews fits it: recessions in the growth of US GNP."""
    emission = sw.Autoregressive(4, mean_adjusted=True)
    model = sw.HMM(2, emission, start="stationary", shared=["coefficients", "covariances"], prior=None)
    lags = [(0.013486, 0.1200), (-0.057521, 0.1377), (-0.246983, 0.1069), (-0.212923, 0.1105)]
    figures = [("means", "0", "", -0.358811, 0.2645), ("means", "1", "", 1.163516, 0.0745)]
    figures += [("coefficients", "", f"lag {lag}", *pair) for lag, pair in enumerate(lags, 1)]
    return Analysis(model, read("hamilton-gnp", "textbook")["growth"].to_numpy(), "-181.26339", figures)


def filardo():
    """Filardo (1994), as EViews fits it: the same for industrial production, with a leading indicator as an input."""
    table, emission = read("filardo"), sw.Autoregressive(4, mean_adjusted=True)
    data = table.with_columns(pl.col("dmdlleading").shift(1))[1:]
    settings = {"inputs": "dmdlleading", "input_timing": "into", "shared": ["coefficients", "covariances"]}
    model = sw.HMM(2, emission, start="stationary", prior=None, **settings)
    return Analysis(model, data, "-586.5718", [("means", "0", "", -0.865888, None), ("means", "1", "", 0.517298, None)])


def federal_funds():
    """The federal funds rate, as Stata fits it."""
    model = sw.HMM(2, sw.Autoregressive(1), start="stationary", shared="covariances", prior=None)
    figures = [
        ("intercepts", "0", "", -0.0988764, 0.1184),
        ("intercepts", "1", "", 0.724457, 0.2887),
        ("coefficients", "0", "lag 1", 1.061174, 0.0185),
        ("coefficients", "1", "lag 1", 0.7631424, 0.0337),
        ("transitions", "0", "to 1", 0.1306, 0.0496),
        ("transitions", "1", "to 1", 0.6378, 0.1203),
    ]
    return Analysis(model, read("fedfunds")["fedfunds"].to_numpy(), "-264.71069", figures)


def kim_nelson_startz():
    """Kim, Nelson and Startz (1998), as statsmodels fits it: three variances of stock returns.

    The maximum has a transition of probability zero, and statsmodels stops 0.008 short of it.
    """
    returns = read("kns")["ew_excs"].to_numpy()
    model = sw.HMM(3, sw.Gaussian(means=np.zeros((3, 1))), start="stationary", frozen="means", prior=None)
    return Analysis(model, returns - returns.mean(), "1001.895")


def elk():
    """Morales and others (2004), as moveHMM fits it. Each error is its 95% interval over 3.92.

    The log-likelihood is that of a forward pass at the published parameters, which lie 0.03 below the maximum.
    """
    emission = sw.Mixed({"step": sw.Gamma(), "angle": sw.VonMises()})
    model = sw.HMM(2, emission, inputs="dist_water", input_timing="into", prior=None)
    data = sw.Sequences(read("elk"), by="ID", columns=["step", "angle", "dist_water"])
    figures = [("inputs", "0", "to 1", -0.360, 0.2543), ("inputs", "1", "to 0", 1.078, 0.4638)]
    return Analysis(model, data, "-1887.4751", figures)


def speed():
    """Dutilh and others (2011), as depmixS4 fits it: response times alone."""
    return Analysis(sw.HMM(2, prior=None), read("speed")["rt"], "-88.73")


def speed_and_accuracy():
    """The same with accuracy, and the reward for it on the transitions."""
    data = sw.Sequences(read("speed").select("rt", "corr", "Pacc"), lengths=[168, 134, 137])
    return Analysis(sw.HMM(2, sw.Mixed(), inputs="Pacc", prior=None), data, "-248.9722")


def balance():
    """Jansen and van der Maas (2002), as depmixS4 fits it: latent classes, so a row each and no transitions."""
    table = read("balance").select("d1", "d2", "d3", "d4", "age")
    model = sw.HMM(3, sw.Bernoulli(), start_inputs="age", frozen="transitions", prior=None)
    return Analysis(model, sw.Sequences(table, lengths=[1] * len(table)), "-917.5")


ANALYSES = hamilton, filardo, federal_funds, kim_nelson_startz, elk, speed, speed_and_accuracy, balance


def compared(analysis):
    """Fit, and give (what, our estimate, the published one, our error, the published one), the log-likelihood first."""
    model, data, log_likelihood, figures = analysis
    table = model.fit(data).estimates(data).fill_null("")
    lines = [("log-likelihood", model.score(data), float(log_likelihood), None, None)]
    for parameter, state, term, estimate, error in figures:
        ours = table.filter(pl.col("term").str.starts_with(term), parameter=parameter, state=state)
        what = " ".join(filter(None, [parameter, state, term]))
        lines.append((what, ours["estimate"].item(), estimate, ours["error"].item(), error))
    return lines


if __name__ == "__main__":
    print(f"{'':24}{'estimate':>13}{'published':>13}{'error':>13}{'published':>13}")
    for build in ANALYSES:
        print(build.__name__.replace("_", " "))
        for what, *numbers in compared(build()):
            print(f"  {what:22}" + "".join(" " * 13 if each is None else f"{each:13.5f}" for each in numbers).rstrip())
