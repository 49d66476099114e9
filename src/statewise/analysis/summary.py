"""A readable account of a model, and of what to doubt in it."""

import html
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from statewise.analysis.checks import DataChecks, check_against, trending_columns
from statewise.analysis.segments import name_series
from statewise.analysis.troubles import Trouble, column_troubles, search_troubles, state_troubles
from statewise.emissions import HasResiduals
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.record import FitRecord
from statewise.model import ModelView

_MOST_LINES = 40  # of a table in print; the fields keep everything
_NOT_UNIQUE = "There is no single stationary distribution: some groups of states never lead to each other."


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
        f"{len(states)} {kind} state{'s' * (len(states) > 1)}{lags}, {view.parameters.count(view.frozen):,} free parameters",
        _notes(record, steps, stop_reason) + [_NOT_UNIQUE] * (stationary is None),
        pl.DataFrame(table).cast({"occupancy": pl.Float64, "stationary": pl.Float64}),
        _profiles(view.parameters, names, columns, checks.averages),
        stationary,
        list(record.agreement),
        pl.DataFrame({"column": list(map(str, columns)), **checks.residuals}) if checks.residuals else None,
        [
            *state_troubles(record, checks, states),
            *column_troubles(checks, history, columns),
            *search_troubles(record, stop_reason),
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
