"""The public measures, and agreement row by row. docs/measuring.md defines each measure."""

from collections.abc import Hashable
from dataclasses import asdict, dataclass, replace

import numpy as np

from statewise.errors import InputError
from statewise.limits import check_limit
from statewise.metrics.events import Alarms, Switches, compare_alarms, compare_switches, find_oscillations
from statewise.metrics.paths import UNKNOWN, Paths, PerRow, find_switches, read_paths
from statewise.validation import Lengths

BRIEF = 3  # rows; a stay this short between two stays of one state reads as flicker


@dataclass(frozen=True)
class Evaluation:
    """Every measure of one segmentation, as `evaluate` returns them.

    Attributes
    ----------
    score : float
        The weighted mean of `accuracy`, `switches.timing` and `switches.continuity`.
    accuracy, f1 : float
        The share of labelled rows that are right, and macro F1.
    f1_by_label : dict
        The F1 score of each label.
    labelled_rows : int
        How many rows have a label.
    switches : Switches
        How well the switches agree.
    alarms : Alarms or None
        Present if the normal state was named.
    matching : dict or None
        The label given to each state, if they were matched.

    Examples
    --------
    >>> sw.metrics.evaluate([0, 0, 1], [0, 0, 1]).to_dict()["switches.missed"]
    0
    """

    score: float
    accuracy: float
    f1: float
    f1_by_label: dict[Hashable, float]
    labelled_rows: int
    switches: Switches
    alarms: Alarms | None
    matching: dict[Hashable, Hashable] | None

    def to_dict(self) -> dict[str, float]:
        """Flatten the measures, for a table or a log.

        Returns
        -------
        dict
            Each single figure, under a name such as "switches.error".
        """
        figures = {name: getattr(self, name) for name in ("score", "accuracy", "f1", "labelled_rows")}
        for prefix, part in (("switches", self.switches), ("alarms", self.alarms)):
            if part is not None:
                figures |= {f"{prefix}.{name}": figure for name, figure in asdict(part).items()}
        return figures


