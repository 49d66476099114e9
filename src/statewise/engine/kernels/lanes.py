"""A SIMD vector type for Numba. Every operation here also takes plain floats, so a kernel is written once."""

import functools
import operator
import platform
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

from statewise.engine.compiler import CHECK_BOUNDS, CPU_FEATURES, inline

Value: TypeAlias = Any  # inside a kernel: a float, or one float per lane

REGISTER = 8 if "+avx512f" in CPU_FEATURES else 4 if "+avx" in CPU_FEATURES else 2  # doubles in one hardware vector
WIDTH = 4 * REGISTER  # several vectors, so that latencies overlap
# AVX-512 and NEON have 32 vector registers, which hold a tile of four running sums over all lanes. The 16 of others hold two.
HAS_ROOM_FOR_FOUR = REGISTER == 8 or platform.machine().lower() in ("aarch64", "arm64")


class VectorType(types.Type):
    """`width` doubles, or `width` truth values."""

    def __init__(self, width: int, truth: bool = False) -> None:
        self.width, self.truth = width, truth
        super().__init__(f"{'Mask' if truth else 'Lanes'}{width}")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: VectorType) -> None:
        super().__init__(manager, kind, ir.VectorType(ir.IntType(1) if kind.truth else ir.DoubleType(), kind.width))


lanes, register = VectorType(WIDTH), VectorType(REGISTER)


def splat(builder: Any, value: Any, width: int) -> Any:
    """Emit a vector with `value` in every lane."""
    first = builder.insert_element(ir.Constant(ir.VectorType(value.type, width), None), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(ir.IntType(32), width), None))


def call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    """Emit a call of an LLVM intrinsic."""
    signature = ir.FunctionType(result, [argument.type for argument in arguments])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), arguments)


def _widest(*kinds: Any) -> Any:
    return next((VectorType(kind.width) for kind in kinds if isinstance(kind, VectorType)), types.float64)


def _widen(context: Any, builder: Any, value: Any, kind: Any, target: Any) -> Any:
    if isinstance(kind, VectorType):
        return value
    value = context.cast(builder, value, kind, types.float64)
    return splat(builder, value, target.width) if isinstance(target, VectorType) else value


def _operands(context: Any, builder: Any, kinds: Any, values: Any) -> list[Any]:
    return [_widen(context, builder, value, kind, _widest(*kinds)) for value, kind in zip(values, kinds, strict=True)]


def _define_operator(functions: tuple[Any, ...], emit: Callable[..., Any], truth: bool = False) -> None:
    def typer(x: Any, y: Any) -> Any:
        widest = _widest(x, y)
        return VectorType(widest.width, truth) if isinstance(widest, VectorType) else None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return emit(builder, *_operands(context, builder, signature.args, values))

    for function in functions:
        type_callable(function)(lambda _: typer)
        for pair in [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]:
            lower_builtin(function, *pair)(lower)


for _name, _instruction in {"add": "fadd", "sub": "fsub", "mul": "fmul", "truediv": "fdiv"}.items():
    _define_operator(
        (getattr(operator, _name), getattr(operator, f"i{_name}")),
        lambda builder, x, y, instruction=_instruction: getattr(builder, instruction)(x, y, flags=("contract",)),
    )
for _name, _symbol in {"lt": "<", "gt": ">", "le": "<=", "ge": ">=", "eq": "=="}.items():
    _define_operator(
        (getattr(operator, _name),), lambda builder, x, y, symbol=_symbol: builder.fcmp_ordered(symbol, x, y), True
    )
_define_operator((operator.and_,), lambda builder, x, y: builder.and_(x, y), True)
_define_operator((operator.or_,), lambda builder, x, y: builder.or_(x, y), True)


def address(context: Any, builder: Any, kind: Any, array: Any, index: list[Any], span: int = 1) -> Any:
    """Emit the address of `span` items from `array[index]` on; axes that `index` leaves out start at 0."""
    view = context.make_array(kind)(context, builder, array)
    index = index + [cgutils.intp_t(0)] * (kind.ndim - len(index))
    if CHECK_BOUNDS:
        last = [*index[:-1], builder.add(index[-1], cgutils.intp_t(span - 1))]
        for corner in (index, last):
            cgutils.get_item_pointer(context, builder, kind, view, corner, boundscheck=True)
    return cgutils.get_item_pointer(context, builder, kind, view, index)


def _pointer(context: Any, builder: Any, signature: Any, values: Any, element: Any) -> Any:
    items = zip(cgutils.unpack_tuple(builder, values[1]), signature.args[1], strict=True)
    index = [context.cast(builder, item, kind, types.intp) for item, kind in items]
    first = address(context, builder, signature.args[0], values[0], index, getattr(element, "width", 1))
    return builder.bitcast(first, context.get_value_type(element).as_pointer())


def _element(array: Any, index: Any) -> Any:
    if array.layout != "C" or array.dtype != types.float64:
        raise TypeError("lanes need contiguous arrays of doubles")
    return lanes if array.ndim > len(index) else types.float64


