"""Sort a frame's rows by key, and then by time."""

import numpy as np
import polars as pl

_FIRST_RUNS = 10_000  # checked first: if keys are interleaved, one nearly always repeats among these


def stacking_order(
    keys: list[pl.Series], stamps: pl.Series | None, offsets: np.ndarray
) -> tuple[np.ndarray | None, np.ndarray]:
    """The order of the rows (None if they are in it), and the offsets of the groups within the parts at `offsets`.

    Groups whose rows lie together keep their order; groups that are mixed up are sorted by key. Ties keep their order.
    """
    keys = [(key.cast(pl.String) if key.dtype == pl.Categorical else key).alias(str(i)) for i, key in enumerate(keys)]
    runs = _runs([_changes(key) for key in keys], offsets) if keys else offsets
    if keys and _recur(keys, runs[:-1], offsets):
        codes = [_codes(key) for key in keys]
        order = _sorted_within(offsets, codes if stamps is None else [*codes, _codes(stamps)])
        return order, _runs([np.diff(code[order]) != 0 for code in codes], offsets)
    if stamps is not None:
        goes_back = (stamps[1:] < stamps[:-1]).to_numpy(writable=True)
        goes_back[runs[1:-1] - 1] = False
        if goes_back.any():
            return _sorted_within(runs, [_codes(stamps)]), runs
    return None, runs


def owners(offsets: np.ndarray) -> np.ndarray:
    """The number of each row's sequence."""
    return np.repeat(np.arange(len(offsets) - 1), np.diff(offsets))


def run_starts(codes: np.ndarray, offsets: np.ndarray | None = None) -> np.ndarray:
    """The first row of each run of equal codes. No run crosses the start of a sequence."""
    return _runs([codes[1:] != codes[:-1]], np.array([0, len(codes)]) if offsets is None else offsets)[:-1]


def _changes(key: pl.Series) -> np.ndarray:
    return (key[1:] != key[:-1]).to_numpy()


def _runs(changes: list[np.ndarray], offsets: np.ndarray) -> np.ndarray:
    """`offsets`, and each row that differs from the one before it."""
    begins = np.zeros(offsets[-1] + 1, dtype=bool)
    for changed in changes:
        begins[1:-1] |= changed
    begins[offsets] = True
    return np.flatnonzero(begins)


def _recur(keys: list[pl.Series], starts: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether any key has two runs of rows in one part."""
    for rows in (starts[:_FIRST_RUNS], starts):
        part = pl.Series("part", np.searchsorted(offsets, rows, side="right"))
        if pl.DataFrame([part, *(key.gather(rows) for key in keys)]).n_unique() < len(rows):
            return True
    return False


def _codes(column: pl.Series) -> np.ndarray:
    """Whole numbers from 0 in the order of the cells, small enough to share an int64 with a row number."""
    if column.dtype == pl.String:
        words = column.unique().sort()
        return column.replace_strict(words, np.arange(len(words)), return_dtype=pl.Int64).to_numpy()
    if column.dtype.is_integer() or column.dtype.is_temporal():
        whole = column.cast(pl.Int64, strict=False)
        if not whole.has_nulls():
            numbers = whole.to_numpy()
            least = int(numbers.min())
            if (int(numbers.max()) - least).bit_length() + len(column).bit_length() < 64:
                return numbers - least
    return column.rank("dense").cast(pl.Int64).to_numpy() - 1


def _sorted_within(offsets: np.ndarray, codes: list[np.ndarray]) -> np.ndarray:
    """`np.lexsort` within each part, but by plain sorts of (code, place) in one number, which NumPy vectorises."""
    places = np.arange(offsets[-1])
    bits, order = len(places).bit_length(), None
    for code in reversed([owners(offsets), *codes] if len(offsets) > 2 else codes):
        packed = (code if order is None else code[order]) << bits
        packed |= places
        packed.sort()
        packed &= (1 << bits) - 1
        order = packed if order is None else order[packed]
    return places if order is None else order
