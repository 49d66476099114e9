"""Imputes a mean and a variance for each missing cell, for when it serves as a later row's lag.

Every state predicts the cell from the lags and the rest of its row, and is weighed by how well it explains that rest, so
the estimate depends on the model, the row and its lags alone. Each state then integrates the cell out under that Gaussian,
so that the later row can be scored.
"""

from collections.abc import Iterator

import numpy as np

from statewise.emissions.linear.missing import NO_IMPUTATION, room_to_condition, steps_at_once
from statewise.emissions.linear.model import Linear
from statewise.emissions.linear.stability import companion_matrix, resting_level, spectral_radius
from statewise.engine.kernels.conditioning import PACK_STEPS, Imputation, States
from statewise.engine.kernels.imputation import Guide, Plan, fill_waves, list_incomplete, number_waves
from statewise.engine.kernels.lanes import WIDTH
from statewise.engine.kernels.transpose import Table
from statewise.engine.threads import map_while_others_wait, stop_if_abandoned
from statewise.engine.workspace import borrowed_workspace
from statewise.limits import check_memory

# The next three are in units of the noise variance.
_WIDEST_SPREAD = 1e4  # of states that have no stationary variance, or a wider one
_UNKNOWN_LEVEL = 1e8  # the variance of such a series before it has shown any value
_LARGEST_VARIANCE = 1e10  # more would cost the densities their digits
_WORST_CONDITION = 1e13  # of a missing lag's precision given a row, over that before it: three digits are left
_FAR_FROM_LEVEL = 6.0  # deviations; such a reading shows that the series did not start at rest
_DOUBLINGS = 12  # a state's variance after 2^12 rows stands for its stationary one
_FORGOTTEN = 1e-13  # what is left of the start of a stay
_FEWEST_WAVES, _MOST_WAVES = 8, 512  # rows of one gap that run in turn before the next stretch starts from a guess
_COSTLY = 10_000  # with fewer steps at once, a step's algebra outweighs the work on its rows one by one
_SCANNED_CELLS, _PART_ROWS = 300_000, 2_000  # the least work for a thread
_ROWS_AT_ONCE = 16_384  # at most, between two looks for Ctrl-C


def _guide(model: Linear, states: States) -> Guide:
    slopes, noise = model.slopes.mean(axis=0), model.variances.mean(axis=0)
    level = resting_level(slopes, model.intercepts.mean(axis=0), noise)
    history = np.tile(level, model.lags)
    # Where nothing is known, each column fades on its own. Even stable slopes can multiply an error many times at first.
    fading = min(float(spectral_radius(slopes)), 1.0) * np.eye(len(level), len(history), len(history) - len(level))
    offsets = model.intercepts + model.slopes @ history - level  # all about the level, to keep digits
    spread = _spreads(model, offsets).max(axis=0)
    bounded = spread < _WIDEST_SPREAD * noise
    variances = [np.where(bounded, spread, widest * noise) for widest in (_WIDEST_SPREAD, _UNKNOWN_LEVEL)]
    each = np.dstack([model.slopes, offsets]).transpose(2, 1, 0).reshape(len(history) + 1, -1)
    growth = np.column_stack([np.square(model.slopes).mean(axis=0), noise])
    # The precision that one row gives a lag. Nearly dependent columns make it far more than that of the noise.
    pinned = np.square(states.whiten[:, :, : len(history)]).sum(axis=1).reshape(-1, len(noise)).max(axis=0)
    largest = _LARGEST_VARIANCE * noise / np.maximum(pinned * noise * _LARGEST_VARIANCE / _WORST_CONDITION, 1)
    parts = level, each, growth, fading, np.minimum([*variances, largest], largest)
    return Guide(*(np.array(part, order="C") for part in parts))


def _spreads(model: Linear, offsets: np.ndarray) -> np.ndarray:
    """(states, columns) mean squares about the level after a long stay that began there; not finite if it explodes."""
    power, width = companion_matrix(model.slopes), len(offsets.T)
    covariance, mean = np.zeros(power.shape), np.zeros((*power.shape[:2], 1))
    covariance[:, -width:, -width:], mean[:, -width:, 0] = model.matrices, offsets
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(_DOUBLINGS):
            covariance, mean = covariance + power @ covariance @ power.swapaxes(1, 2), mean + power @ mean
            if np.abs(power := power @ power).max() < _FORGOTTEN:
                break
        return np.asarray(np.abs(np.einsum("kpp->kp", covariance) + mean[:, :, 0] ** 2)[:, -width:])


