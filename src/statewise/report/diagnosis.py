"""The page that names faults."""

from typing import Any

import numpy as np

from statewise.analysis.segments import name_series
from statewise.data import Sequences
from statewise.plot.style import GREY, colour
from statewise.report.page import Page
from statewise.report.states import missing_doubts
from statewise.report.timeline import Signal, Timeline, Track, every_row
from statewise.report.words import counted, listed, named, share

_UNSURE = 0.8  # a probability, or a share of windows
_RELIABLE = 0.9  # held-out accuracy
_MOST_DESCRIBED = 8  # faults


def diagnose_page(library: Any, data: Sequences) -> Page:
    """The page for a `Diagnoser`: each recording's fault, and along the timeline each window's."""
    faults, whole, windows = (
        list(library.models_),
        library.rank(data, 1),
        library.rank(every_row(data), 1, per_window=True),
    )

    def codes_of(table: Any) -> np.ndarray:
        places = table["fault"].replace_strict(name_series(faults), range(len(faults))).to_numpy()
        return np.where(table["unknown"].to_numpy(), len(faults), places)

    verdicts, codes, lengths = codes_of(whole), codes_of(windows), (windows["end"] - windows["start"]).to_numpy()
    names, recordings = [*faults, "unknown"], whole["sequence"]
    counts = np.bincount(verdicts, minlength=len(names))
    commonest = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    looks = [f"like {named(fault)}" for fault in faults] + ["like no known fault"]
    if len(data) == 1:
        headline = f"The recording looks {looks[verdicts[0]]}"
        finding = [
            f"The {place} known fault is {named(row['fault'])}, with a probability of {share(row['probability'])}."
            for place, row in zip(("likeliest", "next"), library.rank(data, 2).rows(named=True), strict=False)
        ]
    else:
        most = commonest[0]
        headline = (
            f"{counts[most]:,} of {counted(len(data), 'recording')} look{'s' * bool(counts[most] == 1)} {looks[most]}"
        )
        finding = [
            f"Recording{'s' * bool(counts[code] > 1)} {listed(recordings.filter(verdicts == code).to_list())} "
            f"look{'s' * bool(counts[code] == 1)} {looks[code]}."
            for code in commonest[:_MOST_DESCRIBED]
        ]
    rows = np.repeat(codes, lengths)
    agreement = np.add.reduceat(rows == np.repeat(verdicts, data.lengths), data.offsets[:-1], dtype=int) / data.lengths
    doubts = missing_doubts(data)
    if unsure := recordings.filter((whole["probability"] < _UNSURE) & ~whole["unknown"]).to_list():
        doubts.append(f"The first fault has less than {_UNSURE:.0%} for {listed(unsure)}: look at the second too.")
    if mixed := recordings.filter(agreement < _UNSURE).to_list():
        doubts.append(
            f"The windows disagree within recording{'s' * (len(mixed) > 1)} {listed(mixed)}: see the timeline."
        )
    if library.accuracy_ < _RELIABLE:
        doubts.append(f"On its own held-out windows, the library is right only {share(library.accuracy_)} of the time.")
    doubts.append(
        "Probabilities compare only the library's faults, and a new fault can pass for one that it resembles."
    )
    colours = [*map(colour, range(len(faults))), GREY]
    track = Track.of_rows(f"Fault, by windows of {counted(library.window_, 'row')}", names, rows, data.offsets, colours)
    novelty = Signal("Novelty (above 1 is unknown)", np.repeat(windows["novelty"].to_numpy().round(2), lengths))
    return Page(headline, finding, Timeline.of(data, [track], [novelty]), doubts)
