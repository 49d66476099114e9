"""The rows that `sample` and `forecast` write."""

from typing import Any, cast

import numpy as np
import polars as pl

from statewise.analysis.forecast import Forecast
from statewise.analysis.segments import name_series
from statewise.cli import rows
from statewise.cli.messages import note
from statewise.data import Sequences, read_table
from statewise.emissions import HasSymbols
from statewise.emissions.columns import input_columns
from statewise.errors import InputError
from statewise.hmm import HMM
from statewise.io.options import ReadOptions
from statewise.learn.labels import names_array
from statewise.prepare.recipes import as_modelled


def _inputs(model: HMM, path: str | None, *, from_start: bool = False) -> pl.DataFrame | None:
    """The table of `--given`, if the model needs one. Inputs on the start count only `from_start`."""
    view = model.view()
    needs = {
        "times": view.chain.takes_times,
        "inputs": "inputs" in view.chain.learned or (from_start and view.chain.start_inputs is not None),
        "predictors": input_columns(view.emission),
    }
    needed = " and ".join(name for name, is_needed in needs.items() if is_needed)
    if needed and path is None:
        raise InputError(f"this model needs the {needed} of the rows to come: put them in a file, and add --given FILE")
    if path is None:
        return None
    if not needed:
        raise InputError("--given is of no use: this model needs no times, inputs or predictors of the rows to come")
    fitted = ReadOptions.of(model)
    return read_table(path, missing=fitted.missing or (), time_format=fitted.time_format)


def _count(asked: int | None, inputs: pl.DataFrame | None, default: int) -> int:
    return asked if asked is not None else default if inputs is None else inputs.height


def _table(model: HMM, columns: list[pl.Series]) -> pl.DataFrame:
    if model.steps_:
        note("These are rows as the model sees them, after its preparing steps.")
    return rows.side_by_side(columns)


def sample_table(model: HMM, count: int | None, seed: int, given: str | None) -> pl.DataFrame:
    """Simulated rows, and their states."""
    inputs = _inputs(model, given, from_start=True)
    values, path = model.sample(count := _count(count, inputs, 100), seed, inputs=inputs)
    cells = values.reshape(count, -1).T
    columns = map(rows.cell_column, rows.modelled_columns(model, len(cells)), cells)
    return _table(model, [*columns, rows.cell_column("state", path)])


def forecast_table(model: HMM, data: Sequences, steps: int | None, level: float, given: str | None) -> pl.DataFrame:
    """A line for each step after each sequence."""
    inputs = _inputs(model, given)
    found = model.forecast(data, steps := _count(steps, inputs, 10), inputs=inputs)
    forecasts = found if isinstance(found, list) else [found]
    chances = np.concatenate([each.probabilities for each in forecasts])
    state = rows.cell_column("state", names_array(model.states_)[chances.argmax(axis=1)])
    is_numeric = forecasts[0].symbol_probabilities is None
    emitted = _readings(model, forecasts, level) if is_numeric else _symbols(model, forecasts)
    places = _places(as_modelled(model.steps_, data), steps, not model.view().chain.takes_times)
    return _table(model, [*places, state, *rows.probability_columns(model.states_, chances), *emitted])


def _places(data: Sequences, steps: int, is_even: bool) -> list[pl.Series]:
    """Each forecast row's sequence, step and, if the data has a clock and the steps are even, time."""
    sequence, earlier = np.divmod(np.arange(len(data) * steps), steps)
    table = pl.DataFrame({"sequence": rows.sequence_names(data).gather(sequence), "step": earlier + 1})
    if is_even and data.time is not None and (tick := data.time_step) is not None:
        last = data.time.gather(data.offsets[sequence + 1] - 1)
        table = table.with_columns(time=pl.lit(last) + pl.col("step") * pl.lit(tick))
    return table.get_columns()


def _readings(model: HMM, forecasts: list[Forecast], level: float) -> list[pl.Series]:
    figures = np.concatenate([[each.mean, *each.interval(level)] for each in forecasts], axis=1)
    return [
        pl.Series(name + ending, figure[:, place])
        for place, name in enumerate(rows.modelled_columns(model, figures.shape[2]))
        for ending, figure in zip(("", "_low", "_high"), figures, strict=True)
    ]


def _symbols(model: HMM, forecasts: list[Any]) -> list[pl.Series]:
    alphabet = cast(HasSymbols, model.emission_).symbols.tolist()
    symbols = name_series([tuple(each) if isinstance(each, list) else each for each in alphabet])
    chances = np.concatenate([each.symbol_probabilities for each in forecasts])[:, : len(symbols)]
    likeliest = symbols.gather(chances.argmax(axis=1))
    return [likeliest.alias("symbol"), pl.Series("symbol_probability", chances.max(axis=1))]
