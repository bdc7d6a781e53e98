"""Triton functions that generated kernels call. Those that a program uses are copied into its source."""

import triton.language as tl
from triton.language.extra import libdevice


def add(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a + b


def multiply(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a * b


def maximum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.maximum(a, b, propagate_nan=tl.PropagateNan.ALL)


def minimum(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.minimum(a, b, propagate_nan=tl.PropagateNan.ALL)


def bitwise_and(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a & b


def bitwise_or(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a | b


def bitwise_xor(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a ^ b


def floor_by_positive(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return tl.where(a < 0, (a + 1) // b - 1, a // b)


def safe_divisor(b: tl.tensor) -> tl.tensor:
    # Dividing by 0, or the least integer by -1, is undefined.
    return tl.where((b == 0) | ((b < 0) & (b + 1 == 0)), 1, b)


def integer_fmod(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    return a % safe_divisor(b)


def integer_remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = integer_fmod(a, b)
    return tl.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


def integer_floor_divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    divisor = safe_divisor(b)
    rounded_up = (a % divisor != 0) & ((a < 0) != (b < 0))
    return tl.where(divisor == b, a // divisor - rounded_up.to(a.dtype), a * b)


def integer_power(base: tl.tensor, exponent: tl.tensor) -> tl.tensor:
    square = base + exponent * 0
    bits = exponent + base * 0
    power = bits * 0 + 1
    for _ in range(base.dtype.primitive_bitwidth):
        power = tl.where(bits & 1 != 0, power * square, power)
        square = square * square
        bits = bits >> 1
    return power


def left_shift(a: tl.tensor, count: tl.tensor) -> tl.tensor:
    width: tl.constexpr = a.dtype.primitive_bitwidth
    return tl.where((count >= 0) & (count < width), a << (count & (width - 1)), 0)


def right_shift(a: tl.tensor, count: tl.tensor) -> tl.tensor:
    width: tl.constexpr = a.dtype.primitive_bitwidth
    return tl.where((count >= 0) & (count < width), a >> (count & (width - 1)), (a >> (width - 1)) >> 1)


def float_remainder(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = libdevice.fmod(a, b)
    wrapped = tl.where((rest < 0) != (b < 0), rest + b, rest)
    return tl.where(rest == 0, libdevice.copysign(rest, b), wrapped)


def float_floor_divide(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    rest = libdevice.fmod(a, b)
    whole = libdevice.div_rn(a - rest, b) - ((rest != 0) & ((rest < 0) != (b < 0))).to(a.dtype)
    below = libdevice.floor(whole)
    quotient = libdevice.div_rn(a, b)
    nearest = tl.where(
        whole == 0, libdevice.copysign(whole, quotient), below + (whole - below > 0.5).to(a.dtype)
    )
    return tl.where(b == 0, quotient, nearest)


def sort_key(x: tl.tensor, unsigned: tl.constexpr) -> tl.tensor:
    bits = (x + 0.0).to(unsigned, bitcast=True)
    ones = bits | ~bits
    return tl.where(x != x, ones, tl.where(x < 0, ~bits, bits | (ones ^ (ones >> 1))))


def round_to_odd(x: tl.tensor) -> tl.tensor:
    # A float32 that rounds to 16 bits just as the float64 itself would.
    single = x.to(tl.float32)
    bits = single.to(tl.int32, bitcast=True) - (tl.abs(single) > tl.abs(x)).to(tl.int32)
    return tl.where(x != x, single, (bits | (single != x).to(tl.int32)).to(tl.float32, bitcast=True))


def leading_bits(x: tl.tensor) -> tl.tensor:
    return (x.to(tl.int32, bitcast=True) & -65536).to(tl.float32, bitcast=True)


def three_parts(x: tl.tensor) -> tl.tensor:
    # Three bfloat16 whose sum is exactly the float32.
    high = leading_bits(x)
    middle = leading_bits(x - high)
    return tl.cast(high, tl.bfloat16), tl.cast(middle, tl.bfloat16), tl.cast(x - high - middle, tl.bfloat16)


def finite_or_zero(x: tl.tensor) -> tl.tensor:
    return tl.where(tl.abs(x) < float("inf"), x, 0.0)


def fail(state: tl.tensor, report: tl.tensor, number: tl.constexpr) -> None:
    # The sign of the state stops later kernels, and frees those at a barrier.
    tl.atomic_cas(report, tl.full((), 0, tl.int64), tl.full((), number, tl.int64))
    tl.atomic_or(state, tl.full((), -(2**63), tl.int64))


def wait_for_all(state: tl.tensor) -> tl.tensor:
    # The programs' shares add up to 2**20, so the last to arrive changes the bits above that.
    tl.debug_barrier()
    share = tl.where(tl.program_id(0) == 0, 2**20 + 1 - tl.num_programs(0), 1).to(tl.int64)
    before = tl.atomic_add(state, share, sem="acq_rel")
    now = before + share
    while (now >> 20 == before >> 20) & (now >= 0):
        now = tl.atomic_add(state, 0, sem="acquire")
    tl.debug_barrier()
    return now >= 0
