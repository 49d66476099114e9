"""Several steps in a row, and steps written as text."""

from collections.abc import Callable, Iterable, Sequence
from typing import cast

from sklearn.base import clone

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.names import quoted
from statewise.prepare.moving import Deltas, Detrend, Difference, FillGaps, LogReturns, MovingMedian, Stability
from statewise.prepare.reducing import PCA, Quantise
from statewise.prepare.scaling import Angles, Scale
from statewise.prepare.spectra import MFCC, VibrationFeatures
from statewise.prepare.step import Step
from statewise.prepare.windows import Windows


def _number(text: str) -> float:
    return int(text) if text.isdecimal() else float(text)


def _names(text: str) -> list[str]:
    return [name.strip() for name in text.split(",")]


# name: what may follow it, the step, and the argument that this fills
_FORMS: dict[str, tuple[str, Callable[..., Step], str]] = {
    "median": ("[:ROWS]", MovingMedian, "window"),
    "fill": ("[:ROWS]", FillGaps, "longest"),
    "interpolate": ("[:ROWS]", lambda **given: FillGaps(causal=False, **given), "longest"),
    "detrend": ("[:ROWS]", Detrend, "window"),
    "difference": ("[:COLUMNS]", Difference, "columns"),
    "log-returns": ("[:COLUMNS]", LogReturns, "columns"),
    "angles": (":COLUMNS", Angles, "columns"),
    "degrees": (":COLUMNS", lambda columns: Angles(columns, unit="degrees"), "columns"),
    "radians": (":COLUMNS", lambda columns: Angles(columns, unit="radians"), "columns"),
    "scale": ("[:CONDITION_COLUMNS]", Scale, "conditions"),
    "pca": ("[:COMPONENTS]", PCA, "components"),
    "quantise": ("[:SYMBOLS]", Quantise, "symbols"),
    "stability": ("[:ROWS]", Stability, "window"),
    "deltas": ("[:ROWS]", Deltas, "window"),
    "windows": (":SIZE", Windows, "size"),
    "vibration": ("[:SIZE]", VibrationFeatures, "size"),
    "mfcc": ("[:RATE]", MFCC, "rate"),
}
_SPELLINGS = {"quantize": "quantise", "log_returns": "log-returns"}


def from_text(text: str) -> Step:
    """Make a step from its text form, as the command line's `--prepare` does.

    Parameters
    ----------
    text : str
        A name and perhaps an argument, such as "median:5" or "angles:heading".

    Returns
    -------
    Step
        The step, not yet fitted.

    Examples
    --------
    >>> sw.prepare.from_text("median:7")
    MovingMedian(window=7)
    """
    name, _, detail = (part.strip() for part in text.partition(":"))
    name = _SPELLINGS.get(name.lower(), name.lower())
    if name not in _FORMS:
        choices = ", ".join(known + form[0] for known, form in _FORMS.items())
        raise InputError(f"{quoted(text)} is not a preparing step; the steps are {choices}")
    usage, make, argument = _FORMS[name]
    wrong_form = InputError(f"write the step {quoted(text)} as {name}{usage}")
    if not detail and not usage.startswith("["):
        raise wrong_form
    try:
        given = {argument: _names(detail) if "COLUMNS" in usage else _number(detail)} if detail else {}
    except ValueError:
        raise wrong_form from None
    step = make(**given)
    step._check_arguments()
    return step


def fit_steps(steps: Step | str | Sequence[Step | str] | None, sequences: Sequences) -> tuple[list[Step], Sequences]:
    """Fit a copy of each step on the output of the one before.

    Parameters
    ----------
    steps : Step, str, list of them or None
        The steps, or their text forms.
    sequences : Sequences
        The input of the first step.

    Returns
    -------
    fitted : list of Step
        The fitted copies.
    prepared : Sequences
        The output of the last step.

    Examples
    --------
    >>> data = sw.Sequences.stacked(np.array([[1.0], [3.0], [6.0]]))
    >>> sw.prepare.fit_steps(["difference", "scale"], data)[0]
    [Difference(), Scale()]
    """
    if steps is None:
        return [], sequences
    fitted = []
    for given in steps if isinstance(steps, list | tuple) else [steps]:
        if not isinstance(given, str | Step):
            raise InputError(f"prepare takes steps from statewise.prepare, not {given!r}; put others in a Pipeline")
        step = from_text(given) if isinstance(given, str) else clone(given)
        sequences = cast(Sequences, step.fit_transform(sequences))
        fitted.append(step)
    return fitted, sequences


def apply_steps(steps: Iterable[Step], sequences: Sequences) -> Sequences:
    """Apply fitted steps in turn.

    Parameters
    ----------
    steps : list of Step
        The fitted steps.
    sequences : Sequences
        The input of the first step.

    Returns
    -------
    Sequences
        The output of the last step.

    Examples
    --------
    >>> data = sw.Sequences.stacked(np.array([[1.0], [3.0], [6.0]]))
    >>> steps, _ = sw.prepare.fit_steps("difference", data)
    >>> sw.prepare.apply_steps(steps, data).values.ravel().tolist()
    [nan, 2.0, 3.0]
    """
    for step in steps:
        sequences = cast(Sequences, step.transform(sequences))
    return sequences


def as_modelled(steps: list[Step], data: Sequences) -> Sequences:
    """The rows that the answers of a model with these steps are about: those of `data`, unless it cuts them into windows."""
    return data if all(step.keeps_rows for step in steps) else apply_steps(steps, data)