def _accessors(element_of: Callable[..., Any]) -> tuple[Any, Any]:
    def read(_: Any, array: Any, index: Any) -> Any:
        element = element_of(array, index)
        return element(array, index), lambda c, b, s, a: b.load(_pointer(c, b, s, a, element), align=8)

    def write(_: Any, array: Any, index: Any, value: Any) -> Any:
        element = element_of(array, index)

        def emit(c: Any, b: Any, s: Any, a: Any) -> None:
            b.store(_widen(c, b, a[2], value, element), _pointer(c, b, s, a, element), align=8)

        return types.void(array, index, value), emit

    return intrinsic(read), intrinsic(write)


load, store = _accessors(_element)  # array[index]: all lanes if one axis is left over, else a float
load_register, store_register = _accessors(lambda array, index: register)  # one hardware vector from array[index] on


def _binary(emit: Callable[..., Any]) -> Any:
    def apply(_: Any, x: Any, y: Any) -> Any:
        return _widest(x, y)(x, y), lambda c, b, s, a: emit(b, *_operands(c, b, s.args, a))

    return intrinsic(apply)


def _larger(builder: Any, x: Any, y: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", x, y), x, y)


maximum = _binary(_larger)  # y if x is NaN
minimum = _binary(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
filled_like = _binary(lambda b, like, value: value)


@intrinsic
def where(_: Any, condition: Any, x: Any, y: Any) -> Any:
    """x in the lanes where `condition` holds, else y."""
    return _widest(condition, x, y)(condition, x, y), lambda c, b, s, a: b.select(
        a[0], *(_widen(c, b, a[i], s.args[i], s.return_type) for i in (1, 2))
    )


@intrinsic
def multiply_add(_: Any, x: Any, y: Any, z: Any) -> Any:
    """x × y + z as one instruction, even where x × y is used again."""
    result = _widest(x, y, z)
    name = f"llvm.fmuladd.v{result.width}f64" if isinstance(result, VectorType) else "llvm.fmuladd.f64"
    return result(x, y, z), lambda c, b, s, a: call(b, name, c.get_value_type(result), *_operands(c, b, s.args, a))


@intrinsic
def polynomial(_: Any, x: Any, coefficients: Any) -> Any:
    """The polynomial with this tuple of coefficients, the constant first, written out in full."""

    def emit(c: Any, b: Any, s: Any, a: Any) -> Any:
        terms = [
            splat(b, term, x.width) if isinstance(x, VectorType) else term for term in cgutils.unpack_tuple(b, a[1])
        ]

        def horner(terms: list[Any], x: Any) -> Any:
            flags = ("contract",)
            return functools.reduce(
                lambda total, term: b.fadd(b.fmul(total, x, flags=flags), term, flags=flags), terms[::-1]
            )

        square = b.fmul(a[0], a[0])  # odd and even powers apart, which halves the wait for the result
        return horner([terms[0], horner(terms[1::2], square), horner(terms[2::2], square)], a[0])

    return x(x, coefficients), emit


def _bits(builder: Any, condition: Any) -> Any:
    return builder.zext(builder.bitcast(condition, ir.IntType(getattr(condition.type, "count", 1))), ir.IntType(64))


@intrinsic
def lane_bits(_: Any, condition: Any) -> Any:
    """An integer with a bit set for each lane in which `condition` holds."""
    return types.int64(condition), lambda c, b, s, a: _bits(b, a[0])


@intrinsic
def any_lane(_: Any, condition: Any) -> Any:
    """Whether `condition` holds in some lane."""
    return types.boolean(condition), lambda c, b, s, a: b.icmp_unsigned("!=", _bits(b, a[0]), ir.IntType(64)(0))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return types.int64(types.int64), lambda c, b, s, a: b.cttz(a[0], ir.IntType(1)(0))


def _reduction(combine: Callable[..., Any]) -> Any:
    def reduce(_: Any, x: Any) -> Any:
        def emit(c: Any, b: Any, s: Any, a: Any) -> Any:
            value, width = a[0], getattr(x, "width", 1)
            while width > 1:
                width //= 2
                halves = [ir.VectorType(ir.IntType(32), width)(list(range(k, k + width))) for k in (0, width)]
                value = combine(b, *(b.shuffle_vector(value, value, half) for half in halves))
            return b.extract_element(value, ir.IntType(32)(0)) if isinstance(x, VectorType) else value

        return types.float64(x), emit

    return intrinsic(reduce)


sum_lanes, max_lanes = _reduction(lambda b, x, y: b.fadd(x, y)), _reduction(_larger)


def _bitwise(instruction: str) -> Any:
    def apply(_: Any, x: Any, bits: Any) -> Any:
        def emit(c: Any, b: Any, s: Any, a: Any) -> Any:
            operand = splat(b, a[1], x.width) if isinstance(x, VectorType) else a[1]
            return b.bitcast(getattr(b, instruction)(b.bitcast(a[0], operand.type), operand), a[0].type)

        return x(x, types.int64), emit

    return intrinsic(apply)


# These treat a double's 64 bits as an integer.
shift_left, shift_right, keep_bits, set_bits = map(_bitwise, ("shl", "lshr", "and_", "or_"))
_subtract_bits = _bitwise("sub")


@inline
def integer_bits(x: Value) -> Value:
    """The double whose bits are the whole number x as a 64-bit integer."""
    return _subtract_bits(x + 1.5 * 2.0**52, 0x4338 << 48)  # the sum holds x in its low bits; the rest are these
