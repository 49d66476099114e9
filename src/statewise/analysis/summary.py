"""A readable account of a model, and of what to doubt in it."""

import html
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from statewise.analysis.residuals import has_residuals
from statewise.analysis.segments import name_series
from statewise.analysis.summary_checks import check_against, trending_columns
from statewise.analysis.summary_troubles import Trouble, troubles
from statewise.chain import Chain
from statewise.chain.stationary import stationary_distribution
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters

_MOST_LINES = 40  # of a table in print; the fields keep everything
_OF_DATA = ("state rows", "checked state rows", "flicker", "alike", "residuals", "averages", "trending")
_NOT_UNIQUE = "There is no single stationary distribution: some groups of states never lead to each other."


@dataclass(frozen=True, repr=False)
class Summary:
    """Print it, or read its fields.

    Attributes:
        title, notes: what the model is, and how it was found, in sentences.
        states: each state's occupancy (its share of the rows; null without a fit or data), mean_stay in rows, and
            stationary probability.
        profiles: a row for each state and column, with what the emission says of it and the data's average there.
        stationary: the long-run share of each state; None if it is not unique, and a note says why.
        agreement: for each runner-up among the search's starts, the share of rows on which it agrees with this fit.
        residuals: each column's pseudo-residuals: mean, deviation, excess_kurtosis and autocorrelation at lag 1, which
            are 0, 1, 0 and 0 if the model is right. None where they are not defined.
        troubles: each with a `kind`, a `problem` and a `remedy`.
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


def summarise(model: Any, batch: Batch | None = None) -> Summary:
    """The account of `model`, checked against `batch`, or else from what its fit noted of the training data."""
    parameters, states = model._parameters()
    facts = dict(vars(model).get("facts_") or {}, **{"stop reason": vars(model).get("stop_reason_")})
    if batch is not None:
        batch.require_possible(parameters, batch.inference.score(*batch.bind(parameters)))
        facts = {name: value for name, value in facts.items() if name not in _OF_DATA} | check_against(
            batch, parameters
        )
        facts["columns"] = batch.shown.columns or facts.get("columns")
        facts["trending"] = trending_columns(batch.shown) if has_residuals(parameters.emission) else []
    if "checked state rows" in facts:
        facts.setdefault("state rows", facts["checked state rows"])
    try:
        return _assembled(model, parameters, states, facts)
    except (TypeError, KeyError, IndexError, pl.exceptions.ShapeError) as error:
        raise InputError("the model's facts_ do not match its parameters: fit it again") from error


def _assembled(model: Any, parameters: Parameters, states: list[Any], facts: dict[str, Any]) -> Summary:
    chain, emission = parameters
    names = name_series(states)
    width = len(facts["residuals"]["mean"]) if "residuals" in facts else 0
    columns = list(facts.get("columns") or range(width))
    stationary, rows = _stationary(parameters), facts.get("state rows")
    table = {
        "state": names,
        "occupancy": None if rows is None else np.array(rows) / sum(rows),
        "mean_stay": chain.mean_stays(),
        "stationary": stationary,
    }
    lags = f" with {emission.history} lag{'s' * (emission.history > 1)}" if emission.history else ""
    kind = type(emission).__name__
    kind = "Gaussian" if kind == "Autoregressive" and not emission.history else kind
    title = f"{len(states)} {kind} state{'s' * (len(states) > 1)}{lags}"
    return Summary(
        f"{title}, {model.n_parameters_:,} free parameters",
        _notes(model, facts) + [_NOT_UNIQUE] * (stationary is None),
        pl.DataFrame(table).cast({"occupancy": pl.Float64, "stationary": pl.Float64}),
        _profiles(parameters, names, columns, facts.get("averages")),
        stationary,
        list(facts.get("agreement", [])),
        pl.DataFrame({"column": list(map(str, columns)), **facts["residuals"]}) if width else None,
        troubles(facts, parameters, states, columns),
    )


def _stationary(parameters: Parameters) -> np.ndarray | None:
    chain = parameters.chain
    if type(chain).mean_stays is Chain.mean_stays:
        return stationary_distribution(chain.transitions)
    stays, exits = chain.mean_stays(), chain.transitions * (1 - np.eye(len(chain.transitions)))
    leaving = exits.sum(axis=1, keepdims=True)
    exits = np.divide(exits, leaving, out=np.zeros(exits.shape), where=leaving > 0) / stays[:, None]
    return stationary_distribution(exits + np.diag(1 - exits.sum(axis=1)))  # a plain chain with the same mean stays


def _profiles(parameters: Parameters, names: pl.Series, columns: list[Any], averages: Any) -> pl.DataFrame:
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


def _notes(model: Any, facts: dict[str, Any]) -> list[str]:
    notes = []
    if facts.get("rows") and facts["stop reason"]:
        steps = f"{model.n_iter_} EM step{'s' * (model.n_iter_ != 1)}"
        notes.append(f"Fitted to {facts['rows']:,} rows in {steps}: {facts['stop reason']}.")
    if facts.get("chosen"):
        notes.append(f"Chosen by BIC: {', '.join(f'{name} {value}' for name, value in facts['chosen'].items())}.")
    if facts.get("steadied"):
        notes.append("The states last and their noise is not Gaussian, so the search favoured long stays.")
    if facts.get("agreement"):
        shares = ", ".join(f"{share:.0%}" for share in facts["agreement"])
        notes.append(f"Of {facts['starts']} starts, the runners-up agree with this fit on {shares} of the rows.")
    return notes
