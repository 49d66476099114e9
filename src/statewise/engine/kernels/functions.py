"""Exponentials and logarithms over lanes, to about 1e-15, and numbers split into a mantissa and a power of two."""

import math

import numpy as np
from numpy.polynomial import Chebyshev, Polynomial

from statewise.engine.compiler import inline
from statewise.engine.kernels.lanes import (
    Value,
    keep_bits,
    maximum,
    minimum,
    polynomial,
    set_bits,
    shift_left,
    shift_right,
    where,
)

LN2 = math.log(2)
HALF_LOG_TAU = 0.5 * math.log(math.tau)
_LN2_HIGH, _LN2_LOW = 0.6931471803691238, 1.9082149292705877e-10  # the first has bits to spare, so n × it is exact
_ROUNDER = 1.5 * 2.0**52  # adding it leaves the nearest integer in the low bits
_BIAS = 1023.0
_BITS_OF_ONE, _BITS_OF_2_TO_52, _FRACTION_BITS = 1023 << 52, 1075 << 52, (1 << 52) - 1
# Taylor's series of (e^x − 1) / x, economised by Chebyshev's method for |x| <= ln 2 / 2: as exact, with fewer terms.
_TAYLOR = Polynomial([1 / math.factorial(order) for order in range(1, 20)])
_EXP_SERIES = (1.0, *Polynomial.cast(Chebyshev.cast(_TAYLOR, [-LN2 / 2, LN2 / 2]).truncate(10)).coef.tolist())
_LOG_SERIES = tuple(2 / (2 * order + 1) for order in range(10))
NEGLIGIBLE = -500.0  # exp gives 0 below this, which keeps products of its results clear of slow subnormal numbers


@inline
def exp(x: Value) -> Value:
    """e^x for x < 700, as exact as x itself; exactly 0 for NaN and below NEGLIGIBLE."""
    biased = x * (1 / LN2) + (_ROUNDER + _BIAS)
    n = biased - (_ROUNDER + _BIAS)
    return where(x > NEGLIGIBLE, polynomial(x - n * LN2, _EXP_SERIES) * shift_left(biased, 52), 0.0)


@inline
def exp_split(x: Value) -> tuple[Value, Value]:
    """e^x as (mantissa, exponent), which cannot underflow. Minus infinity and NaN give an exponent of minus infinity."""
    n = maximum((x * (1 / LN2) + _ROUNDER) - _ROUNDER, -np.inf)
    remainder = minimum(maximum(x - n * _LN2_HIGH - n * _LN2_LOW, -1.0), 1.0)  # noise once |x| passes 2^51
    return polynomial(remainder, _EXP_SERIES), n


@inline
def power_of_two(n: Value) -> Value:
    """2^n for whole n < 1024; 0 for NaN and where it would be subnormal."""
    return shift_left(maximum(n, -_BIAS) + (_ROUNDER + _BIAS), 52)


@inline
def split(x: Value) -> tuple[Value, Value]:
    """x >= 0 as (mantissa in [1, 2), exponent); 0 has an exponent of minus infinity."""
    exponent = set_bits(shift_right(x, 52), _BITS_OF_2_TO_52) - (2.0**52 + _BIAS)
    return set_bits(keep_bits(x, _FRACTION_BITS), _BITS_OF_ONE), where(x > 0.0, exponent, -np.inf)


@inline
def log(x: Value) -> Value:
    """The natural logarithm of a finite x >= 0."""
    mantissa, exponent = split(x)
    large = mantissa > math.sqrt(2)
    mantissa = where(large, mantissa * 0.5, mantissa)
    s = (mantissa - 1.0) / (mantissa + 1.0)
    return where(large, exponent + 1.0, exponent) * LN2 + s * polynomial(s * s, _LOG_SERIES)
