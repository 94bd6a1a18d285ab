"""Short float32 vectors as single operations. Nothing is reassociated or fused, so every machine gets the same bits."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic


def _address(context: Any, builder: Any, kind: Any, value: Any, width: int) -> Any:
    array = context.make_array(kind)(context, builder, value)
    if context.enable_boundscheck:
        cgutils.do_boundscheck(context, builder, cgutils.intp_t(width - 1), array.nitems, 0)
    return builder.bitcast(array.data, ir.VectorType(ir.FloatType(), width).as_pointer())


def _accumulate(builder: Any, address: Any, vector: Any) -> None:
    builder.store(builder.fadd(builder.load(address, align=4), vector), address, align=4)


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def add_scaled(_: Any, width: Any, target: Any, source: Any, scale: Any) -> Any:
    """`target[:width] += scale * source[:width]`, for a constant `width`."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector = builder.load(_address(context, builder, source, args[2], width.literal_value), align=4)
        first = builder.insert_element(vector.type(None), args[3], ir.IntType(32)(0))
        scales = builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), width.literal_value)(None))
        _accumulate(
            builder, _address(context, builder, target, args[1], width.literal_value), builder.fmul(vector, scales)
        )

    return types.void(width, target, source, types.float32), generate


@intrinsic(prefer_literal=True)  # type: ignore[untyped-decorator]
def add_gated(_: Any, width: Any, target: Any, source: Any, gate: Any) -> Any:
    """`target[:width] += source[:width]` where `gate` is positive: a ReLU, or its gradient."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        vector, gates = (
            builder.load(_address(context, builder, kind, value, width.literal_value), align=4)
            for kind, value in ((source, args[2]), (gate, args[3]))
        )
        passed = builder.select(builder.fcmp_ordered(">", gates, gates.type(None)), vector, vector.type(None))
        _accumulate(builder, _address(context, builder, target, args[1], width.literal_value), passed)

    return types.void(width, target, source, gate), generate
