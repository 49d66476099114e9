"""A readable account of a model, and of what to doubt in it."""

import html
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from statewise.analysis.checks import BRIEF_STAY, DataChecks, check_against, trending_columns
from statewise.analysis.segments import name_series
from statewise.emissions import HasResiduals
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import CAPPED
from statewise.learn.record import FitRecord
from statewise.learn.states import EMPTY_ROWS
from statewise.model import ModelView

_MOST_LINES = 40  # of a table in print; the fields keep everything
_NOT_UNIQUE = "There is no single stationary distribution: some groups of states never lead to each other."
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


@dataclass(frozen=True, repr=False)
class Summary:
    """What `HMM.summary` returns. Print it, or read its fields.

    Attributes
    ----------
    title : str
        What the model is.
    notes : list of str
        How it was found.
    states : polars.DataFrame
        Each state's occupancy (its share of the rows; null without a fit or data), mean_stay (the mean dwell time in
        rows) and stationary probability.
    profiles : polars.DataFrame
        A row for each state and column, with the emission's `profile` and the data's average there.
    stationary : ndarray of shape (states,), or None
        The long-run share of each state; None if it is not unique, and a note says why.
    agreement : list of float
        For each runner-up among the search's starts, the share of rows on which it agrees with this fit.
    residuals : polars.DataFrame or None
        Each column's pseudo-residuals: mean, deviation, excess_kurtosis and autocorrelation at lag 1, which are 0, 1,
        0 and 0 if the model is right. None where they are not defined.
    troubles : list of Trouble
        Each with a `kind`, a `problem` and a `remedy`.
    """

    title: str
    notes: list[str]
    states: pl.DataFrame
    profiles: pl.DataFrame
    stationary: np.ndarray | None
    agreement: list[float]
    residuals: pl.DataFrame | None
    troubles: list[Trouble]

    def _tables(self) -> list[tuple[str, list[list[str]]]]:
        tables = {"States": self.states, "Profiles": self.profiles, "Pseudo-residuals": self.residuals}
        return [(name, _cells(table)) for name, table in tables.items() if table is not None and len(table)]

    def __repr__(self) -> str:
        parts = ["\n".join([self.title, *self.notes])]
        for name, cells in self._tables():
            widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
            parts.append("\n".join([name, *("  ".join(map(str.rjust, line, widths)) for line in cells)]))
        if self.troubles:
            parts.append("\n".join(["To look into", *(f"- {trouble}" for trouble in self.troubles)]))
        return "\n\n".join(parts)

    def _repr_html_(self) -> str:
        def tagged(tag: str, texts: list[Any]) -> str:
            return "".join(f"<{tag}>{html.escape(str(text))}</{tag}>" for text in texts)

        page = tagged("h3", [self.title]) + tagged("p", self.notes)
        for name, (heading, *lines) in self._tables():
            body = "".join(f"<tr>{tagged('td', line)}</tr>" for line in lines)
            page += f"<h4>{name}</h4><table><tr>{tagged('th', heading)}</tr>{body}</table>"
        return page + (f"<h4>To look into</h4><ul>{tagged('li', self.troubles)}</ul>" if self.troubles else "")


def _cells(table: pl.DataFrame) -> list[list[str]]:
    def text(value: Any) -> str:
        if value is None or isinstance(value, float):
            return "-" if value is None else f"{value:.4g}"
        return str(value) if str(value).isprintable() else repr(value)  # no control character reaches a terminal

    lines = [[text(value) for value in row] for row in [table.columns, *table.head(_MOST_LINES).rows()]]
    return lines + [["…"] * table.width] * (len(table) > _MOST_LINES)


def summarise(
    view: ModelView,
    batch: Batch | None,
    record: FitRecord | None,
    checks: DataChecks | None,
    steps: int,
    stop_reason: str | None,
) -> Summary:
    """The account of a model, checked against `batch`, or else from the `checks` of its training data."""
    parameters, record, checks = view.parameters, record or FitRecord(), checks or DataChecks()
    if batch is None:
        checks = replace(checks, state_rows=record.state_rows or checks.state_rows)
    else:
        batch.require_possible(parameters, batch.inference.score(*batch.bind(parameters)))
        checks = replace(check_against(batch, parameters), columns=list(batch.shown.columns or checks.columns or ()))
        checks.trending = trending_columns(batch.shown) if isinstance(view.emission, HasResiduals) else []
    try:
        return _assembled(view, record, checks, steps, stop_reason)
    except (TypeError, KeyError, IndexError, pl.exceptions.ShapeError) as error:
        raise InputError("the model's notes on its fit do not match its parameters: fit it again") from error


