"""Records for compiled code, declared once for both NumPy and mypy.

    class Node:
        value: Annotated[float, "f4"]
        children: Annotated[Vector[int], "u2", 10]

Such a class is never instantiated. `dtype_of` gives its layout, and `record_view` and `local_record` give records.
"""

import typing
from collections.abc import Callable, Iterator
from typing import Any, Protocol, TypeVar, overload

import numpy as np
from llvmlite import ir
from numba import from_dtype, types
from numba.core import cgutils
from numba.extending import intrinsic

T = TypeVar("T")


class Vector(Protocol[T]):
    """An array of one dimension, whose items have a type. NumPy's own annotations make them Any."""

    @overload
    def __getitem__(self, index: int, /) -> T: ...
    @overload
    def __getitem__(self, index: slice, /) -> "Vector[T]": ...
    def __setitem__(self, index: int, value: T, /) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[T]: ...


class Matrix(Protocol[T]):
    @overload
    def __getitem__(self, index: int, /) -> Vector[T]: ...
    @overload
    def __getitem__(self, index: tuple[int, int], /) -> T: ...
    def __setitem__(self, index: tuple[int, int], value: T, /) -> None: ...
    def __len__(self) -> int: ...


def dtype_of(record: type | np.dtype[Any]) -> np.dtype[Any]:
    """The layout of a class whose fields are `Annotated[type, dtype]` or `Annotated[type, dtype, shape]`."""
    if isinstance(record, np.dtype):
        return record
    hints = typing.get_type_hints(record, include_extras=True)
    return np.dtype([(name, *hint.__metadata__) for name, hint in hints.items()], align=True)


@intrinsic  # type: ignore[untyped-decorator]
def copy_record(_: Any, target: Any, source: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> None:
        cgutils.raw_memcpy(builder, args[0], args[1], cgutils.intp_t(1), cgutils.intp_t(source.size))

    return (types.void(target, source), generate) if target == source else None


@overload
def record_view(layout: type[T]) -> Callable[[Any], T]: ...
@overload
def record_view(layout: np.dtype[Any]) -> Callable[[Any], Any]: ...
def record_view(layout: type | np.dtype[Any]) -> Any:
    """A compiled function that reads the memory of a contiguous array as one record.

    NumPy copies, and Numba dispatches on, plain arrays several times faster than structured ones.
    """
    dtype = dtype_of(layout)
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


@overload
def local_record(layout: type[T], align: int = 8) -> Callable[[], T]: ...
@overload
def local_record(layout: np.dtype[Any], align: int = 8) -> Callable[[], Any]: ...
def local_record(layout: type | np.dtype[Any], align: int = 8) -> Any:
    """A compiled function that gives a zeroed record on its caller's stack. It must not be returned."""
    dtype = dtype_of(layout)
    record = from_dtype(dtype)

    def reserve(_: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            words = ir.ArrayType(ir.IntType(64), -(-dtype.itemsize // 8))
            slot = cgutils.alloca_once(builder, words, zfill=True)
            slot.align = align
            return builder.bitcast(slot, context.get_value_type(record))

        return record(), generate

    return intrinsic(reserve)
