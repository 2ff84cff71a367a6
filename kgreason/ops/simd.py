"""Rows of float32 as values in compiled loops, so that a whole row stays in vector registers.

Numba vectorises a loop over a short row poorly, since it knows neither its length nor that rows
do not overlap. Here the length is part of the type, and LLVM fits it to the CPU at hand.
`+`, `-` and `*` work on two vectors, or on a vector and then a number.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model
from torch import Tensor

Rows = np.ndarray
"""A table as `rows` gives it. Row numbers are not checked."""

BLOCK = 16
"""How many numbers `copy_block` takes at once."""

_FLOAT, _INT, _FAST = ir.FloatType(), ir.IntType(32), ("reassoc", "contract", "nsz")
# Separate sums in a matrix product, so that none waits for the one before.
_PARTIAL_SUMS = 4

# Callers leave out an intrinsic's first argument, which a type checker cannot know.
intrinsic: Callable[..., Any] = extending.intrinsic


def rows(table: Tensor) -> Rows:
    """The contiguous float32 `table` `[..., channels]` as one record for each row, with no copy."""
    record = np.dtype([("row", np.float32, (table.size(-1),))])
    return table.detach().view(-1).numpy().view(record)


class _Vector(types.Type):
    def __init__(self, size: int) -> None:
        self.size = size
        super().__init__(f"Vector({size})")


@register_model(_Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _Vector) -> None:
        super().__init__(manager, kind, ir.VectorType(_FLOAT, kind.size))


def _row_of(table: Any) -> _Vector:
    return _Vector(table.dtype.size // 4)


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Of a row; the first two of `values` are the table and the row's number."""
    data = context.make_array(kinds[0])(context, builder, values[0]).data
    first = builder.bitcast(data, _FLOAT.as_pointer())
    number = context.cast(builder, values[1], kinds[1], types.intp)
    return builder.gep(first, [builder.mul(number, number.type(_row_of(kinds[0]).size))])


def _read(builder: Any, address: Any, size: int) -> Any:
    pointer = builder.bitcast(address, ir.VectorType(_FLOAT, size).as_pointer())
    return builder.load(pointer, align=4)


def _write(builder: Any, address: Any, vector: Any) -> None:
    builder.store(vector, builder.bitcast(address, vector.type.as_pointer()), align=4)


def _repeated(builder: Any, number: Any, size: int) -> Any:
    first = builder.insert_element(ir.VectorType(_FLOAT, size)(None), number, _INT(0))
    return builder.shuffle_vector(first, first, ir.VectorType(_INT, size)(None))


@intrinsic
def load(_: Any, table: Any, row: Any) -> Any:
    """`table[row]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values)
        return _read(builder, address, signature.return_type.size)

    return _row_of(table)(table, row), emit


@intrinsic
def store(_: Any, table: Any, row: Any, vector: Any) -> Any:
    """`table[row] = vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        _write(builder, _address(context, builder, signature.args, values), values[2])

    return types.void(table, row, vector), emit


@intrinsic
def add(_: Any, table: Any, row: Any, vector: Any) -> Any:
    """`table[row] += vector`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values)
        result = builder.fadd(_read(builder, address, vector.size), values[2], flags=("contract",))
        _write(builder, address, result)

    return types.void(table, row, vector), emit


@intrinsic
def copy_block(_: Any, to: Any, at: Any, source: Any, start: Any) -> Any:
    """`to[at : at + BLOCK] = source[start : start + BLOCK]`, for two arrays of one type."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        def address(kind: Any, array: Any, place: Any) -> Any:
            return builder.gep(context.make_array(kind)(context, builder, array).data, [place])

        ends = address(to, *values[:2]), address(source, *values[2:])
        cgutils.raw_memcpy(builder, ends[0], ends[1], values[1].type(BLOCK), to.dtype.bitwidth // 8)

    return types.void(to, types.intp, source.copy(dtype=to.dtype), types.intp), emit


@intrinsic
def zeros(_: Any, table: Any) -> Any:
    """A vector of zeros as long as a row of `table`."""
    return _row_of(table)(table), lambda *_: ir.VectorType(_FLOAT, _row_of(table).size)(None)


@intrinsic
def entry(_: Any, table: Any, row: Any, column: Any) -> Any:
    """`table[row, column]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        address = _address(context, builder, signature.args, values)
        return builder.load(builder.gep(address, [values[2]]))

    return types.float32(table, row, column), emit


@intrinsic
def product(_: Any, table: Any, row: Any, matrices: Any, first: Any) -> Any:
    """`table[row] @ matrices[first : first + channels]`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        size = signature.return_type.size
        left = _address(context, builder, signature.args, values)
        right = _address(context, builder, signature.args[2:], values[2:])
        terms = []
        for k in range(size):
            factor = _repeated(builder, builder.load(builder.gep(left, [_INT(k)])), size)
            line = _read(builder, builder.gep(right, [_INT(k * size)]), size)
            terms.append(builder.fmul(factor, line, flags=("contract",)))
            if len(terms) > _PARTIAL_SUMS:
                terms.append(builder.fadd(terms.pop(), terms.pop(0), flags=("contract",)))
        while len(terms) > 1:
            terms.append(builder.fadd(terms.pop(0), terms.pop(0)))
        return terms[0]

    return _row_of(table)(table, row, matrices, first), emit


@intrinsic
def total(_: Any, vector: Any) -> Any:
    """`vector.sum()`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kind = ir.FunctionType(_FLOAT, [_FLOAT, values[0].type])
        name = f"llvm.vector.reduce.fadd.v{vector.size}f32"
        reduce = cgutils.get_or_insert_function(builder.module, kind, name)
        return builder.call(reduce, [_FLOAT(0), values[0]], fastmath=_FAST)

    return types.float32(vector), emit


@intrinsic
def differ(_: Any, left: Any, right: Any) -> Any:
    """`(left != right).any()`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_unordered("!=", *values), ir.IntType(left.size))
        return builder.icmp_unsigned("!=", bits, bits.type(0))

    return types.boolean(left, right), emit


@intrinsic
def where_positive(_: Any, test: Any, vector: Any) -> Any:
    """`vector * (test > 0)`."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        zero = values[0].type(None)
        return builder.select(builder.fcmp_unordered(">", values[0], zero), values[1], zero)

    return vector(test, vector), emit


def _define(instruction: str, *operators: Callable[..., Any]) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            first, second = values
            if not isinstance(right, _Vector):
                number = context.cast(builder, second, right, types.float32)
                second = _repeated(builder, number, left.size)
            return getattr(builder, instruction)(first, second, flags=("contract",))

        return left(left, right), emit

    def implementation(left, right):  # type: ignore[no-untyped-def]  # Numba compares signatures.
        return (lambda left, right: apply(left, right)) if isinstance(left, _Vector) else None

    for function in operators:
        overload(function)(implementation)


_define("fadd", operator.add, operator.iadd)
_define("fsub", operator.sub)
_define("fmul", operator.mul)
