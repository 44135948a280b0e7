"""A tile: a run of floats that LLVM keeps in vector registers.

numba leaves the accumulators of a short inner loop in memory. With tiles they stay in registers, on any instruction
set. Tiles have `+ - * /`; the functions below exist only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, codegen, config, types
from numba.extending import intrinsic, models, overload, register_model

# Two registers a tile, so that four accumulators and their operands never spill.
TILE = 32 if "+avx512f" in (config.CPU_FEATURES or codegen.get_host_cpu_features()) else 16

_FLOAT = ir.FloatType()
_VECTOR = ir.VectorType(_FLOAT, TILE)


class TileType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Tile")


_tile = TileType()


@register_model(TileType)
class TileModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: TileType) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, kind: Any, array: Any, index: Any) -> Any:
    data = context.make_array(kind)(context, builder, array).data
    return builder.bitcast(builder.gep(data, [index]), _VECTOR.as_pointer())


def _call(builder: Any, name: str, result: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in arguments])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{TILE}f32")
    return builder.call(function, arguments, fastmath=("reassoc",) if result is _FLOAT else ())


@intrinsic
def load(_: Any, array: Any, index: Any) -> Any:
    """The tile at a flat index of a contiguous float32 array."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, array, *arguments), align=4)

    return _tile(array, types.intp), emit


@intrinsic
def store(_: Any, array: Any, index: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, array, *arguments[:2]), align=4)

    return types.void(array, types.intp, _tile), emit


@intrinsic
def splat(_: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(ir.Undefined), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), TILE)(None))

    return _tile(types.float32), emit


def _unary(build: Callable[..., Any], result: Any = _tile) -> Any:
    return intrinsic(lambda _, a: (result(_tile), lambda context, builder, signature, tiles: build(builder, *tiles)))


def _binary(build: Callable[..., Any]) -> Any:
    return intrinsic(
        lambda _, a, b: (_tile(_tile, _tile), lambda context, builder, signature, tiles: build(builder, *tiles))
    )


def _ternary(build: Callable[..., Any]) -> Any:
    return intrinsic(
        lambda _, a, b, c: (
            _tile(_tile, _tile, _tile),
            lambda context, builder, signature, tiles: build(builder, *tiles),
        )
    )


def _define_operator(symbol: Any, instruction: str) -> None:
    apply = _binary(lambda builder, a, b: getattr(builder, instruction)(a, b))
    overload(symbol)(lambda a, b: (lambda a, b: apply(a, b)) if a == b == _tile else None)


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")

root = _unary(lambda builder, a: _call(builder, "sqrt", _VECTOR, a))
total = _unary(lambda builder, a: _call(builder, "vector.reduce.fadd", _FLOAT, _FLOAT(-0.0), a), types.float32)
maximum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b), a, b))
minimum = _binary(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))
multiply_add = _ternary(lambda builder, a, b, c: _call(builder, "fmuladd", _VECTOR, a, b, c))
# The third tile where the first two compare so, else zero.
where_equal = _ternary(lambda builder, a, b, c: builder.select(builder.fcmp_ordered("==", a, b), c, _VECTOR(None)))
where_above = _ternary(lambda builder, a, b, c: builder.select(builder.fcmp_ordered(">", a, b), c, _VECTOR(None)))


@intrinsic
def add_to(_: Any, array: Any, index: Any, value: Any) -> Any:
    """`store(array, index, load(array, index) + value)`"""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        address = _address(context, builder, array, *arguments[:2])
        builder.store(builder.fadd(builder.load(address, align=4), arguments[2]), address, align=4)

    return types.void(array, types.intp, _tile), emit


@intrinsic
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start fetching a tile that will be read soon."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        word = ir.IntType(32)
        start = builder.bitcast(_address(context, builder, array, *arguments), cgutils.voidptr_t)
        kind = ir.FunctionType(ir.VoidType(), [start.type, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        for line in range(0, 4 * TILE, 64):
            builder.call(function, [builder.gep(start, [word(line)]), word(0), word(3), word(1)])

    return types.void(array, types.intp), emit