def evaluate(
    truth: PerRow,
    predicted: PerRow,
    *,
    lengths: Lengths = None,
    match: bool = False,
    times: PerRow | None = None,
    step: float = 1.0,
    tolerance: float | None = None,
    brief: int = BRIEF,
    normal: Hashable = None,
    weights: tuple[float, ...] = (0.4, 0.3, 0.3),
) -> Evaluation:
    """Compute every measure of a segmentation against labels.

    Parameters
    ----------
    truth : array of shape (n_rows,), or list of them
        The label of each row; None or NaN where there is none.
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.
    match : bool, default False
        Whether to rename the states first, by `match_states`. Use it for a model that was fitted without labels.
    times : array of shape (n_rows,), or list of them, optional
        The time of each row, as seconds or time stamps.
    step : float, default 1.0
        The seconds from one row to the next, if there are no `times`.
    tolerance : float, optional
        The most seconds between a true switch and the predicted one that is paired with it.
    brief : int, default 3
        The most rows that an oscillation lasts.
    normal : label, optional
        The state that is no alarm. Naming it adds the measures of `alarms`.
    weights : tuple of three floats, default (0.4, 0.3, 0.3)
        The weights of accuracy, timing and continuity in the score.

    Returns
    -------
    Evaluation
        The measures.

    Examples
    --------
    >>> result = sw.metrics.evaluate(["a", "a", "b", "b"], [0, 0, 0, 1], match=True)
    >>> result.accuracy, result.switches.error
    (0.75, 1.0)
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


def accuracy(truth: PerRow, predicted: PerRow, *, lengths: Lengths = None, match: bool = False) -> float:
    """Compute the share of labelled rows whose predicted state is the label.

    Parameters
    ----------
    truth : array of shape (n_rows,), or list of them
        The label of each row; None or NaN where there is none.
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.
    match : bool, default False
        Whether to rename the states first, by `match_states`. Use it for a model that was fitted without labels.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> sw.metrics.accuracy([0, 0, 1, None], [1, 1, 0, 0], match=True)
    1.0
    """
    return share_right(_comparable(read_paths(truth, predicted, lengths), match)[0])


def f1(truth: PerRow, predicted: PerRow, *, lengths: Lengths = None, match: bool = False) -> float:
    """Compute macro F1: the mean of the labels' F1 scores, over labelled rows.

    Parameters
    ----------
    truth : array of shape (n_rows,), or list of them
        The label of each row; None or NaN where there is none.
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.
    match : bool, default False
        Whether to rename the states first, by `match_states`. Use it for a model that was fitted without labels.

    Returns
    -------
    float
        From 0 to 1.

    Examples
    --------
    >>> sw.metrics.f1([0, 0, 1, 1], [0, 1, 0, 1])
    0.5
    """
    return float(np.mean([*f1_by_label(_comparable(read_paths(truth, predicted, lengths), match)[0]).values()]))


def match_states(truth: PerRow, predicted: PerRow, *, lengths: Lengths = None) -> dict[Hashable, Hashable]:
    """Pair states with labels one to one so that the most rows are right (the assignment problem).

    Parameters
    ----------
    truth : array of shape (n_rows,), or list of them
        The label of each row; None or NaN where there is none.
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.

    Returns
    -------
    dict
        The label of each state. Spare states are left out.

    Examples
    --------
    >>> sw.metrics.match_states(["rest", "rest", "walk"], [1, 1, 0])
    {1: 'rest', 0: 'walk'}
    """
    return _comparable(read_paths(truth, predicted, lengths), match=True)[1] or {}


def switches(
    truth: PerRow,
    predicted: PerRow,
    *,
    lengths: Lengths = None,
    match: bool = False,
    times: PerRow | None = None,
    step: float = 1.0,
    tolerance: float | None = None,
    brief: int = BRIEF,
) -> Switches:
    """Pair predicted switches (change points) with true ones, and measure how far apart they are.

    Parameters
    ----------
    truth : array of shape (n_rows,), or list of them
        The label of each row; None or NaN where there is none.
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.
    match : bool, default False
        Whether to rename the states first, by `match_states`. Use it for a model that was fitted without labels.
    times : array of shape (n_rows,), or list of them, optional
        The time of each row, as seconds or time stamps.
    step : float, default 1.0
        The seconds from one row to the next, if there are no `times`.
    tolerance : float, optional
        The most seconds between a true switch and the predicted one that is paired with it.
    brief : int, default 3
        The most rows that an oscillation lasts.

    Returns
    -------
    Switches
        The mean error, and the numbers of matched, missed and spurious switches.

    Examples
    --------
    >>> sw.metrics.switches([0, 0, 1, 1], [0, 0, 0, 1], step=0.5).error
    0.5
    """
    return compare_switches(_comparable(read_paths(truth, predicted, lengths, times, step), match)[0], tolerance, brief)


def oscillations(predicted: PerRow, *, lengths: Lengths = None, brief: int = BRIEF) -> int:
    """Count how often a path leaves a state for one other and soon returns. It needs no labels.

    Parameters
    ----------
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.
    brief : int, default 3
        The most rows that an oscillation lasts.

    Returns
    -------
    int
        The number of oscillations.

    Examples
    --------
    >>> sw.metrics.oscillations([0, 0, 1, 0, 0])
    1
    """
    paths = read_paths(predicted, predicted, lengths)
    return len(find_oscillations(paths, *find_switches(paths.predicted, paths.sequence), brief))


def alarms(
    truth: PerRow,
    predicted: PerRow,
    *,
    lengths: Lengths = None,
    normal: Hashable = False,
    times: PerRow | None = None,
    step: float = 1.0,
) -> Alarms:
    """Count false alarms and missed events, and measure the detection delay.

    Parameters
    ----------
    truth : array of shape (n_rows,), or list of them
        The label of each row; None or NaN where there is none.
    predicted : array of shape (n_rows,), or list of them
        The predicted state of each row.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if the arrays hold several one after another.
    normal : label, default False
        The state that is no alarm. The default also matches 0.
    times : array of shape (n_rows,), or list of them, optional
        The time of each row, as seconds or time stamps.
    step : float, default 1.0
        The seconds from one row to the next, if there are no `times`.

    Returns
    -------
    Alarms
        The counts and the delay.

    Examples
    --------
    >>> found = sw.metrics.alarms([0, 0, 0, 1, 1], [1, 0, 0, 0, 1])
    >>> found.false_alarms, found.delay
    (1, 1.0)
    """
    return compare_alarms(_comparable(read_paths(truth, predicted, lengths, times, step), False)[0], normal)


def _comparable(paths: Paths, match: bool) -> tuple[Paths, dict[Hashable, Hashable] | None]:
    if not match:
        check_comparable(paths)
        return paths, None
    matching = best_matching(paths)
    return renamed(paths, matching), {paths.names[state]: paths.names[label] for state, label in matching.items()}


def best_matching(paths: Paths) -> dict[int, int]:
    """The one-to-one map from state codes to label codes that gets the most rows right."""
    from scipy.optimize import linear_sum_assignment

    both = paths.labelled & (paths.predicted != UNKNOWN)
    states, state_places = np.unique(paths.predicted[both], return_inverse=True)
    labels, label_places = np.unique(paths.truth[both], return_inverse=True)
    check_limit("states", max(len(states), len(labels)))
    counts = np.bincount(state_places * len(labels) + label_places, minlength=len(states) * len(labels))
    state_picks, label_picks = linear_sum_assignment(counts.reshape(len(states), len(labels)), maximize=True)
    return dict(zip(states[state_picks].tolist(), labels[label_picks].tolist(), strict=True))


def renamed(paths: Paths, matching: dict[int, int]) -> Paths:
    """`paths` with each matched state under its label. The others get new codes, which equal no label."""
    count = len(paths.names)
    new_codes = np.array([*(matching.get(code, count + code) for code in range(count)), UNKNOWN])
    return replace(paths, predicted=new_codes[paths.predicted], names=paths.names + [None] * count)


def check_comparable(paths: Paths) -> None:
    """Refuse numbered states against named labels, where every row would count as wrong."""
    true_kinds, predicted_kinds = (
        {isinstance(paths.names[code], str) for code in np.flatnonzero(np.bincount(codes[codes != UNKNOWN]))}
        for codes in (paths.truth, paths.predicted)
    )
    if predicted_kinds and not true_kinds & predicted_kinds:
        raise InputError("of the labels and the states, one is text and one numbers: pair them with match=True")


def share_right(paths: Paths) -> float:
    """The share of labelled rows whose prediction is the label."""
    return float(np.mean((paths.truth == paths.predicted)[paths.labelled]))


def f1_by_label(paths: Paths) -> dict[Hashable, float]:
    """The F1 score of each label that occurs, over labelled rows."""
    truth, predicted = paths.truth[paths.labelled], paths.predicted[paths.labelled]
    actual, claimed, right = (
        np.bincount(codes, minlength=len(paths.names))
        for codes in (truth, predicted[predicted != UNKNOWN], truth[truth == predicted])
    )
    return {
        paths.names[code]: float(2 * right[code] / (actual[code] + claimed[code])) for code in np.flatnonzero(actual)
    }
