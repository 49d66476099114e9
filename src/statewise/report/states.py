"""The page about states and their segments."""

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.analysis.summary import Summary
from statewise.data import Data, Labels, Sequences, as_sequences
from statewise.hmm import HMM
from statewise.metrics.profiles import column_profiles, stay_table
from statewise.plot.style import colour
from statewise.prepare.recipes import as_modelled
from statewise.report.page import Page
from statewise.report.tables import Table, span_columns
from statewise.report.timeline import Timeline, Track
from statewise.report.words import counted, lasting, missing_doubts, named, share
from statewise.segment import Description, Segmenter, signals_of
from statewise.validation import Lengths

_UNSURE = 0.8  # a segment's mean probability
_MOST_IN_FILE_ORDER = 8  # columns, as many as the timeline shows at once
_CROWDED, _WORTH_A_VIEW = 500, 5  # segments: about two pixels each on a desktop; and those in one sequence
_PLAIN_TROUBLES = ("empty", "dominant", "alike", "flicker", "trend")  # those that need no knowledge of the method


def segment(model: HMM | Segmenter, X: Data, y: Labels | None = None, *, lengths: Lengths = None) -> Page:
    """Report the states in some data: what sets each apart, and when it occurs.

    Parameters
    ----------
    model : HMM or Segmenter
        A fitted model.
    X : array, frame, Sequences, or a list of sequences
        The data. From `statewise.read`, or as `Sequences` with a time, it gets dates.
    y : array of shape (rows,) or str, optional
        Labels that the states must agree with.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` stacks several.

    Returns
    -------
    Page
        Save it, or end a notebook's cell with it.

    Examples
    --------
    >>> x = np.repeat([0.0, 6, 0], 50) + np.random.default_rng(0).normal(size=150)
    >>> sw.report.segment(sw.HMM(2).fit(x), x).headline
    '2 states and 3 segments in 150 rows'
    """
    data = read_for(model, X, lengths)
    return states_page(model, data, model.segments(data, y))


def read_for(model: HMM | Segmenter, X: Data, lengths: Lengths) -> Sequences:
    """Any data in the model's own columns."""
    return as_sequences(X, lengths, symbols=_takes_symbols(model), columns=getattr(model, "columns_", None))


def states_page(model: HMM | Segmenter, given: Sequences, segments: pl.DataFrame) -> Page:
    """The page for `model.segments(given)`."""
    data, states = as_modelled(model.steps_, given), name_series(model.states_).alias("state")
    codes = segments["state"].replace_strict(states, range(len(states))).to_numpy()
    lengths, confidence = segments["duration"].to_numpy(), segments["confidence"].to_numpy()
    starts = np.searchsorted(data.rows_before, np.cumsum(lengths) - lengths, "right") - 1
    ends = np.append(starts[1:], data.n_rows)
    path = np.repeat(codes, ends - starts)
    stays = span_columns(data, starts, ends).insert_column(0, segments["state"])
    timeline = Timeline.of(data, [Track("State", model.states_, starts, codes, confidence)])
    if len(data) > 1 and len(starts) > _CROWDED and np.searchsorted(starts, data.offsets[1]) >= _WORTH_A_VIEW:
        timeline.opening = 0
        timeline.legend = (
            f"There are too many segments to see at once, so this opens on the first of {len(data):,} sequences."
        )
    description = _description(model, data, path)
    if len(timeline.signals) > _MOST_IN_FILE_ORDER:
        telling = dict(zip(description.columns, _separation(description).tolist(), strict=True))
        timeline.signals.sort(key=lambda signal: -telling.get(signal.name, 0))
    sentences = list(model.descriptions_.values()) if isinstance(model, Segmenter) else description.sentences
    summary = model.summary()
    doubts = missing_doubts(data) + [each.problem for each in summary.troubles if each.kind in _PLAIN_TROUBLES]
    if unsure := int((confidence < _UNSURE).sum()):
        doubts.append(f"The model is less than {_UNSURE:.0%} sure of {unsure:,} of {counted(len(codes), 'segment')}.")
    if data is not given:
        doubts.append("The rows were reshaped for the model. Those below are the reshaped ones, and not the file's.")
    doubts += _other_answers(model)
    found = f"{counted(len(np.unique(codes)), 'state')} and {counted(len(codes), 'segment')}"
    within = f" of {counted(len(given), 'sequence')}" * (len(given) > 1)
    tables = [
        _state_table(states, segments, sentences, starts, ends),
        Table(
            "Segments",
            stays.with_columns(confidence=confidence.round(3)),
            (starts, ends),
            {"confidence": "the chance, by the model, that a row of the segment is in this state."},
            shares=("confidence",),
        ),
        _profiles(states, segments, data),
    ]
    key = [(colour(place), _told(name, stays, codes == place, sentences[place])) for place, name in enumerate(states)]
    headline = f"{found} in {counted(given.part_lengths.sum(), 'row')}{within}"
    return Page(headline, [], timeline, doubts, tables=tables, key=key, notes=_notes(summary))


