"""Sixteen float32 values that a kernel treats as one. LLVM maps them to whatever registers the CPU has.

Lanes can be added, subtracted, multiplied and divided, and a number stands for sixteen copies of itself.
The functions below exist only inside kernels.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16

Lanes = Any
_FLOATS, _WORDS = ir.VectorType(ir.FloatType(), LANES), ir.VectorType(ir.IntType(32), LANES)


class _LanesType(types.Type):
    pass


_LANES = _LanesType("Lanes")
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def _on_lanes(result: Any = _LANES, name: Any = None) -> Callable[[Any], Callable[..., Lanes]]:
    """Makes a primitive of a function that emits LLVM code from a builder and lanes."""

    def register(emit: Any) -> Any:
        def typer(first: Any, second: Any = None, third: Any = None) -> Any:
            return result if name is None or _LANES in (first, second) else None

        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            lanes = [
                value
                if kind == _LANES
                else _spread(builder, context.cast(builder, value, kind, types.float32))
                for value, kind in zip(values, signature.args, strict=True)
            ]
            return emit(builder, *lanes)

        type_callable(name or emit)(lambda _: typer)
        for kinds in [(types.VarArg(types.Any),)] if name is None else _OPERANDS:
            lower_builtin(name or emit, *kinds)(lower)
        return emit

    return register


def _on_memory(result: Any = _LANES) -> Callable[[Any], Callable[..., Lanes]]:
    """The same for a place in a matrix. The primitive takes the matrix, a row and a column."""

    def register(emit: Any) -> Any:
        def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            place = _place(context, builder, signature.args, values, emit.__name__ != "repeated")
            return emit(builder, place, *values[3:])

        type_callable(emit)(lambda _: lambda matrix, row, column, lanes=None: result)
        lower_builtin(emit, types.VarArg(types.Any))(lower)
        return emit

    return register


def _place(context: Any, builder: Any, kinds: Sequence[Any], values: Sequence[Any], by_rows: bool) -> Any:
    """The address that a matrix, a row and a column give."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    strides = cgutils.unpack_tuple(builder, matrix.strides)
    # Lanes lie side by side, and a known stride keeps the loops' addressing simple.
    strides[1] = strides[1].type(4) if by_rows else strides[1]
    row, column = (
        builder.mul(context.cast(builder, value, kind, types.intp), stride)
        for value, kind, stride in zip(values[1:], kinds[1:], strides, strict=False)
    )
    return builder.gep(builder.bitcast(matrix.data, cgutils.voidptr_t), [builder.add(row, column)])


def _spread(builder: Any, number: Any) -> Any:
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _WORDS(None))


def _call(builder: Any, name: str, result: Any, *values: Any, flags: tuple[str, ...] = ()) -> Any:
    kind = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), values, fastmath=flags)


_OPERANDS = [(_LANES, _LANES), (_LANES, types.Number), (types.Number, _LANES)]
_on_lanes(name=operator.add)(ir.IRBuilder.fadd)
_on_lanes(name=operator.sub)(ir.IRBuilder.fsub)
_on_lanes(name=operator.mul)(ir.IRBuilder.fmul)
_on_lanes(name=operator.truediv)(ir.IRBuilder.fdiv)


@_on_memory()
def load(builder: Any, place: Any) -> Any:
    """The values from this column on. The matrix must be stored row by row."""
    return builder.load(builder.bitcast(place, _FLOATS.as_pointer()), align=4)


@_on_memory(types.none)
def store(builder: Any, place: Any, lanes: Any) -> None:
    builder.store(lanes, builder.bitcast(place, _FLOATS.as_pointer()), align=4)


@_on_memory()
def repeated(builder: Any, place: Any) -> Any:
    """One value in every lane. The matrix may have any strides."""
    return _spread(builder, builder.load(builder.bitcast(place, ir.FloatType().as_pointer())))


@_on_memory(types.none)
def prefetch(builder: Any, place: Any) -> None:
    _call(builder, "llvm.prefetch.p0", ir.VoidType(), place, *map(ir.IntType(32), (0, 3, 1)))


@_on_lanes()
def filled(_: Any, number: Any) -> Any:
    return number


@_on_lanes()
def multiply_add(builder: Any, first: Any, second: Any, added: Any) -> Any:
    return _call(builder, f"llvm.fmuladd.v{LANES}f32", _FLOATS, first, second, added)


@_on_lanes()
def if_positive(builder: Any, tested: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", tested, _FLOATS(None)), then, otherwise)


@_on_lanes()
def rounded(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.rint.v{LANES}f32", _FLOATS, lanes)


@_on_lanes()
def power_of_two(builder: Any, exponents: Any) -> Any:
    """For whole exponents from -126 to 127."""
    # Adding 2²³ leaves a whole number in the lowest bits, from where a shift makes it the exponent.
    bits = builder.bitcast(builder.fadd(exponents, _FLOATS([2.0**23 + 127] * LANES)), _WORDS)
    return builder.bitcast(builder.shl(bits, _WORDS([23] * LANES)), _FLOATS)


@_on_lanes(types.float32)
def total(builder: Any, lanes: Any) -> Any:
    name = f"llvm.vector.reduce.fadd.v{LANES}f32"
    return _call(builder, name, ir.FloatType(), ir.FloatType()(-0.0), lanes, flags=("reassoc",))


@_on_lanes(types.float32)
def least(builder: Any, lanes: Any) -> Any:
    return _call(builder, f"llvm.vector.reduce.fmin.v{LANES}f32", ir.FloatType(), lanes, flags=("nnan",))


@_on_lanes(types.float32)
def last(builder: Any, lanes: Any) -> Any:
    return builder.extract_element(lanes, ir.IntType(32)(LANES - 1))


@_on_lanes()
def shifted(builder: Any, before: Any, lanes: Any) -> Any:
    """Each value moves up by a lane, and the last of `before` comes first."""
    return builder.shuffle_vector(before, lanes, _WORDS(list(range(LANES - 1, 2 * LANES - 1))))


@_on_lanes(types.uint64)
def positives(builder: Any, lanes: Any) -> Any:
    """A bit for each lane, which is set if its value is positive."""
    truths = builder.fcmp_ordered(">", lanes, _FLOATS(None))
    return builder.zext(builder.bitcast(truths, ir.IntType(LANES)), ir.IntType(64))


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    """The place of the lowest bit that is set."""
    return bits(bits), lambda _, builder, __, values: builder.cttz(values[0], cgutils.true_bit)
