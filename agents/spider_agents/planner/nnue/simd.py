"""SIMD operations on short vectors. Nothing is reassociated or fused, so every machine gets the same bits.

Each `width` is a constant. Operations take float32 or int16 arrays alike, unless they say otherwise.
"""

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import DTypeLike, NDArray

CACHE_LINE = 64  # bytes in a cache line, and in the widest registers
_INDEX = ir.IntType(32)
_operation: Callable[[Any], Callable[..., None]] = intrinsic(prefer_literal=True)
_reduction: Callable[[Any], Callable[..., float]] = intrinsic(prefer_literal=True)


class Tensor(Protocol):
    """An array that is indexed down to a vector, which only the operations here read and write."""

    def __getitem__(self, index: int | slice | tuple[int, ...], /) -> "Tensor": ...


def aligned(count: int, dtype: DTypeLike) -> NDArray[Any]:
    """Zeros that start on a cache line: a vector that lies across two takes twice as long to load."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % CACHE_LINE :][:size].view(dtype)


class _Operands:
    """The arrays among an operation's arguments, as pointers to vectors."""

    def __init__(self, context: Any, builder: Any, signature: Any, args: Any) -> None:
        self._context, self._builder, self._kinds, self._args = context, builder, signature.args, args

    def address(self, index: int, width: int, start: Any = 0) -> Any:
        context, builder, kind = self._context, self._builder, self._kinds[index]
        array = context.make_array(kind)(context, builder, self._args[index])
        start = cgutils.intp_t(start) if isinstance(start, int) else start
        if context.enable_boundscheck:
            cgutils.do_boundscheck(context, builder, builder.add(start, start.type(width - 1)), array.nitems, 0)
        vector = ir.VectorType(context.get_data_type(kind.dtype), width)
        return builder.bitcast(builder.gep(array.data, [start]), vector.as_pointer())

    def load(self, index: int, width: int, start: Any = 0) -> Any:
        return self._builder.load(self.address(index, width, start), align=2)

    def store(self, index: int, vector: Any, start: int = 0) -> None:
        self._builder.store(vector, self.address(index, vector.type.count, start), align=2)

    def accumulate(self, index: int, vector: Any, start: int = 0) -> None:
        plus = self._builder.fadd if _is_float(vector) else self._builder.add
        self.store(index, plus(self.load(index, vector.type.count, start), vector), start)


def _is_float(vector: Any) -> bool:
    return isinstance(vector.type.element, ir.FloatType)


def _pick(builder: Any, vector: Any, lanes: Any) -> Any:
    return builder.shuffle_vector(vector, vector, ir.VectorType(_INDEX, len(lanes))(list(lanes)))


@_operation
def add(_: Any, width: Any, target: Any, source: Any) -> Any:
    """`target[:width] += source[:width]`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = _Operands(context, builder, signature, args)
        operands.accumulate(1, operands.load(2, width.literal_value))

    return types.void(width, target, source), generate


@_operation
def subtract(_: Any, width: Any, target: Any, source: Any) -> Any:
    """`target[:width] -= source[:width]`, in int16."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = _Operands(context, builder, signature, args)
        operands.accumulate(1, builder.neg(operands.load(2, width.literal_value)))

    return types.void(width, target, source), generate


@_operation
def add_relu(_: Any, width: Any, target: Any, source: Any) -> Any:
    """`target[:width] += max(source[:width], 0)`. Integers saturate."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands, count = _Operands(context, builder, signature, args), width.literal_value
        vector = operands.load(2, count)
        compare = builder.fcmp_ordered if _is_float(vector) else builder.icmp_signed
        passed = builder.select(compare(">", vector, vector.type(None)), vector, vector.type(None))
        if _is_float(passed):
            operands.accumulate(1, passed)
        else:
            kind = ir.FunctionType(passed.type, [passed.type] * 2)
            saturating = cgutils.get_or_insert_function(builder.module, kind, f"llvm.sadd.sat.v{count}i16")
            operands.store(1, builder.call(saturating, [operands.load(1, count), passed]))

    return types.void(width, target, source), generate


@_reduction
def dot(_: Any, width: Any, left: Any, right: Any) -> Any:
    """In float32, for a width that is a power of two."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        operands, count = _Operands(context, builder, signature, args), width.literal_value
        terms = builder.fmul(operands.load(1, count), operands.load(2, count))
        while count := count // 2:
            terms = builder.fadd(_pick(builder, terms, range(count)), _pick(builder, terms, range(count, 2 * count)))
        return builder.extract_element(terms, _INDEX(0))

    return types.float32(width, left, right), generate


@_operation
def exchange(_: Any, width: Any, target: Any, source: Any, out1: Any, out2: Any, in1: Any, in2: Any) -> Any:
    """`target = source - out1 - out2 + in1 + in2`, in int16, for a width of whole cache lines."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands = _Operands(context, builder, signature, args)
        for start in range(0, width.literal_value, CACHE_LINE // 2):
            total, *parts = (operands.load(index, CACHE_LINE // 2, start) for index in range(2, 7))
            for apply, part in zip([builder.sub] * 2 + [builder.add] * 2, parts, strict=True):
                total = apply(total, part)
            operands.store(1, total, start)

    return types.void(width, target, source, out1, out2, in1, in2), generate


@_operation
def add_product(_: Any, height: Any, width: Any, target: Any, vector: Any, matrix: Any) -> Any:
    """Add to float32 `target[:width]` the product of an int16 vector and matrix, summed in int32.

    The matrix has the shape (height / 2, width, 2), as processors multiply and add int16 in pairs.
    """

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        operands, lanes, columns = _Operands(context, builder, signature, args), CACHE_LINE // 4, width.literal_value
        wide, pair = ir.VectorType(_INDEX, 2 * lanes), ir.VectorType(ir.IntType(16), 2 * lanes)
        starts, zeros = range(0, columns, lanes), ir.VectorType(_INDEX, lanes)(None)
        # Two pairs of rows a turn, each with sums of its own, so that no sum waits for the one before.
        totals = {(row, start): cgutils.alloca_once_value(builder, zeros) for row in (0, 2) for start in starts}
        with cgutils.for_range(builder, cgutils.intp_t(height.literal_value // 4)) as turn:
            for (row, start), total in totals.items():
                at = builder.add(builder.mul(turn.index, cgutils.intp_t(4)), cgutils.intp_t(row))
                both = builder.bitcast(operands.load(3, 2, at), ir.VectorType(_INDEX, 1))
                inputs = builder.sext(builder.bitcast(_pick(builder, both, [0] * lanes), pair), wide)
                at = builder.add(builder.mul(at, cgutils.intp_t(columns)), cgutils.intp_t(2 * start))
                terms = builder.mul(inputs, builder.sext(operands.load(4, 2 * lanes, at), wide))
                even, odd = (_pick(builder, terms, range(first, 2 * lanes, 2)) for first in (0, 1))
                builder.store(builder.add(builder.load(total), builder.add(even, odd)), total)
        for start in starts:
            total = builder.add(builder.load(totals[0, start]), builder.load(totals[2, start]))
            operands.accumulate(2, builder.sitofp(total, ir.VectorType(ir.FloatType(), lanes)), start)

    return types.void(height, width, target, vector, matrix), generate
