"""The page that names faults."""

from collections import Counter

import numpy as np
import polars as pl

from statewise.analysis.segments import name_series
from statewise.data import Data, as_sequences
from statewise.health.diagnosis import Diagnoser
from statewise.health.diagnosis.models import HEALTHY
from statewise.plot.style import GREY, colour
from statewise.report.page import Page
from statewise.report.tables import Table, sequence_names, stacked_spans, unnamed
from statewise.report.timeline import Signal, Timeline, Track
from statewise.report.words import counted, joined, listed, missing_doubts, named, share
from statewise.validation import Lengths

_UNSURE = 0.8  # a probability, or a share of windows
_RELIABLE = 0.9  # held-out accuracy
_MOST_TOLD, _MOST_IN_HEADLINE, _MOST_FAULTS = 8, 3, 30  # recordings with a sentence; verdicts; names in a list
_TERMS = {
    "how sure": "the chance that the verdict is right, if the truth is among the known answers.",
    "next likeliest": "the runner-up or, for an unknown fault, the nearest known answer.",
    "novelty": "how unlike every known answer the recording is. Over 1, it is called unknown.",
    "windows that agree": "the share of the recording that gets the same verdict when judged piece by piece.",
}


def diagnose(library: Diagnoser, X: Data, *, lengths: Lengths = None) -> Page:
    """Report a verdict for each recording, with how sure it is and what it was chosen among.

    Parameters
    ----------
    library : Diagnoser
        A fitted library of faults.
    X, lengths
        As for `Diagnoser.rank`.

    Returns
    -------
    Page
        Save it, or end a notebook's cell with it.

    Examples
    --------
    >>> noise = np.random.default_rng(0).normal(size=(3, 600, 1))
    >>> library = sw.Diagnoser(signal="process").fit([noise[0], noise[1] + 9], ["leak", "jam"])
    >>> sw.report.diagnose(library, noise[2] + 9).headline
    'The recording looks like “jam”'
    """
    data, faults = as_sequences(X, lengths, columns=library.columns_), list(library.models_)
    ranks, windows = library.rank(data, 2), library.rank(unnamed(data), 1, per_window=True)
    first, second = (ranks.filter(rank=rank) for rank in (1, min(2, len(faults))))

    def codes_of(table: pl.DataFrame) -> np.ndarray:
        places = table["fault"].replace_strict(name_series(faults), range(len(faults))).to_numpy()
        return np.where(table["unknown"].to_numpy(), len(faults), places)

    names, recordings, verdicts = [*faults, "unknown"], sequence_names(data), codes_of(first)
    sizes = np.diff(stacked_spans(data, windows)[0], append=data.n_rows)
    rows = np.repeat(codes_of(windows), sizes)
    agreement = np.add.reduceat(rows == np.repeat(verdicts, data.lengths), data.offsets[:-1], dtype=int) / data.lengths
    frame = pl.DataFrame(
        {
            "recording": recordings,
            "verdict": name_series(names).gather(verdicts),
            "how sure": first["probability"].set(first["unknown"] | (len(faults) == 1), None),
            "next likeliest": first["fault"].zip_with(first["unknown"], second["fault"]),
            "novelty": first["novelty"].round(2),
            "windows that agree": agreement.round(3),
        }
    )
    if len(faults) == 1:  # with no rival, a probability says nothing either
        frame = frame.drop("next likeliest")
    looks = ["healthy" if fault == HEALTHY else f"like {named(fault)}" for fault in faults] + ["like no known fault"]
    finding = [
        f"Recording {named(name)} looks {looks[code]}" + ("." if sure is None else f" ({share(sure)} sure).")
        for name, code, sure in zip(
            recordings[: _MOST_TOLD * (len(data) <= _MOST_TOLD)], verdicts, frame["how sure"], strict=False
        )
    ]
    finding.append(
        f"The known answers are {listed(faults, _MOST_FAULTS)}."
        if len(faults) > 1
        else f"The only known answer is {named(faults[0])}."
    )
    colours = [*map(colour, range(len(faults))), GREY]
    track = Track.of_rows("Verdict on each window", names, rows, data.offsets, colours)
    novelty = Signal("Novelty", np.repeat(windows["novelty"].to_numpy().round(2), sizes), limit=1, is_score=True)
    timeline = Timeline.of(data, [track], [novelty])
    timeline.noun, timeline.legend = (
        "recording",
        "A window whose novelty is over the dashed limit is like no known fault.",
    )
    table = Table("Verdicts", frame, (data.offsets[:-1], data.offsets[1:]), _TERMS, ("how sure", "windows that agree"))
    doubts, notes = missing_doubts(data) + _doubts(library, frame), [f"A window is {counted(library.window_, 'row')}."]
    return Page(_headline([looks[code] for code in verdicts], looks[-1]), finding, timeline, doubts, table, notes=notes)


def _headline(verdicts: list[str], unknown: str) -> str:
    """It accounts for every recording, so that none seems sound for going unmentioned."""
    counts = Counter(verdicts)
    if len(counts) == 1:
        subject = {1: "The recording looks", 2: "Both recordings look"}.get(len(verdicts))
        return f"{subject or f'All {len(verdicts):,} recordings look'} {verdicts[0]}"
    if len(counts) > _MOST_IN_HEADLINE:
        known = f"like one of {len(counts.keys() - {'healthy', unknown})} known faults"
        counts = Counter(verdict if verdict in ("healthy", unknown) else known for verdict in verdicts)
    parts = [f"{count:,} look{'s' * (count == 1)} {verdict}" for verdict, count in counts.most_common()]
    return f"Of {len(verdicts):,} recordings, {joined(parts)}"


def _doubts(library: Diagnoser, verdicts: pl.DataFrame) -> list[str]:
    doubts = []
    if unsure := verdicts.filter(pl.col("how sure") < _UNSURE)["recording"].to_list():
        doubts.append(f"The verdict is under {_UNSURE:.0%} sure for {listed(unsure)}: look at the next likeliest too.")
    if mixed := verdicts.filter(pl.col("windows that agree") < _UNSURE)["recording"].to_list():
        doubts.append(f"Parts of recording{'s' * (len(mixed) > 1)} {listed(mixed)} look different: see the timeline.")
    if library.accuracy_ < _RELIABLE:
        doubts.append(
            f"Tried on examples that were held back, it was right only {share(library.accuracy_)} of the time."
        )
    if HEALTHY not in library.models_:
        doubts.append("“Healthy” is not among the known answers, so no verdict here can clear a machine.")
    return [*doubts, "A new fault can pass for a known answer that it resembles."]
