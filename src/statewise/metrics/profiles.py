"""What the states of a segmentation are like, by the rows that each was given."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from statewise.data import Sequences


def stay_table(states: pl.Series, segments: pl.DataFrame) -> pl.DataFrame:
    """Each state's share of the rows, its number of segments, and the middle one's length."""
    middle = pl.len() // 2
    typical = {"typical_rows": "duration", "typical_time": "elapsed"}
    found = segments.group_by("state").agg(
        share=pl.col("duration").sum() / segments["duration"].sum(),
        segments=pl.len(),
        **{name: pl.col(of).sort().get(middle) for name, of in typical.items() if of in segments.columns},
    )
    every = states.to_frame("state").join(found, "state", "left", maintain_order="left")
    return every.with_columns(pl.col("share", "segments").fill_null(0))


def column_profiles(states: pl.Series, segments: pl.DataFrame, data: Sequences) -> Sequence[pl.DataFrame]:
    """For each column, a row per state: the mean and deviation of its cells, or for words the commonest."""
    path = np.repeat(segments["state"].replace_strict(states, range(len(states))).to_numpy(), segments["duration"])
    values = data.values if data.positions is None else data.values[data.positions >= 0]
    cells = pl.DataFrame({str(place): column for place, column in enumerate(values.T)}, nan_to_null=True)
    figures = [_figures(pl.col(name), data.levels.get(int(name))).alias(name) for name in cells.columns]
    found = cells.with_columns(path=path).group_by("path").agg(figures)
    every = pl.DataFrame({"path": range(len(states))}).join(found, "path", "left", maintain_order="left")
    return [every[name].struct.unnest() for name in cells.columns]


def _figures(cell: pl.Expr, words: np.ndarray | None) -> pl.Expr:
    if words is None:
        return pl.struct(mean=cell.mean(), deviation=cell.std())
    code = cell.drop_nulls().mode().min().cast(pl.Int64)
    return pl.struct(commonest=code.replace_strict(range(len(words)), words.tolist(), return_dtype=pl.String))
