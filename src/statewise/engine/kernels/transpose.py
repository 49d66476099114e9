"""Copies between tables of rows and blocks of lanes, one square of hardware vectors at a time."""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from statewise.engine.compiler import CHECK_BOUNDS, brief, inline, kernel
from statewise.engine.kernels.lanes import (
    REGISTER,
    WIDTH,
    Value,
    address,
    any_lane,
    call,
    filled_like,
    integer_bits,
    load,
    load_register,
    maximum,
    register,
    splat,
    store,
    store_register,
    where,
)

_VECTOR = ir.VectorType(ir.DoubleType(), REGISTER)
_INDICES = ir.VectorType(ir.IntType(32), REGISTER)
_PREFETCH_BYTES = 320
_ALIGNMENT = ir.IntType(32)(8)
# So many columns left over after whole squares go one at a time. Only AVX-512 has quick masked stores.
_READ_SINGLY, _WRITTEN_SINGLY = 1 + (REGISTER == 8), 3
_PATH_STEPS = 64  # of a path, that stay in the first-level cache while each lane is copied


def _transposed(builder: Any, square: list[Any]) -> list[Any]:
    step = 1
    while step < REGISTER:
        low = _INDICES([REGISTER + i - step if i & step else i for i in range(REGISTER)])
        high = _INDICES([REGISTER + i if i & step else i + step for i in range(REGISTER)])
        square = [
            builder.shuffle_vector(square[i & ~step], square[i | step], high if i & step else low)
            for i in range(REGISTER)
        ]
        step *= 2
    return square


def _run(c: Any, b: Any, kind: Any, table: Any, first: Any, count: Any, is_used: Any) -> tuple[Any, Any]:
    """Emit the address of a vector from `table[first]` on, and a mask for its first `count` items."""
    if CHECK_BOUNDS:
        used = b.select(b.icmp_signed("<", count, count.type(REGISTER)), count, count.type(REGISTER))
        with b.if_then(is_used):
            for end in (first, b.sub(b.add(first, used), used.type(1))):
                address(c, b, kind, table, [end])
    mask = b.icmp_signed("<", ir.VectorType(count.type, REGISTER)(list(range(REGISTER))), splat(b, count, REGISTER))
    vector = ir.VectorType(c.get_value_type(kind.dtype), REGISTER)
    return b.bitcast(b.gep(c.make_array(kind)(c, b, table).data, [first]), vector.as_pointer()), mask


def _places(c: Any, b: Any, s: Any, a: Any) -> list[tuple[Any, Any, Any]]:
    """For arguments (table, rows, lane, stride, shift, count, ...): each lane's row, its address, and a mask."""
    lane, stride, shift, count = (c.cast(b, a[i], s.args[i], types.intp) for i in range(2, 6))
    places = []
    for i in range(REGISTER):
        row = b.load(address(c, b, s.args[1], a[1], [b.add(lane, lane.type(i))]))
        row = c.cast(b, row, s.args[1].dtype, types.intp)
        is_used = b.or_(ir.IntType(1)(len(a) == 6), b.icmp_signed(">=", row, row.type(0)))  # writers skip the others
        places.append((row, *_run(c, b, s.args[0], a[0], b.add(b.mul(row, stride), shift), count, is_used)))
    return places


