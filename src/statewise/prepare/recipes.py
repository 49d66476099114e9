"""Several steps in a row, and steps written as text."""

from collections.abc import Callable, Iterable
from typing import Any

from sklearn.base import clone

from statewise.data import Sequences
from statewise.errors import InputError
from statewise.names import quoted
from statewise.prepare.changes import Deltas, Difference, LogReturns
from statewise.prepare.gaps import FillGaps
from statewise.prepare.moving import Detrend, MovingMedian, Stability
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
    """The step that a text such as "median:5" or "angles:heading" stands for."""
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


def fit_steps(steps: Any, sequences: Sequences) -> tuple[list[Step], Sequences]:
    """Fit a copy of each step (or text for one) on the output of the one before. Gives them and the last output."""
    if steps is None:
        return [], sequences
    fitted = []
    for given in steps if isinstance(steps, list | tuple) else [steps]:
        if not isinstance(given, str | Step):
            raise InputError(f"prepare takes steps from statewise.prepare, not {given!r}; put others in a Pipeline")
        step = from_text(given) if isinstance(given, str) else clone(given)
        sequences = step.fit_transform(sequences)
        fitted.append(step)
    return fitted, sequences


def apply_steps(steps: Iterable[Step], sequences: Sequences) -> Sequences:
    """`sequences` after each of the fitted steps in turn."""
    for step in steps:
        sequences = step.transform(sequences)
    return sequences
