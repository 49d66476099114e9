"""The page about remaining life."""

import datetime
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from statewise.data import Data, Sequences, as_sequences
from statewise.health.life import Prognoser
from statewise.health.life.histories import step_for
from statewise.health.life.prognoser import Rows, Within
from statewise.names import numbered
from statewise.report.page import Page
from statewise.report.tables import Table
from statewise.report.timeline import Signal, Timeline, stacked_like
from statewise.report.words import counted, listed, measured, named, share, unit_of
from statewise.validation import Lengths

_FEW_FAILURES = 20
_TIME_NAMES = ("second", "minute", "hour", "day", "week", "month", "year")  # of a column that says what it counts
_WARNINGS = {
    "unfamiliar": ("odd readings", "Readings are unlike any in training"),
    "missing_sensors": ("missing readings", "Readings are missing"),
    "late_start": ("late start", "The record does not begin when the unit was new"),
}


class _Unit(NamedTuple):
    """What lives are told in, and how many of it a row takes."""

    noun: str
    per_row: float

    def told(self, rows: float) -> str:
        size = rows * self.per_row
        return counted(size, self.noun) if self.per_row == 1 else measured(size, self.noun)

    def of(self, column: str) -> pl.Expr:
        return (pl.col(column) * self.per_row).round(
            max(0, 1 - int(np.ceil(np.log10(self.per_row)))) * (self.per_row != 1)
        )


def life(
    model: Prognoser,
    X: Data,
    *,
    level: float = 0.9,
    quantiles: ArrayLike = (),
    within: Within = (),
    costs: ArrayLike | None = None,
    lead_time: Rows = 0,
    lengths: Lengths = None,
    ages: ArrayLike | None = None,
) -> Page:
    """Report a fleet in order of urgency, with each unit's history and the life that it has left.

    Parameters
    ----------
    model : Prognoser
        A fitted model.
    X, level, quantiles, within, costs, lead_time, lengths, ages
        As for `Prognoser.assess`.

    Returns
    -------
    Page
        Save it, or end a notebook's cell with it.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> units = [np.linspace(0, 20, rows) + rng.normal(size=rows) for rows in (40, 50, 60, 45, 55, 52, 48)]
    >>> sw.report.life(sw.Prognoser().fit(units[:5]), [units[5][:10], units[6][:-5]]).headline
    'Unit 1 is the most urgent of 2, with about ... cycles left'
    """
    data = as_sequences(
        X, lengths, columns=model.columns_ and [each for each in model.columns_ if each != model.repairs_]
    )
    assess = partial(model.assess, X, level=level, lengths=lengths, ages=ages)
    latest = assess(quantiles=quantiles, within=within, costs=costs, lead_time=lead_time)
    history = stacked_like(data, assess(every_row=True))
    # A unit whose clock starts again has several sequences, and only its last is still running.
    current = pl.col("sequence").is_last_distinct() | (not data.key_columns)
    order = ["remaining"] if costs is None else [~pl.col("book_now"), "rank"]
    units = latest.with_row_index("place").filter(current).sort(order, maintain_order=True)
    unit, places = _unit(model, data), units["place"].to_numpy()
    remaining, low, high = (history[name].to_numpy() * unit.per_row for name in ("remaining", "low", "high"))
    left = Signal(f"{unit.noun.capitalize()}s left", remaining, (low, high), f"{share(level)} sure:")
    sensors = dict(zip(model.columns_ or numbered(data.n_columns), Timeline.of(data, []).signals, strict=False))
    timeline = Timeline(data, [], [left, *(sensors[name] for name in model.sensors_)], int(places[0]), "unit")
    timeline.legend = (
        f"The life left as it was judged at each point, in a band that holds the truth {share(level)} of the time. "
        "Below it are the sensors that follow wear most closely."
    )
    table = _fleet_table(units, unit, level)
    table.spans = data.offsets[places], data.offsets[places + 1]
    return Page(*_finding(model, units, unit, level), timeline, _doubts(model, units, unit), table)


def _unit(model: Prognoser, data: Sequences) -> _Unit:
    step = step_for(data, model.time_step_)
    if isinstance(step, datetime.timedelta):
        noun, seconds = unit_of(step * model.typical_life_ / 10)  # the last tenth of a life is what matters
        return _Unit(noun, step.total_seconds() / seconds)
    name = (model.time_name_ or "").casefold().removesuffix("s")
    if step is None or (step == 1 and name not in _TIME_NAMES):
        return _Unit("cycle", 1)
    return _Unit(name if name in (*_TIME_NAMES, "cycle") else "time unit", float(step))


