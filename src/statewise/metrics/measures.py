"""The measures as users call them. docs/measuring.md defines each."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from statewise.errors import InputError
from statewise.metrics.agreement import best_matching, check_comparable, f1_by_label, renamed, share_right
from statewise.metrics.alarming import Alarms, compare_alarms
from statewise.metrics.paths import Paths, find_switches, read_paths
from statewise.metrics.switching import Switches, compare_switches, find_oscillations

BRIEF = 3  # rows; a stay this short between two stays of one state reads as flicker


@dataclass(frozen=True)
class Evaluation:
    """Every measure of one segmentation."""

    score: float
    """The weighted mean of `accuracy`, `switches.timing` and `switches.continuity`."""
    accuracy: float
    f1: float
    f1_by_label: dict[Any, float]
    labelled_rows: int
    switches: Switches
    alarms: Alarms | None
    """Present if the normal state was named."""
    matching: dict[Any, Any] | None
    """The label given to each state, if they were matched."""

    def to_dict(self) -> dict[str, float]:
        """The single figures under flat names, for a table or a log."""
        figures = {name: getattr(self, name) for name in ("score", "accuracy", "f1", "labelled_rows")}
        for prefix, part in (("switches", self.switches), ("alarms", self.alarms)):
            if part is not None:
                figures |= {f"{prefix}.{name}": figure for name, figure in asdict(part).items()}
        return figures


def evaluate(
    truth: Any,
    predicted: Any,
    *,
    lengths: Any = None,
    match: bool = False,
    times: Any = None,
    step: float = 1.0,
    tolerance: float | None = None,
    brief: int = BRIEF,
    normal: Any = None,
    weights: tuple[float, float, float] = (0.4, 0.3, 0.3),
) -> Evaluation:
    """Measure `predicted` against `truth`, which is None or NaN on rows without a label.

    Both are one sequence, a list of sequences, or stacked sequences with `lengths`. `match` first gives each state
    its best label. Time comes from `times` (per row) or `step` (seconds a row). `tolerance` is the most seconds
    between paired switches, `brief` the most rows in an oscillation, and `normal` the state that is no alarm.
    `weights` are those of accuracy, timing and continuity in the score.
    """
    shares = np.asarray(weights, dtype=float)
    if shares.shape != (3,) or not (np.isfinite(shares).all() and shares.min() >= 0 and shares.sum() > 0):
        raise InputError(f"weights must be three numbers, none negative and not all 0, not {weights}")
    paths, matching = _comparable(read_paths(truth, predicted, lengths, times, step), match)
    right, by_label, switched = share_right(paths), f1_by_label(paths), compare_switches(paths, tolerance, brief)
    return Evaluation(
        score=float(np.average([right, switched.timing, switched.continuity], weights=shares)),
        accuracy=right,
        f1=float(np.mean([*by_label.values()])),
        f1_by_label=by_label,
        labelled_rows=int(paths.labelled.sum()),
        switches=switched,
        alarms=None if normal is None else compare_alarms(paths, normal),
        matching=matching,
    )


def accuracy(truth: Any, predicted: Any, *, lengths: Any = None, match: bool = False) -> float:
    """The share of labelled rows that are predicted right; with `match`, after the best matching."""
    return share_right(_comparable(read_paths(truth, predicted, lengths), match)[0])


def f1(truth: Any, predicted: Any, *, lengths: Any = None, match: bool = False) -> float:
    """The mean of the labels' F1 scores (macro F1), over labelled rows."""
    return float(np.mean([*f1_by_label(_comparable(read_paths(truth, predicted, lengths), match)[0]).values()]))


def match_states(truth: Any, predicted: Any, *, lengths: Any = None) -> dict[Any, Any]:
    """The one-to-one map from states to labels that gets the most rows right. Spare states are left out."""
    paths = read_paths(truth, predicted, lengths)
    return _by_name(paths, best_matching(paths))


def switches(
    truth: Any,
    predicted: Any,
    *,
    lengths: Any = None,
    match: bool = False,
    times: Any = None,
    step: float = 1.0,
    tolerance: float | None = None,
    brief: int = BRIEF,
) -> Switches:
    """The switch-time error, with missed and spurious switches counted. Arguments are those of `evaluate`."""
    return compare_switches(_comparable(read_paths(truth, predicted, lengths, times, step), match)[0], tolerance, brief)


def oscillations(predicted: Any, *, lengths: Any = None, brief: int = BRIEF) -> int:
    """How often a path leaves a state for one other and is back within `brief` rows. Needs no labels."""
    paths = read_paths(predicted, predicted, lengths)
    return len(find_oscillations(paths, *find_switches(paths.predicted, paths.sequence), brief))


def alarms(
    truth: Any, predicted: Any, *, lengths: Any = None, normal: Any = False, times: Any = None, step: float = 1.0
) -> Alarms:
    """False alarms and detection delay. Every state but `normal` (by default False or 0) is an alarm."""
    return compare_alarms(_comparable(read_paths(truth, predicted, lengths, times, step), False)[0], normal)


def _comparable(paths: Paths, match: bool) -> tuple[Paths, dict[Any, Any] | None]:
    if not match:
        check_comparable(paths)
        return paths, None
    matching = best_matching(paths)
    return renamed(paths, matching), _by_name(paths, matching)


def _by_name(paths: Paths, matching: dict[int, int]) -> dict[Any, Any]:
    return {paths.names[state]: paths.names[label] for state, label in matching.items()}
