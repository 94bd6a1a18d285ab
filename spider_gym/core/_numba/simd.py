"""Intrinsics that Numba lacks: operations on 16 bytes at once, and on bits."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_BYTE = ir.IntType(8)
_BYTES = ir.VectorType(_BYTE, LANES)
_gives_int: Callable[[Any], Callable[..., int]] = intrinsic
_gives_none: Callable[[Any], Callable[..., None]] = intrinsic


def _pointer(context: Any, builder: Any, kind: Any, value: Any, index: Any) -> Any:
    """The address of 16 bytes of a one-dimensional contiguous array."""
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        for offset in (0, LANES - 1):
            cgutils.do_boundscheck(context, builder, builder.add(index, index.type(offset)), array.nitems, 0)
    return builder.bitcast(builder.gep(array.data, [index]), _BYTES.as_pointer())


def _repeated(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_BYTES(None), builder.trunc(number, _BYTE), ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


@_gives_none
def copy_lanes(_: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """`target[at : at + 16] = source[start : start + 16]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        block = builder.load(_pointer(context, builder, source, args[2], args[3]), align=1)
        builder.store(block, _pointer(context, builder, target, args[0], args[1]), align=1)

    return types.void(target, types.intp, source, types.intp), generate


@_gives_none
def spread_bits(_: Any, target: Any, at: Any, bits: Any) -> Any:
    """Write the low 16 bits of `bits`, lowest first, to `target[at : at + 16]` as zeros and ones."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flags = builder.bitcast(builder.trunc(args[2], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        builder.store(builder.zext(flags, _BYTES), _pointer(context, builder, target, args[0], args[1]), align=1)

    return types.void(target, types.intp, types.int64), generate


@_gives_int
def lanes_within(_: Any, values: Any, low: Any, count: Any) -> Any:
    """A bit for each of the 16 `values` that is in `range(low, low + count)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = builder.load(_pointer(context, builder, values, args[0], cgutils.intp_t(0)), align=1)
        inside = builder.icmp_unsigned(
            "<", builder.sub(block, _repeated(builder, args[1])), _repeated(builder, args[2])
        )
        return builder.zext(builder.bitcast(inside, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(values, types.int64, types.int64), generate


@_gives_int
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@_gives_int
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest bit that is set; 64 if none is."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)
