"""The page about a choice among models."""

import polars as pl

from statewise.data import Data
from statewise.report.page import Page
from statewise.report.states import segment
from statewise.report.tables import Table
from statewise.report.words import counted, joined
from statewise.selection import Selection
from statewise.validation import Lengths

# Kass and Raftery's (1995) scale for a difference of twice the log-likelihood.
_VERDICTS = {"about as good": 2.0, "a little worse": 6.0, "clearly worse": 10.0, "far worse": float("inf")}
_CRITERIA = {
    "bic": ("BIC", "how badly a candidate fits, plus a penalty for each number that it had to learn"),
    "aic": ("AIC", "like BIC with a milder penalty, so it favours larger models"),
    "icl": ("ICL", "BIC plus a penalty for states that are hard to tell apart"),
    "held_out": ("held-out score", "how well a candidate predicts rows that it did not learn from"),
}
_SCALE = "Under 2 is a tie, over 6 is clear, and over 10 is decisive."
_TERMS = {
    "behind by": f"how much worse than the best it is, by the measure that ranked them. {_SCALE}",
    "lags": "how many earlier rows a state uses to predict the next.",
    "covariance": "how freely the columns may vary together.",
    "parameters": "how many numbers it had to learn.",
    "log-likelihood": "how well it fits, with no penalty. Higher is better.",
    "usable": "no if a state has no rows, or has shrunk onto one repeated value. Such a candidate is ranked last.",
} | {
    name: f"{text}. {'Higher' if key == 'held_out' else 'Lower'} is better." for key, (name, text) in _CRITERIA.items()
}


def select(selection: Selection, X: Data, *, lengths: Lengths = None) -> Page:
    """Report how candidate models compare, and the states of the best.

    Parameters
    ----------
    selection : Selection
        What `statewise.select` returned.
    X : array, frame, Sequences, or a list of sequences
        The data to show the best model's states on.
    lengths : array of shape (sequences,), optional
        The rows in each sequence, if `X` stacks several.

    Returns
    -------
    Page
        Save it, or end a notebook's cell with it.

    Examples
    --------
    >>> x = np.repeat([0.0, 6, 0], 50) + np.random.default_rng(0).normal(size=150)
    >>> sw.report.select(sw.select(x, [1, 2, 3], lags=0), x).headline
    'The best of 3 candidates is 2 states with no lags'
    """
    table, page = selection.table, segment(selection.best, X, lengths=lengths)
    settings, criterion = table.columns[: table.columns.index("parameters")], selection.criterion.replace("-", "_")
    # A held-out score is a log-likelihood a row; the others are on the scale of minus twice the whole one.
    behind = (table[criterion] - table[criterion][0]) * (-2 * selection.rows if criterion == "held_out" else 1)
    verdicts = ["best"] + [
        next(word for word, limit in _VERDICTS.items() if not gap > limit) if is_sound else "not usable"
        for gap, is_sound in zip(behind[1:], table["sound"][1:], strict=True)
    ]
    names = {key: name for key, (name, _) in _CRITERIA.items()} | {
        "log_likelihood": "log-likelihood",
        "sound": "usable",
    }
    frame = table.select(*settings, pl.Series("verdict", verdicts), behind.alias("behind by"), pl.exclude(settings))
    page.answer = Table("Candidates, best first", frame.rename(names, strict=False), terms=_TERMS, bar=("behind by",))
    page.headline = f"The best of {counted(len(table), 'candidate')} is {_described(table[settings], 0)}"
    page.finding = ["They were ranked by {}: {}.".format(*_CRITERIA[criterion])]
    if len(table) > 1 and table["sound"][1]:
        runner_up = _described(table[settings], 1)
        page.finding.append(f"The runner-up, {runner_up}, is {verdicts[1]}: behind by {behind[1]:,.1f}. {_SCALE}")
        if behind[1] <= _VERDICTS["a little worse"]:
            page.doubts.append("The runner-up is so close that the data hardly tells the two apart.")
    if table["states"].to_numpy().min() < table["states"][0] == table["states"].to_numpy().max():
        page.doubts.append("The best has the most states that were tried, so more may fit better still.")
    page.notes += selection.notes
    return page


def _described(settings: pl.DataFrame, place: int) -> str:
    (_, states), *others = settings.row(place, named=True).items()
    details = [
        counted(value, name[:-1]) if value and name[-1] == "s" else f"{value or 'no'} {name}" for name, value in others
    ]
    return counted(states, "state") + (f" with {joined(details)}" if details else "")
