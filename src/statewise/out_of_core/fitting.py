"""Fitting to a scan: initialisation runs on a sample in memory, and the final Baum-Welch run on all the rows."""

import os
from dataclasses import replace

import numpy as np
import polars as pl

from statewise.data import Sequences
from statewise.data.stack import Stack
from statewise.emissions import Emission, HasParts
from statewise.emissions.columns import symbol_columns
from statewise.io.parquet import column_named
from statewise.io.table import TEXT_TYPES
from statewise.learn.problem import HEAD_ROWS, FitConfig, Problem, Progress, Training, build_problem
from statewise.limits import check_limit
from statewise.model import ModelSpec
from statewise.out_of_core.layout import Layout
from statewise.out_of_core.passes import ScanSource
from statewise.out_of_core.pieces import Recipe, RowRange
from statewise.prepare import Step, from_text
from statewise.prepare.continuation import memory_of

SAMPLE_ROWS = 200_000  # ten times what initialisation uses, so that it can look among them for rare states
_SAMPLE_CELLS, _FEWEST_ROWS = 8_000_000, 40_000  # a wide table's sample shrinks to 64 MB, but not below these rows
_BLOCKS = 200  # of consecutive rows in a sample
_WHOLE_SEQUENCES = 10  # the fewest in a sample, for a chain that must start where its sequences do
_ROWS_OF_LABEL = 200  # sampled on either side of each label's first row
_FOOTER_BYTES = 1 << 16  # a Parquet file ends with the sizes and ranges of its columns


