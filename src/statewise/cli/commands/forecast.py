"""`statewise forecast`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from statewise.cli.messages import note
from statewise.cli.options import OUTPUT, READING, Files, ModelFile, Output, Reading
from statewise.cli.parts import Part
from statewise.errors import InputError

if TYPE_CHECKING:
    import polars as pl

    from statewise.data import Sequences

EXAMPLES = ("pump.json examples/pump.csv --steps 20", "model.json fleet.csv --by unit --level 0.99 -o ahead.csv")


def run(
    model: ModelFile,
    files: Files,
    /,
    *,
    steps: int = 10,
    level: float = 0.9,
    reading: Reading = READING,
    output: Output = OUTPUT,
) -> None:
    """Forecast the states and readings that follow each sequence's last row.

    Args:
        steps: How many rows ahead.
        level: The probability that a reading falls between its low and high.
    """
    if not 0 < level < 1:
        raise InputError(f"--level must lie between 0 and 1, such as 0.9, not {level:g}")
    destination = output.beside(model, *files)
    fitted, data = reading.read_for(model, files)

    import numpy as np

    from statewise.cli import rows
    from statewise.cli.ahead import require_no_inputs
    from statewise.learn.labels import names_array
    from statewise.prepare.recipes import as_modelled

    require_no_inputs(fitted, "forecast")
    found = fitted.forecast(data, steps)
    forecasts = found if isinstance(found, list) else [found]
    if fitted.steps_:
        note("These are rows as the model sees them, after its preparing steps.")
    chances = np.concatenate([each.probabilities for each in forecasts])
    columns = [
        *_places(as_modelled(fitted.steps_, data), steps),
        rows.cell_column("state", names_array(fitted.states_)[chances.argmax(axis=1)]),
        *rows.probability_columns(fitted.states_, chances),
        *(
            _readings(fitted, forecasts, level)
            if forecasts[0].symbol_probabilities is None
            else _symbols(fitted, forecasts)
        ),
    ]
    destination.write(Part("steps", rows.side_by_side(columns)))


def _places(data: Sequences, steps: int) -> list[pl.Series]:
    """Each forecast row's sequence, step and, if the data has a clock, time."""
    import numpy as np
    import polars as pl

    from statewise.cli.rows import sequence_names

    sequence, earlier = np.divmod(np.arange(len(data) * steps), steps)
    table = pl.DataFrame({"sequence": sequence_names(data).gather(sequence), "step": earlier + 1})
    if data.time is not None and (tick := data.time_step) is not None:
        last = data.time.gather(data.offsets[sequence + 1] - 1)
        table = table.with_columns(time=pl.lit(last) + pl.col("step") * pl.lit(tick))
    return table.get_columns()


def _readings(model: Any, forecasts: list[Any], level: float) -> list[pl.Series]:
    import numpy as np
    import polars as pl

    from statewise.cli.rows import modelled_columns

    figures = np.concatenate([[each.mean, *each.interval(level)] for each in forecasts], axis=1)
    return [
        pl.Series(name + ending, figure[:, place])
        for place, name in enumerate(modelled_columns(model, figures.shape[2]))
        for ending, figure in zip(("", "_low", "_high"), figures, strict=True)
    ]


def _symbols(model: Any, forecasts: list[Any]) -> list[pl.Series]:
    import numpy as np
    import polars as pl

    from statewise.cli.rows import symbol_names

    symbols = symbol_names(model)
    chances = np.concatenate([each.symbol_probabilities for each in forecasts])[:, : len(symbols)]
    likeliest = symbols.gather(chances.argmax(axis=1))
    return [likeliest.alias("symbol"), pl.Series("symbol_probability", chances.max(axis=1))]