def _first_readings(table: Table, offsets: np.ndarray, guide: Guide, is_for_fit: bool) -> np.ndarray | None:
    """`known` estimates for columns that start late and far from their level, as a running total does.

    This looks ahead, so outside a fit it serves only columns that never settle, whose level means nothing.
    """
    values, begins = table.cells.reshape(-1, table.stride)[: offsets[-1]], offsets[:-1]
    if not (is_late := np.isnan(values[begins]) & (is_for_fit | (guide.limits[1] > guide.limits[0]))).any():
        return None
    last = len(values) - 1
    rows = np.minimum.reduceat(np.where(np.isnan(values), last, np.arange(len(values))[:, None]), begins)
    readings, variances = np.take_along_axis(values, rows, axis=0), guide.limits[1]
    is_far = is_late & (np.abs(readings - guide.level) > _FAR_FROM_LEVEL * np.sqrt(variances))
    if not is_far.any():
        return None
    known = np.full((len(table.cells) // table.stride, 2, table.stride), np.nan)
    known[begins, 0], known[begins, 1] = np.where(is_far, readings, np.nan), variances
    return known


def impute_lags(
    model: Linear, states: States, table: Table, offsets: np.ndarray, known: np.ndarray | None, is_for_fit: bool
) -> Imputation:
    """A mean and a variance for every missing cell. `known` is (rows, 2, columns), with NaN where nothing is known yet."""
    rows, total = _incomplete_rows(table), len(table.cells) // table.stride
    check_memory(16 * len(rows) * (table.stride + 3), f"filling the gaps in {len(rows):,} rows")
    imputation = Imputation(np.zeros(total, np.int32), np.empty((len(rows) + 1, table.stride, 2)))
    imputation.places[rows] = np.arange(1, len(rows) + 1, dtype=np.int32)
    stale, span, guide = np.ones(len(rows) + 1, bool), len(table.centre) + 1, _guide(model, states)
    if known is None:
        known = _first_readings(table, offsets, guide, is_for_fit)

    def fill(rows: np.ndarray) -> None:
        keys = np.empty(len(rows), np.int64)
        onwards = offsets[offsets.searchsorted(rows[0], side="right") - 1 :] if len(rows) else offsets
        number_waves(table, imputation, guide, rows, onwards, NO_IMPUTATION.cells if known is None else known, keys)
        rows, keys = rows[keys >= span], keys[keys >= span] - span
        if not len(rows):
            return
        most = max(int((missing := keys % span).max()), 1)
        waves = _stretch_waves(missing, steps := steps_at_once(states, most))
        with borrowed_workspace() as space:
            blend = space.array("blend", PACK_STEPS, min(most, table.stride) + 1, 2, WIDTH)
            room = *room_to_condition(states, most, space), (blend, space.array("spare", guide.slopes.shape[1] + span))
            # Estimates forget their start, so the stretches of a long gap run side by side from a guess, and are corrected.
            stretches = int(keys.max()) // (period := waves * span) + 1
            rounds = min(2 * _MOST_WAVES // waves, stretches)  # each carries a correction one stretch further
            guessed = [_planned(rows, keys % period, stale)] * rounds if stretches > 1 else []
            for plan in [*guessed, _planned(rows, keys, stale)]:
                for part in _portions(plan, steps, span):
                    stop_if_abandoned()
                    fill_waves(table, imputation, states, guide, part, *room)

    map_while_others_wait(fill, _independent_parts(rows, model.lags))
    return imputation


def _incomplete_rows(table: Table) -> np.ndarray:
    total, size = len(table.cells) // table.stride, _SCANNED_CELLS // table.stride + 1

    def scan(begin: int) -> np.ndarray:
        with borrowed_workspace() as space:
            found = space.array("incomplete", size + 1, dtype=np.int64)
            return found[: list_incomplete(table, begin, min(begin + size, total), found)].copy()

    return np.concatenate(map_while_others_wait(scan, range(0, total, size)))


def _independent_parts(rows: np.ndarray, lags: int) -> list[np.ndarray]:
    """Incomplete rows in parts, of which none holds a lag of another's rows."""
    if len(rows) < 2 * _PART_ROWS:
        return [rows]
    breaks, count = np.flatnonzero(np.diff(rows) > lags) + 1, 1 << (len(rows) // _PART_ROWS).bit_length() // 2
    chosen = np.unique(np.searchsorted(breaks, np.arange(1, count) * len(rows) // count))
    return np.split(rows, breaks[chosen[chosen < len(breaks)]])


def _stretch_waves(missing: np.ndarray, steps: int) -> int:
    """The length of a stretch. A costly step takes as long for one row as for all lanes, so it gets enough to fill them."""
    if steps >= _COSTLY or 2 * np.count_nonzero(missing) < len(missing):  # rows with no value use no lanes
        return _MOST_WAVES
    return min(max(len(missing) // WIDTH + 1, _FEWEST_WAVES), _MOST_WAVES)


def _planned(rows: np.ndarray, keys: np.ndarray, stale: np.ndarray) -> Plan:
    order = np.argsort(keys.astype(np.uint16) if keys.max() < 2**16 else keys, kind="stable")  # a radix sort, if short
    return Plan(rows[order], keys[order], stale)


def _portions(plan: Plan, steps: int, span: int) -> Iterator[Plan]:
    """The plan in parts of about so many `steps`. A wave, whose keys cover `span`, takes one even for a single row."""
    begin = 0
    while begin < len(plan.rows):
        keys = plan.keys[begin : begin + min(steps * WIDTH, _ROWS_AT_ONCE)]
        end = begin + int(keys.searchsorted(keys[0] + steps * span))
        yield Plan(plan.rows[begin:end], plan.keys[begin:end], plan.stale)
        begin = end
