"""What to doubt in a fit, and what to do about it."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from statewise.analysis.checks import BRIEF_STAY, DataChecks
from statewise.learn.em import CAPPED
from statewise.learn.record import FitRecord
from statewise.learn.states import EMPTY_ROWS

_DOMINANT = 0.98  # of the rows
_FLICKERING = 0.15  # of the rows in brief stays; states that last ten rows on average give 0.11
_CORRELATED = 0.3  # at lag 1; also four standard errors, so that short data raises no false alarm
_HEAVY = 3.0  # excess kurtosis: that of a Student-t with six degrees of freedom
_AGREEING = 0.8  # of the rows
_MOST_NAMED = 6


class Trouble(NamedTuple):
    """`kind` is a fixed word for programs; `problem` and `remedy` are sentences."""

    kind: str
    problem: str
    remedy: str

    def __str__(self) -> str:
        return f"{self.problem} {self.remedy}"


def _listed(noun: str, names: list[Any], places: Any) -> str:
    shown = [repr(names[place]) for place in places]
    more = f" and {len(shown) - _MOST_NAMED} more" if len(shown) > _MOST_NAMED else ""
    return f"{noun}{'s' * (len(shown) > 1)} {', '.join(shown[:_MOST_NAMED])}{more}"


def state_troubles(record: FitRecord, checks: DataChecks, states: list[Any]) -> Iterator[Trouble]:
    """States that are empty, dominant, collapsed, alike or flickering."""
    if checks.state_rows is not None:
        rows = np.array(checks.state_rows)
        if len(empty := np.flatnonzero(rows < EMPTY_ROWS)):
            problem = f"No row belongs to {_listed('state', states, empty)}."
            yield Trouble("empty", problem, "Try fewer states, or other starting values.")
        if len(states) > 1 and rows.max() > _DOMINANT * rows.sum():
            problem = f"State {states[rows.argmax()]!r} takes {rows.max() / rows.sum():.1%} of the rows."
            yield Trouble(
                "dominant", problem, "Unless the others are rare events, remove outliers or try fewer states."
            )
    if len(shrunk := np.flatnonzero(record.collapsed)):
        problem = f"The variance of {_listed('state', states, shrunk)} has collapsed onto tied values."
        yield Trouble("collapsed", problem, "Use the default prior, or set min_variance to the data's resolution.")
    for first, second in checks.alike[:_MOST_NAMED]:
        problem = f"States {states[first]!r} and {states[second]!r} emit nearly the same."
        yield Trouble("alike", problem, "Try fewer states.")
    if checks.flicker > _FLICKERING:
        problem = f"States flicker: {checks.flicker:.0%} of the rows are in stays of {BRIEF_STAY} rows or fewer."
        yield Trouble("flicker", problem, "If real stays last longer, say how long with stays, or smooth the data.")


def column_troubles(checks: DataChecks, lags: int, columns: list[Any]) -> Iterator[Trouble]:
    """Trends, and residuals that are correlated or have heavy tails."""
    if checks.trending:
        problem = f"There is a trend in {_listed('column', columns, checks.trending)}, so states may only slice time."
        yield Trouble("trend", problem, "Unless that is what you seek, take differences with a prepare step.")
    if checks.residuals is None:
        return
    residuals = {name: np.array(values) for name, values in checks.residuals.items()}
    error = np.maximum(residuals["rows"], 1) ** -0.5
    if len(found := np.flatnonzero(np.abs(residuals["autocorrelation"]) > np.maximum(_CORRELATED, 4 * error))):
        remedy = "Try more lags." if lags else "Try autoregressive states, with lags."
        yield Trouble("autocorrelation", f"Residuals follow each other in {_listed('column', columns, found)}.", remedy)
    if len(found := np.flatnonzero(residuals["excess_kurtosis"] > np.maximum(_HEAVY, 4 * np.sqrt(24) * error))):
        problem = f"Residuals have heavy tails in {_listed('column', columns, found)}."
        yield Trouble("heavy tails", problem, "Try Student-t states, or a moving median for spikes.")


def search_troubles(record: FitRecord, stop_reason: str | None) -> Iterator[Trouble]:
    """EM that did not converge, choices that reached their cap, and starts that disagree."""
    if stop_reason == CAPPED:
        yield Trouble("unfinished", "EM reached max_iter before it converged.", "Raise max_iter.")
    for name in record.capped:
        problem = f"The choice of {name} reached its cap of {record.chosen[name]}."
        yield Trouble("capped", problem, f"Give the {name} yourself, or compare a wider range with select.")
    if record.agreement and (agreement := max(record.agreement)) < _AGREEING:
        problem = f"The other good starts agree with this fit on at most {agreement:.0%} of the rows."
        yield Trouble("disagreement", problem, "Raise n_init, try fewer states, or label a few rows.")