def _fleet_table(units: pl.DataFrame, unit: _Unit, level: float) -> Table:
    left, has_costs = f"{unit.noun}s left", "book_now" in units.columns
    advice = [
        pl.when("book_now").then(pl.lit("book now")).otherwise(pl.lit("wait")).alias("advice"),
        unit.of("service_in").alias("service in"),
    ]
    chances = {
        name: f"fails within {unit.told(float(name.rpartition('_')[2]))}"
        for name in units.select(r"^fails_within_\d+$").columns
    }
    quantiles = units.select(r"^quantile_[\d.e-]+$").columns
    warnings = [pl.when(flag).then(pl.lit(word)) for flag, (word, _) in _WARNINGS.items()]
    frame = units.select(
        pl.col("sequence").alias("unit"),
        *advice[:has_costs],
        unit.of("remaining").alias(left),
        unit.of("low").alias("at least"),
        unit.of("high").alias("at most"),
        *advice[1:] * has_costs,
        *(pl.col(name).alias(text) for name, text in chances.items()),
        *(unit.of(name).alias(name.replace("_", " ")) for name in quantiles),
        unit.of("age"),
        *[pl.col("time").alias("last reading")] * units.schema.get("time", pl.Null()).is_temporal(),
        pl.concat_str(warnings, separator=", ", ignore_nulls=True).alias("warnings"),
    )
    terms = {
        left: f"the expected life left. It lies between “at least” and “at most” with a chance of {share(level)}."
        + " A cycle is one row of the file." * (unit == ("cycle", 1)),
        "service in": f"the {unit.noun}s until a service is best done, given the costs.",
    }
    if not (frame["warnings"] != "").any():
        frame = frame.drop("warnings")
    return Table(
        "Fleet, the most urgent first", frame, None, terms, tuple(chances.values()), (left, "at least", "at most")
    )


def _finding(model: Prognoser, units: pl.DataFrame, unit: _Unit, level: float) -> tuple[str, list[str]]:
    first = units.row(0, named=True)
    name, left = f"Unit {named(first['sequence'])}", f"about {unit.told(first['remaining'])} left"
    headline = f"{name} has {left}" if len(units) == 1 else f"{name} is the most urgent of {len(units):,}, with {left}"
    ends = f"{unit.told(first['low']).partition(' ')[0]} and {unit.told(first['high'])}"
    finding = [f"With a chance of {share(level)}, it has between {ends} left."]
    if "book_now" in units.columns:
        due = units.filter("book_now")["sequence"].to_list()
        finding.insert(0, f"{headline}.")
        headline = (
            f"Book a service now for unit{'s' * (len(due) > 1)} {listed(due)}"
            if due
            else "No unit needs a service booked yet"
        )
    elif len(units) > 1:
        finding.append(f"Next come{'s' * (len(units) == 2)} {listed(units['sequence'][1:].to_list())}.")
    errors = model.summary()["mean_absolute_error"].to_numpy()
    if not model.simulated_ and np.isfinite(errors).all():
        finding.append(
            f"On past units that it had not seen, the model was off by {unit.told(errors[0])} on average; "
            f"going by age alone was off by {unit.told(errors[1])}."
        )
    return headline, finding


def _doubts(model: Prognoser, units: pl.DataFrame, unit: _Unit) -> list[str]:
    doubts = [
        f"{sign} for unit{'s' * (len(names) > 1)} {listed(names)}, so the range is wider."
        for flag, (_, sign) in _WARNINGS.items()
        if (names := units.filter(flag)["sequence"].to_list())
    ]
    if model.simulated_:
        doubts.append(
            "The model learned from simulated lives, not from failures that were seen, so its ranges are rough."
        )
    elif model.n_failed_ < _FEW_FAILURES:
        doubts.append(f"The model learned from only {counted(model.n_failed_, 'failure')}, so its ranges are rough.")
    if model.horizon is not None:
        doubts.append(f"Any life beyond {unit.told(model.horizon)} is given as that, so read it as “at least”.")
    return [*doubts, "The answers assume that these units wear and fail as the training units did."]
