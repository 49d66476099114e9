"""Figures of a fitted model, and of how well it fits."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from statewise.data.ordering import owners, run_starts
from statewise.errors import InputError
from statewise.plot import style
from statewise.plot.style import BLUE, GREY, INK, axes_or_new, colour, label, name_ticks, new_axes, state_legend
from statewise.plot.timelines import column_names, column_place

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from statewise.data import Data
    from statewise.hmm import HMM
    from statewise.selection import Selection
    from statewise.validation import Lengths

_MOST_WRITTEN = 12  # rows or columns of a grid whose cells still hold a number
_LAGS, _POINTS = 20, 500  # of the residuals' autocorrelation, and of a curve
_MARKERS = "os^Dv<>"
_CRITERIA = {"bic": "BIC", "aic": "AIC", "icl": "ICL", "held_out": "held-out nats a row"}


def _write_cells(ax: Axes, texts: list[list[str]], dark: np.ndarray) -> None:
    if max(dark.shape) <= _MOST_WRITTEN:
        for (row, column), is_dark in np.ndenumerate(dark):
            ink = "white" if is_dark else INK
            ax.text(column, row, texts[row][column], ha="center", va="center", color=ink, fontsize="small")


def _chance(probability: float) -> str:
    digits = 6 if probability > 0.999 else 3  # nearly certain must not read as certain
    return f"{probability:.{digits}g}" if probability else ""


def transitions(model: HMM, *, ax: Axes | None = None) -> Axes:
    """Draw the transition matrix, on a log scale so that rare transitions show. Impossible ones are blank.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.transitions(model)
    """
    from matplotlib.colors import LogNorm

    matrix, names = model.transitions_, model.states_
    if matrix.shape != (len(names), len(names)):
        raise InputError("this model's transitions are not one matrix between its named states")
    ax, scale = axes_or_new(ax), LogNorm(1e-4, 1)
    image = ax.imshow(np.ma.masked_equal(matrix, 0), cmap="Blues", norm=scale, aspect="auto")
    _write_cells(ax, [[_chance(cell) for cell in row] for row in matrix], matrix > 0.03)
    name_ticks(ax.xaxis, names, rotation=30, ha="right")
    name_ticks(ax.yaxis, names)
    ax.set(xlabel="to", ylabel="from")
    ax.figure.colorbar(image, ax=ax, label="probability", extend="min")
    return ax


def stays(model: HMM, X: Data, *, lengths: Lengths = None, ax: Axes | None = None) -> Axes:
    """Draw the survival function of each state's dwell time: solid for the Viterbi path, dashed for the model.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    X : array of shape (n_rows, n_columns), frame, list of them or Sequences
        The data, in any form that `HMM` takes.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if `X` holds several one after another.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.stays(model, x)
    """
    view, ax = model.view(), axes_or_new(ax)
    batch, names = view.batch(X, None, lengths), view.states
    path = batch.path(view.parameters)[1]
    starts = run_starts(path, batch.data.offsets)
    found = np.diff(starts, append=len(path))
    rows = np.unique(np.geomspace(1, found.max() + 1, _POINTS).round().astype(int))
    expected = view.chain.dwell_survival(rows)
    for state in range(len(names)):
        if len(own := np.sort(found[path[starts] == state])):
            ax.step(rows, 1 - np.searchsorted(own, rows) / len(own), where="pre", color=colour(state))
        if expected is not None:
            ax.plot(rows, expected[state], color=colour(state), linestyle="--", linewidth=1)
    ax.set(xscale="log", xlabel="dwell time in rows", ylabel="share of segments at least this long", ylim=(0, 1.02))
    if expected is not None:
        ax.set_title("found (solid) and modelled (dashed)", fontsize="medium")
    state_legend(ax, names)
    return ax


def profiles(model: HMM, *, ax: Axes | None = None) -> Axes:
    """Draw a grid of each state's means, or its symbols' probabilities. Each column has its own colour scale.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.profiles(model)
    """
    figure, columns, values = _profile(model)
    names = [model.states_[owner] for owner in model.chain_.owners]
    known = np.ma.masked_invalid(values)
    relative = ((known - known.min(axis=0)) / known.ptp(axis=0)).filled(0.5)
    ax = axes_or_new(ax)
    image = ax.imshow(relative, cmap="cividis", aspect="auto", vmin=0, vmax=1)
    _write_cells(ax, [[f"{cell:.4g}" for cell in row] for row in values], relative < 0.55)
    name_ticks(ax.xaxis, columns, rotation=30, ha="right")
    name_ticks(ax.yaxis, names)
    ax.set(ylabel="state", title=label(figure))
    ax.figure.colorbar(image, ax=ax).set_ticks([0, 1], labels=["lowest\nin column", "highest\nin column"])
    return ax


def _profile(model: HMM) -> tuple[str, list[Any], np.ndarray]:
    """What describes the states, the columns or symbols that it covers, and its (states, columns) values."""
    from statewise.emissions import HasSymbols

    if isinstance(emission := model.emission_, HasSymbols) and (chances := emission.symbol_probabilities()) is not None:
        symbols = np.asarray(emission.symbols)
        shown = np.sort(np.argsort(-chances[:, : len(symbols)].max(axis=0))[: style.MOST_NAMED])
        return "probability", symbols[shown].tolist(), chances[:, shown]
    if (table := model.summary().profiles).width < 3:
        raise InputError(f"{type(emission).__name__} states have no profile to draw")
    table = table.drop_nulls(figure := table.columns[2])
    columns = table["column"].unique(maintain_order=True).to_list()
    return figure, columns, table[figure].to_numpy().astype(float).reshape(-1, len(columns))


def convergence(model: HMM, *, ax: Axes | None = None) -> Axes:
    """Draw the log-likelihood plus log prior at each iteration of the final Baum-Welch (EM) run.

    Parameters
    ----------
    model : HMM
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> ax = sw.plot.convergence(model)
    """
    if not len(history := np.asarray(getattr(model, "history_", []))):
        raise InputError("this model has no history_ to draw: call fit first")
    ax = axes_or_new(ax)
    ax.plot(np.arange(1, len(history) + 1), history, color=BLUE, marker=".")
    ax.locator_params(axis="x", integer=True)
    if np.ptp(history) < 1:  # under one nat, the axis would magnify rounding
        ax.set_ylim(history[-1] - 1.5, history[-1] + 0.5)
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(xlabel="EM iteration", ylabel="log-likelihood plus prior")
    ax.set_title(label(getattr(model, "stop_reason_", "")), fontsize="medium")
    return ax


def selection(result: Selection, criterion: str | None = None, *, ax: Axes | None = None) -> Axes:
    """Draw a model selection criterion against the number of states, with the best candidate ringed.

    Parameters
    ----------
    result : Selection
        What `statewise.select` returned.
    criterion : {"bic", "aic", "icl", "held-out"}, optional
        By default the one that ranked the candidates.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes that were drawn on.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> ax = sw.plot.selection(sw.select(x, [1, 2], lags=0))
    """
    table = result.table
    present = [name for name in _CRITERIA if name in table.columns]
    ranking = [name for name in present if table.filter("sound")[name].is_sorted(descending=name == "held_out")]
    whole = [name for name in ranking if not table[name].has_nulls()]
    name = (criterion or (whole or present)[0]).replace("-", "_")
    if name not in present:
        raise InputError(f"criterion must be one of {', '.join(present)}, not {criterion!r}")
    settings, ax = table.columns[1 : table.columns.index("parameters")], axes_or_new(ax)
    ordered = table.sort(*settings, "states")
    for place, group in enumerate(ordered.partition_by(settings) if settings else [ordered]):
        text = label(", ".join(f"{setting} {group[setting][0]}" for setting in settings) or "candidates")
        ax.plot(group["states"], group[name], color=colour(place), marker=_MARKERS[place % len(_MARKERS)], label=text)
    ax.plot(table["states"][:1], table[name][:1], "o", markersize=15, fillstyle="none", color=INK, label="best")
    ax.locator_params(axis="x", integer=True)
    ax.margins(y=0.1)
    ax.set(xlabel="states", ylabel=f"{_CRITERIA[name]} ({'higher' if name == 'held_out' else 'lower'} is better)")
    ax.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return ax


def residuals(
    model: HMM,
    X: Data,
    *,
    column: str | int = 0,
    lengths: Lengths = None,
    ax: Sequence[Axes] | np.ndarray | None = None,
) -> list[Axes]:
    """Draw a normal Q-Q plot of one column's pseudo-residuals, and their autocorrelation.

    If the model is right, the points lie on the line and the bars stay within the grey band.

    Parameters
    ----------
    model : HMM
        A model that is fitted, or was given its parameters.
    X : array of shape (n_rows, n_columns), frame, list of them or Sequences
        The data, in any form that `HMM` takes.
    column : str or int, default 0
        The column to draw, by name or position.
    lengths : array of shape (n_sequences,), optional
        The number of rows in each sequence, if `X` holds several one after another.
    ax : pair of matplotlib.axes.Axes, optional
        Where to draw. By default a new figure.

    Returns
    -------
    list of matplotlib.axes.Axes
        The two axes.

    Examples
    --------
    >>> x = np.repeat([0.0, 5, 0], 30) + np.random.default_rng(0).normal(size=90)
    >>> model = sw.HMM(2, n_init=1).fit(x)
    >>> quantiles, autocorrelation = sw.plot.residuals(model, x)
    """
    from scipy import special

    from statewise.analysis.residuals import one_step_residuals

    batch = (view := model.view()).batch(X, None, lengths)
    place = column_place(batch.shown, column)
    pseudo = one_step_residuals(batch, view.parameters).pseudo[:, place]
    if len(ordered := np.sort(pseudo[~np.isnan(pseudo)])) < 2 or ordered[0] == ordered[-1]:
        raise InputError("this column has too few distinct residuals to draw")
    if ax is not None and np.array(ax, object).shape != (2,):
        raise InputError("residuals draws two panels, so ax must be a pair of axes")
    left, right = new_axes(1, style.WIDE, ncols=2) if ax is None else ax
    count, reach = len(ordered), -special.ndtri(0.5 / len(ordered))
    ranks = np.unique((special.ndtr(np.linspace(-reach, reach, _POINTS)) * count).astype(int))
    left.axline((0, 0), slope=1, color=GREY, linewidth=1)
    left.plot(special.ndtri((ranks + 0.5) / count), ordered[ranks], ".", color=BLUE, markersize=4)
    left.set(xlabel="normal quantile", ylabel="pseudo-residual", title=label(column_names(batch.shown)[place]))
    centred, lags = np.nan_to_num(pseudo - ordered.mean()), np.arange(1, min(_LAGS, count - 1) + 1)
    sequence = owners(batch.data.offsets)
    products = [centred[lag:] @ (centred[:-lag] * (sequence[lag:] == sequence[:-lag])) for lag in lags]
    right.axhspan(-2 / np.sqrt(count), 2 / np.sqrt(count), color=GREY, alpha=0.25, linewidth=0)
    right.bar(lags, np.array(products) / (centred @ centred), color=BLUE, width=0.5)
    right.locator_params(axis="x", integer=True)
    right.set(xlabel="lag", ylabel="autocorrelation")
    return [left, right]