def training_on(layout: Layout, recipe: Recipe, spec: ModelSpec, progress: Progress | None) -> Training:
    """Draw the sample: the first rows, blocks from all over, and every symbol and label."""
    steps = [] if spec.prepare is None else spec.prepare if isinstance(spec.prepare, list | tuple) else [spec.prepare]
    # Refuse a step that a scan cannot run. Anything that is not a step is refused when the steps are fitted.
    memory_of([from_text(step) if isinstance(step, str) else step for step in steps if isinstance(step, str | Step)])
    size = layout.piece_rows()
    ranges = [layout.rows.part(row, min(row + size, layout.rows.end)) for row in range(0, layout.rows.end, size)]
    emission = None if steps else spec.emission  # steps may change the symbols
    in_order = _needs_beginnings(spec)
    most = int(np.clip(_SAMPLE_CELLS // len(recipe.columns), _FEWEST_ROWS, SAMPLE_ROWS))
    shown = recipe if steps else replace(recipe, columns=_shown_columns(layout, recipe, spec))
    chosen = [np.arange(min(HEAD_ROWS, layout.rows.end)), _spread_rows(layout.offsets, most, in_order)]
    rows = np.unique(np.concatenate(chosen + _rare_rows(layout, ranges, shown, emission)))

    parts = np.split(rows, np.searchsorted(rows, [row_range.begin for row_range in ranges[1:]]))
    calls = [(row_range, own) for row_range, own in zip(ranges, parts, strict=True) if len(own)]
    table = pl.concat(layout.workers.map(_read_rows, recipe.wanted, calls))
    begins = np.diff(np.searchsorted(layout.offsets, rows, side="right"), prepend=0) != 0
    if not in_order:
        begins[1:] |= np.diff(rows) > 1
    sample = recipe.stacked(table, np.append(np.flatnonzero(begins), len(rows)))
    with layout.rows.locating(sample.offsets, rows):
        training = spec.training(sample, recipe.labels, None, progress)

    def full_problem(request: FitConfig) -> Problem:
        own = replace(recipe, steps=training.source["steps_"], states=request.states)
        source = ScanSource(layout, own, request.emission.history, request.n_jobs)
        with layout.rows.locating(sample.offsets, rows):
            problem = build_problem(request, training.data, training.labels, source.survey)
        if (chain := problem.neutral.chain).takes_inputs:
            chain = source.standardised(chain, keeps_centre="inputs" in request.chain.given)
            problem.batch.inputs = chain.split(training.data)[1]
        else:
            lengths_only = Sequences.of(Stack(np.empty((0, 0)), layout.offsets))  # durations go by the longest sequence
            chain = chain.adapted(lengths_only)
        return replace(problem, neutral=problem.neutral._replace(chain=chain), source=source)

    def identity() -> list[bytes | np.ndarray]:
        return [layout.offsets, *map(_footer, layout.rows.files.paths)]

    return replace(training, problem_builder=full_problem, marks=identity)


def _shown_columns(layout: Layout, recipe: Recipe, spec: ModelSpec) -> list[str]:
    """The columns that the emission sees."""
    if spec.chain.kind in (None, "order", "substates"):
        return recipe.columns
    row = recipe.stacked((first := layout.rows.part(0, 1)).read(recipe.wanted), np.arange(2))
    with first.locating(row.offsets, [0]):
        return list(spec.emitted(row).columns or ())


def _needs_beginnings(spec: ModelSpec) -> bool:
    """Whether the chain might not be able to start in the middle of a sequence."""
    is_ergodic = isinstance(spec.chain.topology, str) and spec.chain.topology == "ergodic"
    has_own_start = spec.chain.start is not None or spec.chain.start_inputs is not None
    return not is_ergodic or bool(spec.chain.given & {"start", "transitions"}) or has_own_start


def _spread_rows(offsets: np.ndarray, most: int, in_order: bool) -> np.ndarray:
    """About `most` rows in evenly spaced blocks; if `in_order`, as whole sequences, of which long ones are thinned."""

    def blocks(begin: int, end: int, rows: int, count: int) -> np.ndarray:
        if end - begin <= rows:
            return np.arange(begin, end)
        firsts = np.linspace(begin, end - rows // count, count).astype(np.int64)
        return (firsts[:, None] + np.arange(rows // count)).ravel()

    if not in_order or offsets[-1] <= most:
        return blocks(0, offsets[-1], most, _BLOCKS)
    sequences = len(offsets) - 1
    longest = most // min(sequences, _WHOLE_SEQUENCES)
    count = min(sequences, int(most / np.minimum(np.diff(offsets), longest).mean()))
    chosen = np.linspace(0, sequences - 1, count).astype(np.int64)
    begins, lengths = offsets[chosen], np.diff(offsets)[chosen]
    thinned = [
        blocks(b, b + n, longest, _BLOCKS // 2) for b, n in np.column_stack([begins, lengths])[lengths > longest]
    ]
    lengths[lengths > longest] = 0
    return np.concatenate(
        [np.arange(lengths.sum()) + np.repeat(begins - np.cumsum(lengths) + lengths, lengths), *thinned]
    )


def _rare_rows(layout: Layout, ranges: list[RowRange], recipe: Recipe, emission: Emission | None) -> list[np.ndarray]:
    """Rows that a sample could miss: the first of each symbol, and a block around the first of each label."""
    columns, schema = recipe.columns, layout.rows.files.schema
    groups = [] if emission is None else symbol_columns(emission, columns)
    kinds = [[column_named(columns[place]) for place in group] for group in groups]
    if emission is None or isinstance(emission, HasParts):  # the kind of a column may be chosen from its values
        kinds += [[column_named(name)] for name in columns if schema[name] in TEXT_TYPES]
    if isinstance(emission, HasParts):
        numbers = [column_named(name).cast(pl.Float64) for name in columns if schema[name].is_numeric()]
        kinds += [[number.fill_nan(0).is_in([0.0, 1.0])] for number in numbers]  # which columns are only flags
    if recipe.labels is not None:
        kinds.append([column_named(recipe.labels)])
    if not kinds:
        return []
    seen: list[pl.DataFrame] = []
    for found in layout.workers.map(_first_rows, (recipe.wanted, kinds), [(each,) for each in ranges], large=True):
        merged = [pl.concat(pair, how="vertical_relaxed") for pair in zip(seen, found, strict=True)] if seen else found
        seen = [table.unique(table.columns[1:], keep="first", maintain_order=True) for table in merged]
        check_limit("symbols", max(table.height for table in seen))
    rows = [table.to_series().to_numpy() for table in seen]
    if recipe.labels is not None:
        check_limit("states", len(rows[-1]) - 1)
        firsts = rows[-1][:, None]  # some chains reach a label only by way of the rows before it
        starts = layout.offsets[np.searchsorted(layout.offsets, firsts, side="right") - 1]
        around = np.maximum(firsts + np.arange(-_ROWS_OF_LABEL, _ROWS_OF_LABEL), starts)
        rows[-1] = np.minimum(np.hstack([starts + np.arange(_ROWS_OF_LABEL), around]), layout.rows.end - 1).ravel()
    return rows


def _first_rows(asked: tuple[list[str], list[list[pl.Expr]]], row_range: RowRange) -> list[pl.DataFrame]:
    """For each group of columns, a table of its distinct values, each with the first row that has it."""
    table, row = row_range.read(asked[0]), (pl.int_range(pl.len()) + row_range.begin).alias("row")
    found = (table.select(row, *(each.alias(str(place)) for place, each in enumerate(kind))) for kind in asked[1])
    return [own.unique(own.columns[1:], keep="first", maintain_order=True) for own in found]


def _read_rows(columns: list[str], row_range: RowRange, rows: np.ndarray) -> pl.DataFrame:
    return row_range.part(int(rows[0]), int(rows[-1]) + 1).read(columns)[rows - rows[0]]


def _footer(path: str) -> bytes:
    with open(path, "rb") as file:
        file.seek(max(os.path.getsize(path) - _FOOTER_BYTES, 0))
        return file.read()
