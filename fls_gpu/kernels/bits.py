"""Words of 64 cells, one bit each, with the lowest bit leftmost.

The plain bodies define the operations; the overloads are the CPU's instructions for them.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.cpython.unsafe.numbers import leading_zeros, trailing_zeros
from numba.extending import intrinsic, overload

from fls_gpu.kernels.jit import Array, index, shared

Word = Any  # np.uint64, whose operators NumPy's stubs widen
NONE, ONE, ALL = np.uint64(0), np.uint64(1), np.uint64(2**64 - 1)
GROUP, SWEEP = 16, 1024
_REST = np.uint64(0x7FFF_7FFF_7FFF_7FFF)  # all but the highest bit of each group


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
def at_least_by_bit(cells: Array, offset: int, count: int, level: int) -> Word:
    found = NONE
    for bit in range(min(count, 64)):
        found |= np.uint64(cells[index(offset + bit)] >= level) << np.uint64(bit)
    return found


def at_least(cells: Array, offset: int, count: int, level: int) -> Word:
    """Which of `count` cells from `cells[offset]` on, and of no more than 64, reach `level`.

    `level` must fit the cells' type.
    """
    return at_least_by_bit(cells, offset, count, level)


@shared
def marked_groups(marks: Array, offset: int, count: int) -> Word:
    """A bit for each GROUP of up to SWEEP bytes that has one above 0."""
    found = NONE
    for w in range((count + 63) >> 6):
        word = at_least(marks, offset + 64 * w, count - 64 * w, 1)
        found |= ((((word & _REST) + _REST) | word) & ~_REST) >> np.uint64(15 - w)
    return found


@shared
def group_start(bit: int) -> int:
    """The offset of the group that a bit of `marked_groups` stands for."""
    return 64 * (bit & 15) + (bit & 48)


def prefetch(cells: Array, offset: int) -> None:
    """Start to bring a cell into the cache, so that scattered reads wait side by side."""


def _fetch(_: Any, cells: Any, offset: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        data = context.make_array(cells)(context, builder, arguments[0]).data
        address = builder.bitcast(builder.gep(data, [arguments[1]]), ir.IntType(8).as_pointer())
        flags = [ir.IntType(32)(flag) for flag in (0, 3, 1)]  # to read, to keep, data
        kind = ir.FunctionType(ir.VoidType(), [own.type for own in (address, *flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(cells, types.int64), generate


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


_compare_64, _count_64, _fetch_line = intrinsic(_compare), intrinsic(_count), intrinsic(_fetch)


def _at_least_by_vector(cells, offset, count, level):  # type: ignore[no-untyped-def]
    if offset + 64 > len(cells):
        return at_least_by_bit(cells, offset, count, level)
    return _compare_64(cells, offset, level) & first_bits(count)


def implement(plain: Any, compiled: Any, register: Any, **options: Any) -> None:
    """Make compiled code use `compiled` where it calls `plain`."""
    register(plain, strict=False, **options)(lambda *_: compiled)


for _plain, _compiled in (
    (lowest, lambda word: np.int64(trailing_zeros(word))),
    (highest, lambda word: 63 - np.int64(leading_zeros(word))),
    (population, lambda word: _count_64(word)),
    (at_least, _at_least_by_vector),
    (prefetch, lambda cells, offset: _fetch_line(cells, offset)),
):
    implement(
        _plain, _compiled, overload, target="cpu", jit_options={"_nrt": False, "forceinline": True}
    )