def _assembled(view: ModelView, record: FitRecord, checks: DataChecks, steps: int, stop_reason: str | None) -> Summary:
    states, history, names = view.states, view.emission.history, name_series(view.states)
    columns = list(checks.columns or range(len(checks.residuals["mean"]) if checks.residuals else 0))
    stationary, rows = view.chain.occupancy(), checks.state_rows
    table = {
        "state": names,
        "occupancy": None if rows is None else np.array(rows) / sum(rows),
        "mean_stay": view.chain.mean_stays(),
        "stationary": stationary,
    }
    kind = type(view.emission).__name__
    kind = "Gaussian" if kind == "Autoregressive" and not history else kind
    lags = f" with {history} lag{'s' * (history > 1)}" if history else ""
    return Summary(
        f"{len(states)} {kind} state{'s' * (len(states) > 1)}{lags}, {view.n_parameters:,} free parameters",
        _notes(record, steps, stop_reason) + [_NOT_UNIQUE] * (stationary is None),
        pl.DataFrame(table).cast({"occupancy": pl.Float64, "stationary": pl.Float64}),
        _profiles(view.parameters, names, columns, checks.averages),
        stationary,
        list(record.agreement),
        pl.DataFrame({"column": list(map(str, columns)), **checks.residuals}) if checks.residuals else None,
        [
            *_state_troubles(record, checks, states),
            *_column_troubles(checks, history, columns),
            *_search_troubles(record, stop_reason),
        ],
    )


def _profiles(
    parameters: Parameters, names: pl.Series, columns: list[Any], averages: list[list[float]] | None
) -> pl.DataFrame:
    owners, parts = parameters.chain.owners, []
    profile = parameters.emission.profile()
    if averages is not None and parameters.emission.history:
        profile = {"average": np.array(averages)[owners], **profile}
    for width in dict.fromkeys(values.shape[1] for values in profile.values()):
        labels = list(map(str, columns if len(columns) == width else range(width)))
        figures = {name: values.ravel() for name, values in profile.items() if values.shape[1] == width}
        keys = {"state": names.gather(np.repeat(owners, width)), "column": labels * len(owners)}
        parts.append(pl.DataFrame(keys | figures))
    return pl.concat(parts, how="diagonal") if parts else pl.DataFrame()


def _notes(record: FitRecord, steps: int, stop_reason: str | None) -> list[str]:
    notes = []
    if record.rows and stop_reason:
        notes.append(f"Fitted to {record.rows:,} rows in {steps} EM step{'s' * (steps != 1)}: {stop_reason}.")
    if record.chosen:
        notes.append(f"Chosen by BIC: {', '.join(f'{name} {value}' for name, value in record.chosen.items())}.")
    if record.sticky:
        notes.append("The states last and their noise is not Gaussian, so the search favoured long stays.")
    if record.agreement:
        shares = ", ".join(f"{share:.0%}" for share in record.agreement)
        notes.append(f"Of {record.starts} starts, the runners-up agree with this fit on {shares} of the rows.")
    return notes


def _listed(noun: str, names: list[Any], places: Any) -> str:
    shown = [repr(names[place]) for place in places]
    more = f" and {len(shown) - _MOST_NAMED} more" if len(shown) > _MOST_NAMED else ""
    return f"{noun}{'s' * (len(shown) > 1)} {', '.join(shown[:_MOST_NAMED])}{more}"


def _state_troubles(record: FitRecord, checks: DataChecks, states: list[Any]) -> Iterator[Trouble]:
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


def _column_troubles(checks: DataChecks, lags: int, columns: list[Any]) -> Iterator[Trouble]:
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


def _search_troubles(record: FitRecord, stop_reason: str | None) -> Iterator[Trouble]:
    """EM that did not converge, choices that reached their cap, and starts that disagree."""
    if stop_reason == CAPPED:
        yield Trouble("unfinished", "EM reached max_iter before it converged.", "Raise max_iter.")
    for name in record.capped:
        problem = f"The choice of {name} reached its cap of {record.chosen[name]}."
        yield Trouble("capped", problem, f"Give the {name} yourself, or compare a wider range with select.")
    if record.agreement and (agreement := max(record.agreement)) < _AGREEING:
        problem = f"The other good starts agree with this fit on at most {agreement:.0%} of the rows."
        yield Trouble("disagreement", problem, "Raise n_init, try fewer states, or label a few rows.")
