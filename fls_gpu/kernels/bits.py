"""Words of 64 cells, one bit each, with the lowest bit leftmost.

The plain bodies define the operations; the overloads are the CPU's instructions for them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic, overload

from fls_gpu.kernels.jit import Array, shared

Word = Any  # np.uint64, whose operators NumPy's stubs widen
NONE, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)


def lowest(word: Word) -> int:
    """The position of the lowest set bit."""
    return (int(word) & -int(word)).bit_length() - 1


def highest(word: Word) -> int:
    """The position of the highest set bit."""
    return int(word).bit_length() - 1


def population(word: Word) -> int:
    """The number of set bits."""
    return int(word).bit_count()


@shared
def first_bits(count: int) -> Word:
    """A word with its lowest `count` bits set; `count` is at least 1."""
    return ALL >> np.uint64(64 - min(count, 64))


@shared
def at_least_by_bit(cells: Array, offset: int, wanted: Word, level: int) -> Word:
    found = NONE
    while wanted:
        bit = lowest(wanted)
        if cells[offset + bit] >= level:
            found |= ONE << np.uint64(bit)
        wanted &= wanted - ONE
    return found


def at_least(cells: Array, offset: int, wanted: Word, level: int) -> Word:
    """Those `wanted` bits whose cell, from `cells[offset]` on, is at least `level`.

    `level` must fit the cells' type.
    """
    return at_least_by_bit(cells, offset, wanted, level)


def _compare(_: Any, cells: Any, offset: Any, level: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        data = context.make_array(cells)(context, builder, arguments[0]).data
        vector = ir.VectorType(ir.IntType(cells.dtype.bitwidth), 64)
        address = builder.bitcast(builder.gep(data, [arguments[1]]), vector.as_pointer())
        zero = ir.IntType(32)(0)
        levels = builder.insert_element(
            vector(None), builder.trunc(arguments[2], vector.element), zero
        )
        levels = builder.shuffle_vector(levels, levels, ir.VectorType(zero.type, 64)(None))
        passed = builder.icmp_unsigned(">=", builder.load(address, align=1), levels)
        return builder.bitcast(passed, ir.IntType(64))

    return types.uint64(cells, types.int64, types.int64), generate


def _count(_: Any, word: Any) -> Any:
    return types.int64(word), lambda context, builder, signature, values: builder.ctpop(values[0])


_compare_64, _count_64 = intrinsic(_compare), intrinsic(_count)


def _at_least_by_vector(cells, offset, wanted, level):  # type: ignore[no-untyped-def]
    if offset + 64 > len(cells):
        return at_least_by_bit(cells, offset, wanted, level)
    return _compare_64(cells, offset, level) & wanted


def implement(plain: Any, compiled: Any, register: Any, **options: Any) -> None:
    """Make compiled code use `compiled` where it calls `plain`."""
    register(plain, strict=False, **options)(lambda *_: compiled)


for _plain, _compiled in (
    (lowest, lambda word: np.int64(trailing_zeros(word))),
    (highest, lambda word: 63 - np.int64(leading_zeros(word))),
    (population, lambda word: _count_64(word)),
    (at_least, _at_least_by_vector),
):
    implement(
        _plain, _compiled, overload, target="cpu", jit_options={"_nrt": False, "forceinline": True}
    )
