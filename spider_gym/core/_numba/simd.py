"""What Numba has no words for: 16 bytes at once, bits, and records over raw memory."""

from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

LANES = 16
_BYTE = ir.IntType(8)
_BYTES = ir.VectorType(_BYTE, LANES)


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


@intrinsic  # type: ignore[untyped-decorator]
def copy_lanes(_: Any, target: Any, at: Any, source: Any, start: Any) -> Any:
    """`target[at : at + 16] = source[start : start + 16]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        block = builder.load(_pointer(context, builder, source, args[2], args[3]), align=1)
        builder.store(block, _pointer(context, builder, target, args[0], args[1]), align=1)

    return types.void(target, types.intp, source, types.intp), generate


@intrinsic  # type: ignore[untyped-decorator]
def spread_bits(_: Any, target: Any, at: Any, bits: Any) -> Any:
    """Write the low 16 bits of `bits`, lowest first, to `target[at : at + 16]` as zeros and ones."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        flags = builder.bitcast(builder.trunc(args[2], ir.IntType(LANES)), ir.VectorType(ir.IntType(1), LANES))
        builder.store(builder.zext(flags, _BYTES), _pointer(context, builder, target, args[0], args[1]), align=1)

    return types.void(target, types.intp, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def lanes_within(_: Any, values: Any, low: Any, count: Any) -> Any:
    """A bit for each of the 16 `values` that is in `range(low, low + count)`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block = builder.load(_pointer(context, builder, values, args[0], cgutils.intp_t(0)), align=1)
        inside = builder.icmp_unsigned(
            "<", builder.sub(block, _repeated(builder, args[1])), _repeated(builder, args[2])
        )
        return builder.zext(builder.bitcast(inside, ir.IntType(LANES)), ir.IntType(64))

    return types.int64(values, types.int64, types.int64), generate


@intrinsic  # type: ignore[untyped-decorator]
def count_bits(_: Any, bits: Any) -> Any:
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


@intrinsic  # type: ignore[untyped-decorator]
def lowest_bit(_: Any, bits: Any) -> Any:
    """The index of the lowest bit that is set; 64 if none is."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], cgutils.false_bit)


@intrinsic  # type: ignore[untyped-decorator]
def copy_record(_: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, args[0], args[1], cgutils.intp_t(1), cgutils.intp_t(source.size))

    return (types.void(target, source), generate) if target == source else None


def record_view(dtype: np.dtype[Any]) -> Callable[[Any], Any]:
    """A compiled function that reads the memory of a contiguous array as one record of `dtype`.

    NumPy copies, and Numba dispatches on, plain arrays several times faster than structured ones.
    """
    record = from_dtype(dtype)

    def view(_: Any, array: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            memory = context.make_array(array)(context, builder, args[0])
            if context.enable_boundscheck:
                size = builder.mul(memory.nitems, memory.itemsize)
                cgutils.do_boundscheck(context, builder, cgutils.intp_t(dtype.itemsize - 1), size, 0)
            return builder.bitcast(memory.data, context.get_value_type(record))

        return (record(array), generate) if array.layout == "C" else None

    return intrinsic(view)


def local_record(dtype: np.dtype[Any], align: int = 8) -> Callable[[], Any]:
    """A compiled function that gives a zeroed record of `dtype` on its caller's stack. It must not be returned."""
    record = from_dtype(dtype)

    def reserve(_: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = ir.ArrayType(ir.IntType(64), -(-dtype.itemsize // 8))
            room = cgutils.alloca_once(builder, words, zfill=True)
            room.align = align
            return builder.bitcast(room, context.get_value_type(record))

        return record(), generate

    return intrinsic(reserve)
