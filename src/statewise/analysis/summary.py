"""A readable account of a model, and of what to doubt in it."""

import html
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from statewise.analysis.checks import BRIEF_STAY, DataChecks, check_against, checksum, trending_columns
from statewise.analysis.quantities import depends_on_inputs, parameter_quantities
from statewise.analysis.segments import name_series
from statewise.emissions import Emission, HasSymbols, HasVariances
from statewise.errors import InputError
from statewise.learn.batch import Batch, Parameters
from statewise.learn.baum_welch import CAPPED
from statewise.learn.constraints import declared
from statewise.learn.coordinates import Block
from statewise.learn.record import FitRecord
from statewise.learn.states import EMPTY_ROWS
from statewise.model import ModelView
from statewise.priors import Prior, Rules

_MOST_LINES = 40  # of a table in print; the fields keep everything
_NOT_UNIQUE = "There is no single stationary distribution: some groups of states never lead to each other."
_VARYING = (
    "The transitions depend on the inputs, and are shown at their centre. For dwell times and the stationary "
    "distribution at given inputs, use estimates(X, at=...)."
)
_IN_TIME = "Mean stays are in units of time, or days for dates, and the transitions are over one such unit."
_RATES_AT_CENTRE = "The rates, and all that follows from them, are those at the centre of the inputs."
_MOST_COEFFICIENTS = 2_000  # more are for programs, which have emission_
_LIKELIEST = 8  # symbols that are shown for each state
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
        rows) and stationary probability. The last two are null if the transitions depend on inputs.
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
    log_likelihood, aic, bic : float or None
        Of the data that was given, or else of the training data. Without data they are None after an edit, after a
        fit with labels, and for large data.
    transitions : polars.DataFrame or None
        A row for each state, and a column for each next one.
    coefficients : polars.DataFrame or None
        Up to 2,000 intercepts, coefficients of lags and inputs, and transition rates: parameter, state, term and estimate.
    symbols : polars.DataFrame or None
        For each categorical column and state, the probabilities of the eight likeliest symbols.
    """

    title: str
    notes: list[str]
    states: pl.DataFrame
    profiles: pl.DataFrame
    stationary: np.ndarray | None
    agreement: list[float]
    residuals: pl.DataFrame | None
    troubles: list[Trouble]
    log_likelihood: float | None = None
    aic: float | None = None
    bic: float | None = None
    transitions: pl.DataFrame | None = None
    coefficients: pl.DataFrame | None = None
    symbols: pl.DataFrame | None = None

    def _tables(self) -> list[tuple[str, list[list[str]]]]:
        profiles = self.profiles.drop(pl.selectors.ends_with("place in the alphabet"))  # it only orders the states
        tables = {
            "States": self.states,
            "Transitions": self.transitions,
            "Profiles": profiles if profiles.width > 2 else None,
            "Symbols": self.symbols,
            "Coefficients": self.coefficients,
            "Pseudo-residuals": self.residuals,
        }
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
        if record.checksum != checksum(parameters):
            record = replace(record, log_likelihood=None)
    else:
        batch.require_possible(parameters, scores := batch.inference.score(*batch.bind(parameters)))
        rows = batch.count_informative_rows(view.emission.history)
        record = replace(record, log_likelihood=float(scores.sum()), scored_rows=rows)
        checks = replace(check_against(batch, parameters), columns=list(batch.shown.columns or checks.columns or ()))
        checks.trending = trending_columns(batch.shown) if isinstance(view.emission, HasVariances) else []
    try:
        return _assembled(view, record, checks, steps, stop_reason)
    except (TypeError, KeyError, IndexError, pl.exceptions.ShapeError) as error:
        raise InputError("the model's notes on its fit do not match its parameters: fit it again") from error


def _assembled(view: ModelView, record: FitRecord, checks: DataChecks, steps: int, stop_reason: str | None) -> Summary:
    states, history, names = view.states, view.emission.history, name_series(view.states)
    columns = list(checks.columns or range(len(checks.residuals["mean"]) if checks.residuals else 0))
    varies, rows, count = depends_on_inputs(view.chain), checks.state_rows, view.n_parameters
    stationary = None if varies else view.chain.occupancy()
    notes = _notes(record, steps, stop_reason) + [_VARYING if varies else _NOT_UNIQUE] * (stationary is None)
    if view.chain.takes_times:
        notes += [_IN_TIME] + [_RATES_AT_CENTRE] * ("inputs" in view.chain.learned)
    fit = aic = bic = None
    if record.log_likelihood is not None and record.scored_rows:
        fit = record.log_likelihood
        aic, bic = 2 * count - 2 * fit, count * float(np.log(record.scored_rows)) - 2 * fit
        notes.insert(0, f"Log-likelihood {fit:.3f}, AIC {aic:.2f}, BIC {bic:.2f}.")
    residuals = checks.residuals and pl.DataFrame({"column": list(map(str, columns)), **checks.residuals}).filter(
        pl.col("rows") > 0
    )
    table = {
        "state": names,
        "occupancy": None if rows is None else np.array(rows) / sum(rows),
        "mean_stay": None if varies else view.chain.mean_stays(),
        "stationary": stationary,
    }
    kind = type(view.emission).__name__
    kind = "Gaussian" if kind == "Autoregressive" and not history else kind
    lags = f" with {history} lag{'s' * (history > 1)}" if history else ""
    return Summary(
        f"{len(states)} {kind} state{'s' * (len(states) > 1)}{lags}, {count:,} free parameters",
        notes,
        pl.DataFrame(table).cast(dict.fromkeys(["occupancy", "mean_stay", "stationary"], pl.Float64)),
        _profiles(view.parameters, names, columns, checks.averages),
        stationary,
        list(record.agreement),
        residuals if isinstance(residuals, pl.DataFrame) and len(residuals) else None,
        [
            *_state_troubles(record, checks, states),
            *_column_troubles(checks, history, columns),
            *_search_troubles(record, stop_reason),
        ],
        fit,
        aic,
        bic,
        _transitions(view.chain.transitions, names),
        _coefficients(view, checks.columns),
        _symbols(view.emission, names.gather(view.chain.owners), checks.columns),
    )


def _transitions(matrix: np.ndarray, names: pl.Series) -> pl.DataFrame:
    headings = [f"to {name}" for name in names]
    headings = headings if len(set(headings)) == len(names) else [f"to number {k}" for k in range(len(names))]
    return pl.DataFrame({"from": names, **dict(zip(headings, matrix.T, strict=True))})


def _coefficients(view: ModelView, columns: list[str] | None) -> pl.DataFrame | None:
    rules = Rules(view.states, Prior(), view.frozen, columns=tuple(columns or ()) or None, shared=view.shared)
    found = [
        (name, parameter, part is view.chain)
        for part in view.parameters
        for name, parameter in declared(part, rules).items()
        if name.endswith(("intercepts", "coefficients", "inputs")) or (part is view.chain and name == "rates")
    ]
    if not any(each.value.size for name, each, _ in found if not name.endswith("intercepts")):
        return None
    if sum(each.value.size for _, each, _ in found) > _MOST_COEFFICIENTS:
        return None
    lines, values = parameter_quantities([Block(*each, rules, 0) for each in found], view.chain, rules)
    table = pl.DataFrame(
        [line[:3] for line in lines], dict.fromkeys(["parameter", "state", "term"], pl.String), orient="row"
    )
    return table.with_columns(estimate=values(view.parameters))


def _symbols(emission: Emission, states: pl.Series, columns: list[str] | None) -> pl.DataFrame | None:
    parts: Mapping[Any, Emission] = getattr(emission, "parts", {tuple(columns or [0]): emission})
    tables = []
    for own, part in parts.items():
        if isinstance(part, HasSymbols) and (chances := part.symbol_probabilities()) is not None:
            top = np.argsort(-chances[:, : len(part.symbols)], axis=1, kind="stable")[:, :_LIKELIEST]
            table = {
                "state": states.gather(np.repeat(np.arange(len(top)), top.shape[1])),
                "column": ", ".join(map(str, np.atleast_1d(own))),
                "symbol": ["/".join(map(str, np.atleast_1d(symbol))) for symbol in part.symbols[top.ravel()]],
                "probability": np.take_along_axis(chances, top, axis=1).ravel(),
            }
            tables.append(pl.DataFrame(table))
    return pl.concat(tables) if tables else None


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
        finish = f" and {record.quasi_newton_steps} of quasi-Newton" if record.quasi_newton_steps else ""
        notes.append(f"Fitted to {record.rows:,} rows in {steps} EM step{'s' * (steps != 1)}{finish}: {stop_reason}.")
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