def _description(model: HMM | Segmenter, data: Sequences, path: np.ndarray) -> Description:
    if (
        _takes_symbols(model) and not data.levels and data.n_columns == 1
    ):  # numbers that are symbols are not high or low
        symbols, codes = np.unique(data.values, return_inverse=True)
        words = np.array([f"{symbol:.15g}" for symbol in symbols])
        data = Sequences.stacked(np.where(np.isnan(data.values), np.nan, codes), data.lengths, data.columns, {0: words})
    return Description.of(data, signals_of(data.values, set(data.levels)), path, len(model.states_))


def _takes_symbols(model: HMM | Segmenter) -> bool:
    return isinstance(model, HMM) and model.view().emission.takes_symbols


def _told(name: object, stays: pl.DataFrame, is_own: np.ndarray, description: str) -> str:
    if not len(own := stays.filter(is_own)):
        return f"State {named(name)} does not occur here."
    typical = own.sort("rows").row(len(own) // 2, named=True)
    mark = f": {description}. It" * (len(own) < len(stays))
    part = float(own["rows"].sum()) / float(stays["rows"].sum())
    return (
        f"State {named(name)}{mark} takes {share(part)} of the rows, in "
        f"{counted(len(own), 'segment')} of {'typically ' * (len(own) > 1)}{lasting(typical)}."
    )


def _separation(description: Description) -> np.ndarray:
    """For each column, how far the states' rows are from looking alike: a mean Kullback-Leibler divergence of Gaussians."""
    weights = np.where(np.isnan(description.means), 0, description.rows[:, None])
    weights = weights / np.maximum(weights.sum(axis=0), 1)
    means, variances = np.nan_to_num(description.means), np.nan_to_num(description.deviations) ** 2
    whole = (weights * (variances + (means - (weights * means).sum(axis=0)) ** 2)).sum(axis=0)
    least = 1e-3 * whole + np.finfo(float).tiny  # so that a state with one value counts for much, but not for all
    return np.asarray((weights * np.log((whole + least) / (variances + least))).sum(axis=0))


def _other_answers(model: HMM | Segmenter) -> list[str]:
    if not isinstance(model, Segmenter):
        return []
    others = [counted(count, "state") for count in (model.coarser_, model.finer_) if count]
    doubts = [f"This is one way to divide the data. It can also be read as {' or '.join(others)}."] * bool(others)
    if model.window_ > 1:
        doubts.append(f"A stay much shorter than {counted(model.window_, 'row')} would not be seen.")
    return doubts


def _state_table(
    states: pl.Series, segments: pl.DataFrame, sentences: list[str], starts: np.ndarray, ends: np.ndarray
) -> Table:
    frame = stay_table(states, segments).rename(
        {"typical_rows": "typical rows", "typical_time": "typical length"}, strict=False
    )
    stays = pl.DataFrame({"state": segments["state"], "start": starts, "end": ends})
    longest = stays.sort(pl.col("end") - pl.col("start")).unique("state", keep="last")
    spans = states.to_frame().join(longest, "state", "left", maintain_order="left").fill_null(0)
    terms = {"share": "of the rows. Choosing a state shows its longest segment."}
    frame = frame.with_columns(description=pl.Series(sentences))
    return Table("States", frame, (spans["start"].to_numpy(), spans["end"].to_numpy()), terms, ("share",))


def _profiles(states: pl.Series, segments: pl.DataFrame, data: Sequences) -> Table:
    names = data.columns or [f"column {place}" for place in range(data.n_columns)]
    profiles = zip(names, column_profiles(states, segments, data), strict=True)
    tables = [pl.DataFrame({"column": name, "state": states}).hstack(found) for name, found in profiles]
    terms = {"deviation": "the standard deviation, which is how far the readings usually lie from their mean."}
    return Table("Readings in each state", pl.concat(tables, how="diagonal"), terms=terms)


def _notes(summary: Summary) -> list[str]:
    return [f"{summary.title}.", *summary.notes, *map(str, summary.troubles)]