def _masked_load(context: Any, builder: Any, dtype: Any, pointer: Any, mask: Any) -> Any:
    """Emit a load of floats or signed integers, as doubles."""
    vector, is_integer = ir.VectorType(context.get_value_type(dtype), REGISTER), isinstance(dtype, types.Integer)
    name = f"llvm.masked.load.v{REGISTER}{'i' if is_integer else 'f'}{dtype.bitwidth}.p0"
    loaded = call(builder, name, vector, pointer, ir.IntType(32)(dtype.bitwidth // 8), mask, vector(None))
    return builder.sitofp(loaded, _VECTOR) if is_integer else builder.fpext(loaded, _VECTOR)


@intrinsic
def read_register(_: Any, table: Any, first: Any, count: Any) -> Any:
    """The items from `table[first]` on, with zeros after `count` of them."""

    def emit(c: Any, b: Any, s: Any, a: Any) -> Any:
        return _masked_load(c, b, table.dtype, *_run(c, b, table, a[0], a[1], a[2], ir.IntType(1)(1)))

    return register(table, types.intp, types.intp), emit


@intrinsic
def _read_square(_: Any, table: Any, rows: Any, lane: Any, stride: Any, shift: Any, count: Any) -> Any:
    """Columns 0, 1, ... of the rows `rows[lane:]`, a row starting at row × stride + shift; zeros from `count` on."""

    def emit(c: Any, b: Any, s: Any, a: Any) -> Any:
        square = [_masked_load(c, b, table.dtype, pointer, mask) for _, pointer, mask in _places(c, b, s, a)]
        return c.make_tuple(b, s.return_type, _transposed(b, square))

    return types.UniTuple(register, REGISTER)(table, rows, lane, stride, shift, count), emit


@intrinsic
def _read_column(_: Any, table: Any, rows: Any, lane: Any, stride: Any, shift: Any, count: Any) -> Any:
    """Column 0 of the same square; `count` is 1."""

    def emit(c: Any, b: Any, s: Any, a: Any) -> Any:
        column, item = _VECTOR(None), c.get_value_type(table.dtype)
        for i, (_, pointer, _) in enumerate(_places(c, b, s, a)):
            value = c.cast(b, b.load(b.bitcast(pointer, item.as_pointer())), table.dtype, types.float64)
            column = b.insert_element(column, value, ir.IntType(32)(i))
        return column

    return register(table, rows, lane, stride, shift, count), emit


@intrinsic
def _prefetch_square(_: Any, table: Any, rows: Any, lane: Any, stride: Any, shift: Any, count: Any) -> Any:
    """Ask for what lies ahead of these rows: the processor's own prefetcher cannot follow a stream in every lane."""

    def emit(c: Any, b: Any, s: Any, a: Any) -> None:
        for _, pointer, _ in _places(c, b, s, a):
            ahead = b.gep(pointer, [cgutils.intp_t(_PREFETCH_BYTES // (8 * REGISTER))])
            call(b, "llvm.prefetch.p0", ir.VoidType(), ahead, *map(ir.IntType(32), (0, 3, 1)))

    return types.void(table, rows, lane, stride, shift, count), emit


def _square_writer(add: bool) -> Any:
    def write(_: Any, table: Any, rows: Any, lane: Any, stride: Any, shift: Any, count: Any, block: Any) -> Any:
        def emit(c: Any, b: Any, s: Any, a: Any) -> None:
            first_lane, first_column = (c.cast(b, a[i], s.args[i], types.intp) for i in (2, 4))
            last = b.sub(cgutils.unpack_tuple(b, c.make_array(block)(c, b, a[6]).shape)[0], cgutils.intp_t(1))
            columns = []
            for i in range(REGISTER):
                column = b.add(first_column, cgutils.intp_t(i))
                column = b.select(b.icmp_signed("<", column, last), column, last)
                pointer = address(c, b, block, a[6], [column, first_lane], REGISTER)
                columns.append(b.load(b.bitcast(pointer, _VECTOR.as_pointer()), align=8))
            for (row, pointer, mask), value in zip(_places(c, b, s, a), _transposed(b, columns), strict=True):
                with b.if_then(b.icmp_signed(">=", row, row.type(0)), likely=True):
                    value = b.fadd(value, _masked_load(c, b, table.dtype, pointer, mask)) if add else value
                    call(b, f"llvm.masked.store.v{REGISTER}f64.p0", ir.VoidType(), value, pointer, _ALIGNMENT, mask)

        return types.void(table, rows, lane, stride, shift, count, block), emit

    return intrinsic(write)


_write_square, _add_square = _square_writer(add=False), _square_writer(add=True)


@inline
def _in_squares(count: int, singly: int) -> int:
    """How many of `count` columns go in squares, if up to `singly` that are left over do not."""
    spare = count & REGISTER - 1
    return count - spare if spare <= singly else count


@inline
def _side(left: int, singly: int) -> int:
    """The columns of a square, of those `left`. It is a constant if squares are always whole, so that masks fall away."""
    return REGISTER if singly >= REGISTER - 1 else left


@inline
def pick_rows(table: np.ndarray, rows: np.ndarray, shift: int, out: np.ndarray) -> None:
    """out[:, lane] = row `rows[lane]` of the flat `table`, which starts at `shift`. Without lanes, `rows` has one item."""
    count = len(out)
    if out.ndim == 1:
        for column in range(count):
            out[column] = table[int(rows[0]) * count + shift + column]
    else:
        whole = _in_squares(count, _READ_SINGLY)
        for lane in range(0, WIDTH, REGISTER):
            for column in range(0, whole, REGISTER):
                square = _read_square(table, rows, lane, count, shift + column, _side(count - column, _READ_SINGLY))
                for i in range(REGISTER):
                    if column + i < count:
                        store_register(out, (column + i, lane), square[i])
            for column in range(whole, count):
                store_register(out, (column, lane), _read_column(table, rows, lane, count, shift + column, 1))


@inline
def add_rows(table: np.ndarray, rows: np.ndarray, shift: int, values: np.ndarray) -> None:
    """Add values[:, lane] to row `rows[lane]` of the flat `table`, which starts at `shift`."""
    count, shifted = len(values), table[shift:]
    whole = _in_squares(count, _WRITTEN_SINGLY)
    for lane in range(0, WIDTH, REGISTER):
        for column in range(0, whole, REGISTER):
            _add_square(shifted, rows, lane, count, column, _side(count - column, _WRITTEN_SINGLY), values)
    for column in range(whole, count):
        for lane in range(WIDTH):
            if rows[lane] >= 0:
                shifted[np.uint64(int(rows[lane]) * count + column)] += values[np.uint64(column), lane]


class Table(NamedTuple):
    """Rows to read: cell c of row r is cells[r × stride + shift + c] − centre[c]."""

    cells: np.ndarray
    stride: int
    shift: int
    centre: np.ndarray


@inline
def is_finite(check: Value) -> bool:
    """Whether a sum of values times zero shows that they were all finite."""
    return not any_lane(where(check == 0.0, 0.0, 1.0) > 0.0)


@inline
def gather_step(table: Table, rows: np.ndarray, out: np.ndarray) -> Value:
    """Put these rows in the lanes of `out`. Returns a sum for `is_finite`."""
    cells, stride, shift, centre = table
    count = len(centre)
    check, whole = filled_like(load_register(out, (0, 0)), 0.0), _in_squares(count, _READ_SINGLY)
    for lane in range(0, WIDTH, REGISTER):
        for column in range(0, whole, REGISTER):
            _prefetch_square(cells, rows, lane, stride, shift + column, count - column)
            square = _read_square(cells, rows, lane, stride, shift + column, _side(count - column, _READ_SINGLY))
            total = square[0] * 0.0
            for i in range(REGISTER):
                if column + i < count:
                    store_register(out, (column + i, lane), square[i] - centre[column + i])
                    total += square[i] * 0.0
            check += total
        for column in range(whole, count):
            _prefetch_square(cells, rows, lane, stride, shift + column, 1)
            values = _read_column(cells, rows, lane, stride, shift + column, 1)
            store_register(out, (column, lane), values - centre[column])
            check += values * 0.0
    return check


@kernel
def gather(table: Table, rows: np.ndarray, out: np.ndarray) -> bool:
    """Put row `rows[t, lane]` in out[t, :, lane]. False if some value may not be finite."""
    check = filled_like(load_register(out, (0, 0, 0)), 0.0)
    for t in range(len(rows)):
        check += gather_step(table, rows[t], out[t])
    return is_finite(check)  # type: ignore[no-any-return]


@kernel
def scatter(block: np.ndarray, rows: np.ndarray, table: np.ndarray) -> None:
    """Write block[t, :, lane] to row `rows[t, lane]` of the flat `table`, skipping negative rows."""
    count = block.shape[1]
    whole = _in_squares(count, _WRITTEN_SINGLY)
    for lane in range(0, WIDTH, REGISTER):
        for t in range(len(rows)):
            for column in range(0, whole, REGISTER):
                _write_square(table, rows[t], lane, count, column, _side(count - column, _WRITTEN_SINGLY), block[t])
            for column in range(whole, count):
                for side in range(lane, lane + REGISTER):
                    if rows[t, side] >= 0:
                        table[np.uint64(rows[t, side] * count + column)] = block[t, np.uint64(column), side]


@inline
def _pick_codes(codes: np.ndarray, rows: np.ndarray, kinds: int, out: np.ndarray) -> None:
    for lane in range(WIDTH):  # the codes may be the caller's own array, and have changed since they were checked
        out[lane] = min(np.uint64(codes[np.uint64(rows[lane])]), np.uint64(kinds - 1))


@kernel
def look_up(table: np.ndarray, codes: np.ndarray, rows: np.ndarray, add: bool, out: np.ndarray, scratch: Any) -> None:
    """Set out[t, :, lane] to row `codes[rows[t, lane]]` of the flat `table`, or add that row to it."""
    (picked, found), kinds = scratch, len(table) // out.shape[1]
    for t in range(len(rows)):
        _pick_codes(codes, rows[t], kinds, picked)
        pick_rows(table, picked, 0, found if add else out[t])
        for k in range(len(found) if add else 0):
            store(out, (t, k), load(out, (t, k)) + load(found, (k,)))


@kernel
def count_codes(weights: np.ndarray, codes: np.ndarray, rows: np.ndarray, table: np.ndarray, picked: Any) -> None:
    """Add weights[t, :, lane] to row `codes[rows[t, lane]]` of the flat `table`."""
    kinds = len(table) // weights.shape[1]
    for t in range(len(rows)):
        _pick_codes(codes, rows[t], kinds, picked)
        add_rows(table, picked, 0, weights[t])


@brief
def list_rows(first: np.ndarray, lengths: np.ndarray, steps: np.ndarray, limits: Any, out: np.ndarray) -> None:
    """Each slot's row, at least `lowest`; `filler` past a chunk's end. `out` is integers viewed as doubles."""
    lowest, filler = limits
    for group in range(len(first)):
        row, length = load(first, (group,)), load(lengths, (group,))
        for t in range(steps[group + 1] - steps[group]):
            store(out, (steps[group] + t,), integer_bits(where(length > t, maximum(row + t, lowest), filler)))


@kernel
def write_path(
    path: np.ndarray, first: np.ndarray, own: np.ndarray, steps: np.ndarray, names: Any, out: Any, passed: np.ndarray
) -> None:
    """Copy each chunk's own part of `path` (steps, lanes) to its rows of `out`, through the table `names`.

    `passed` gets the state after that part, where `path` has it.
    """
    for group in range(len(first)):
        for begin in range(0, steps[group + 1] - steps[group], _PATH_STEPS):
            states = path[steps[group] + begin : min(steps[group] + begin + _PATH_STEPS, steps[group + 1])]
            for lane in range(first.shape[1]):
                target, length = out[first[group, lane] + begin :], int(own[group, lane]) - begin
                for t in range(min(length, len(states))):
                    target[t] = names[np.uint32(states[t, lane])]
                if 0 <= length < len(states):
                    passed[group, lane] = states[length, lane]


@kernel
def to_codes(values: np.ndarray, count: int, out: np.ndarray) -> bool:
    """Whole numbers below `count` as integers, and NaN as `count`. False if there is any other value."""
    valid = True
    for row in range(len(values)):
        value = values[row]
        known = (value >= 0) & (value < count) & (value == np.floor(value))
        out[row] = np.int32(value if known else count)
        valid &= known | np.isnan(value)
    return valid
