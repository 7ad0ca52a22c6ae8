"""Portable SIMD for the kernels: eight neighbouring cells of an array as one value.

In `for j in tiles(n)`, `array[..., j]` is such a value. Operators, `min`, `max` and `abs` work
lane by lane, and comparisons give masks. A scalar stands for eight of itself.

numba vectorises a plain loop only if it is long and has no branch, and checks for overlapping
arrays each time that it enters one. A device has few channels and many short loops.

Indices are not checked and do not wrap, and the last tile may reach past `n`. So the arrays come
from `padded`, and the kernels are handed them `whole`.
"""

import math
import operator
from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import (
    intrinsic,
    lower_builtin,
    models,
    overload,
    register_model,
    type_callable,
)
from numpy.typing import DTypeLike, NDArray

from edgead.explain.jit import INLINED, step

WIDTH = 8
CACHE_LINE = 64


def rounded_up(count: int) -> int:
    return -(-count // WIDTH) * WIDTH


def aligned(shape: tuple[int, ...], kind: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros that begin on a cache line. They take no memory until they are written."""
    size = math.prod(shape) * np.dtype(kind).itemsize
    raw = np.zeros(size + CACHE_LINE, np.uint8)
    return raw[-raw.ctypes.data % CACHE_LINE :][:size].view(kind).reshape(shape)


def padded(shape: tuple[int, ...], kind: DTypeLike = np.float32) -> NDArray[Any]:
    """Zeros whose last axis has hidden cells up to the end of its last tile."""
    return aligned((*shape[:-1], rounded_up(shape[-1])), kind)[..., : shape[-1]]


def whole(array: NDArray[Any]) -> NDArray[Any]:
    """What `padded` gave, with its hidden cells."""
    shape = (*array.shape[:-1], array.strides[-2] // array.itemsize)
    return np.lib.stride_tricks.as_strided(array, shape)


class _Lanes(types.Type):  # type: ignore[misc]
    def __init__(self, cell: Any) -> None:
        self.cell = cell
        super().__init__(f"Lanes({cell})")


class _Tile(types.Type):  # type: ignore[misc]
    pass


class _Tiles(types.SimpleIteratorType):  # type: ignore[misc]
    pass


_MASK, _SINGLES, _DOUBLES = map(_Lanes, (types.boolean, types.float32, types.float64))
_TILE = _Tile("Tile")
_TILES = _Tiles("Tiles", _TILE)
_SCALARS = (types.Number, types.Boolean)
_INT, _BYTES = ir.IntType(32), ir.IntType(8).as_pointer()
_INTS = ir.VectorType(_INT, WIDTH)

register_model(_Lanes)(
    lambda manager, kind: models.PrimitiveModel(
        manager, kind, ir.VectorType(manager.lookup(kind.cell).get_value_type(), WIDTH)
    )
)
register_model(_Tile)(
    lambda manager, kind: models.PrimitiveModel(manager, kind, cgutils.intp_t),
)
register_model(_Tiles)(
    lambda manager, kind: models.StructModel(
        manager, kind, [("next", types.EphemeralPointer(types.intp)), ("stop", types.intp)]
    )
)


def _built_in(typer: Callable[..., Any]) -> Any:
    """`typer` takes the arguments' types. It returns the result's, and what emits its code."""

    def typed(*kinds: Any) -> Any:
        result, emit = typer(*kinds)
        return result(*kinds), lambda context, builder, _, values: emit(context, builder, *values)

    by_count = (
        lambda _: typed(),
        lambda _, a: typed(a),
        lambda _, a, b: typed(a, b),
        lambda _, a, b, c: typed(a, b, c),
    )
    return intrinsic(by_count[typer.__code__.co_argcount])


def _number(*kinds: Any) -> _Lanes:
    return _DOUBLES if _DOUBLES in kinds else _SINGLES


def _as(context: Any, builder: Any, value: Any, kind: Any, wanted: _Lanes) -> Any:
    vector = context.get_value_type(wanted)
    if not isinstance(kind, _Lanes):
        cell = context.cast(builder, value, kind, wanted.cell)
        first = builder.insert_element(vector(ir.Undefined), cell, _INT(0))
        return builder.shuffle_vector(first, first, _INTS(None))
    if kind == wanted:
        return value
    widen = builder.fpext if wanted == _DOUBLES else builder.fptrunc
    return (builder.uitofp if kind == _MASK else widen)(value, vector)


def _llvm(builder: Any, name: str, value: Any) -> Any:
    bits = 64 if value.type.element == ir.DoubleType() else 32
    kind = ir.FunctionType(value.type, [value.type])
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{WIDTH}f{bits}")
    return builder.call(function, [value])


def _binary(functions: Any, emit: Any, takes: Any = None, gives: Any = None) -> None:
    def typer(a: Any, b: Any) -> Any:
        if isinstance(a, _Lanes) or isinstance(b, _Lanes):
            return gives or takes or _number(a, b)
        return None

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        wanted, pairs = takes or _number(*signature.args), zip(values, signature.args, strict=True)
        return emit(builder, *(_as(context, builder, *pair, wanted) for pair in pairs))

    for function in functions:
        type_callable(function)(lambda _: typer)
        lower_builtin(function, _Lanes, _Lanes)(lower)
        for scalar in _SCALARS:
            lower_builtin(function, _Lanes, scalar)(lower)
            lower_builtin(function, scalar, _Lanes)(lower)


def _unary(function: Any, emit: Any) -> None:
    type_callable(function)(lambda _: lambda a: a if isinstance(a, _Lanes) else None)
    lower_builtin(function, _Lanes)(lambda _, builder, __, values: emit(builder, *values))


def _comparison(sign: str) -> Any:
    """As in Python, NaN differs from everything and fails every other comparison."""
    compare = ir.IRBuilder.fcmp_unordered if sign == "!=" else ir.IRBuilder.fcmp_ordered
    return lambda builder, a, b: compare(builder, sign, a, b)


def _extreme(sign: str) -> Any:
    """As in Python, the first if either is NaN."""
    return lambda builder, a, b: builder.select(builder.fcmp_ordered(sign, b, a), b, a)


_binary((operator.add, operator.iadd), ir.IRBuilder.fadd)
_binary((operator.sub, operator.isub), ir.IRBuilder.fsub)
_binary((operator.mul, operator.imul), ir.IRBuilder.fmul)
_binary((operator.truediv, operator.itruediv), ir.IRBuilder.fdiv)
_binary((operator.and_, operator.iand), ir.IRBuilder.and_, takes=_MASK)
_binary((operator.or_, operator.ior), ir.IRBuilder.or_, takes=_MASK)
_binary((min,), _extreme("<"))
_binary((max,), _extreme(">"))
for _name, _sign in {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}.items():
    _binary((getattr(operator, _name),), _comparison(_sign), gives=_MASK)
_unary(operator.neg, ir.IRBuilder.fneg)
_unary(operator.invert, lambda builder, mask: builder.xor(mask, mask.type([1] * WIDTH)))
_unary(abs, lambda builder, value: _llvm(builder, "fabs", value))


@_built_in
def tiles(count: Any) -> Any:
    """The tiles that cover so many cells."""

    def emit(context: Any, builder: Any, stop: Any) -> Any:
        found = context.make_helper(builder, _TILES)
        found.next = cgutils.alloca_once_value(builder, cgutils.intp_t(0))
        found.stop = context.cast(builder, stop, count, types.intp)
        return found._getvalue()

    return _TILES, emit


@lower_builtin("iternext", _Tiles)  # type: ignore[untyped-decorator]
def _next_tile(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    state = context.make_helper(builder, _TILES, values[0])
    found = context.make_helper(builder, signature.return_type)
    found.first = first = builder.load(state.next)
    found.second = builder.icmp_signed("<", first, state.stop)
    builder.store(builder.add(first, first.type(WIDTH)), state.next)
    return found._getvalue()


@_built_in
def start(tile: Any) -> Any:
    """The index of a tile's first cell."""
    return types.intp, lambda context, builder, first: first


def _is_tiled(array: Any, index: Any) -> bool:
    last = index[-1] if isinstance(index, types.BaseTuple) and len(index) else index
    return isinstance(array, types.Array) and array.layout == "C" and last == _TILE


def _address(context: Any, builder: Any, array: Any, index: Any, cells: Any, places: Any) -> Any:
    pairs = [(places, index)]
    if index != _TILE:
        pairs = list(zip(cgutils.unpack_tuple(builder, places), index, strict=True))
    assert len(pairs) == array.ndim
    indices = [*(context.cast(builder, *pair, types.intp) for pair in pairs[:-1]), pairs[-1][0]]
    view = context.make_array(array)(context, builder, cells)
    first = cgutils.get_item_pointer(context, builder, array, view, indices)
    return builder.bitcast(
        first, ir.VectorType(context.get_data_type(array.dtype), WIDTH).as_pointer()
    )


@_built_in
def _load(array: Any, index: Any) -> Any:
    kind = _DOUBLES if array.dtype == types.float64 else _SINGLES

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        cells = builder.load(_address(context, builder, array, index, *values), align=1)
        is_whole = isinstance(array.dtype, types.Integer)
        return builder.sitofp(cells, context.get_value_type(kind)) if is_whole else cells

    return kind, emit


@_built_in
def _store(array: Any, index: Any, kind: Any) -> Any:
    def emit(context: Any, builder: Any, cells: Any, places: Any, value: Any) -> Any:
        address = _address(context, builder, array, index, cells, places)
        builder.store(_as(context, builder, value, kind, _Lanes(array.dtype)), address, align=1)
        return context.get_dummy_value()

    return types.none, emit


@overload(operator.getitem, jit_options=INLINED)
def _get_tile(array, index):  # type: ignore[no-untyped-def]
    return (lambda array, index: _load(array, index)) if _is_tiled(array, index) else None


@overload(operator.setitem, jit_options=INLINED)
def _set_tile(array, index, value):  # type: ignore[no-untyped-def]
    store = lambda array, index, value: _store(array, index, value)  # noqa: E731
    return store if _is_tiled(array, index) else None


@_built_in
def moved(tile: Any, cells: Any) -> Any:
    """The tile that begins so many cells further on."""
    return _TILE, lambda context, builder, first, count: builder.add(first, count)


@_built_in
def full(kind: Any) -> Any:
    return _SINGLES, lambda context, builder, value: _as(context, builder, value, kind, _SINGLES)


@_built_in
def _lane_numbers() -> Any:
    return _SINGLES, lambda context, _: context.get_value_type(_SINGLES)(list(range(WIDTH)))


@step
def indices(tile: Any) -> Any:
    return _lane_numbers() + start(tile)


@_built_in
def where(mask: Any, first: Any, second: Any) -> Any:
    kind = _MASK if first == second == _MASK else _number(first, second)

    def emit(context: Any, builder: Any, *values: Any) -> Any:
        given = zip(values, (mask, first, second), (_MASK, kind, kind), strict=True)
        return builder.select(*(_as(context, builder, *each) for each in given))

    return kind, emit


@_built_in
def any_of(mask: Any) -> Any:
    bits = ir.IntType(WIDTH)
    return types.boolean, lambda _, b, value: b.icmp_unsigned("!=", b.bitcast(value, bits), bits(0))


def _reduction(combine: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        for half in (WIDTH >> shift for shift in range(1, WIDTH.bit_length())):
            swapped = _INTS([lane ^ half for lane in range(WIDTH)])
            value = combine(builder, value, builder.shuffle_vector(value, value, swapped))
        return builder.extract_element(value, _INT(0))

    return _built_in(lambda kind: (kind.cell, emit))


def _function(name: str) -> Any:
    return _built_in(lambda kind: (kind, lambda _, builder, value: _llvm(builder, name, value)))


sum_of, least_of = _reduction(ir.IRBuilder.fadd), _reduction(_extreme("<"))
sqrt, floor = _function("sqrt"), _function("floor")


@_built_in
def take(array: Any, places: Any) -> Any:
    """The cells at these indices into an array as if it were flat."""

    def emit(context: Any, builder: Any, cells: Any, numbers: Any) -> Any:
        data, at = (
            context.make_array(array)(context, builder, cells).data,
            builder.fptosi(numbers, _INTS),
        )

        def fill(found: Any, lane: Any) -> Any:
            cell = builder.load(builder.gep(data, [builder.extract_element(at, lane)]))
            return builder.insert_element(found, cell, lane)

        return reduce(fill, map(_INT, range(WIDTH)), numbers)

    return _SINGLES, emit


@_built_in
def _power_of_two(kind: Any) -> Any:
    def emit(context: Any, builder: Any, exponent: Any) -> Any:
        biased = builder.add(builder.fptosi(exponent, _INTS), _INTS([127] * WIDTH))
        return builder.bitcast(builder.shl(biased, _INTS([23] * WIDTH)), exponent.type)

    return _SINGLES, emit


@_built_in
def _exponent(kind: Any) -> Any:
    def emit(context: Any, builder: Any, value: Any) -> Any:
        biased = builder.lshr(builder.bitcast(value, _INTS), _INTS([23] * WIDTH))
        return builder.sitofp(builder.sub(biased, _INTS([127] * WIDTH)), value.type)

    return _SINGLES, emit


@step
def exp(x: Any) -> Any:
    """Between e**-80 and e**80. LLVM's own `exp` and `log` call the C library for each lane."""
    x = min(max(x, -80), 80)
    twos = floor(x * (1 / math.log(2)) + 0.5)
    r = x - twos * math.log(2)
    series = 1 + r * (1 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * _power_of_two(twos)


@step
def log(x: Any) -> Any:
    """Of what is between 1e-30 and 1e30."""
    x = min(max(x, 1e-30), 1e30)
    twos = _exponent(x * math.sqrt(2))
    near_one = x * _power_of_two(-twos)
    r = (near_one - 1) / (near_one + 1)
    return twos * math.log(2) + r * (2 + r * r * (2 / 3 + r * r * (2 / 5 + r * r * (2 / 7))))


@_built_in
def _touch_byte(array: Any, offset: Any) -> Any:
    def emit(context: Any, builder: Any, cells: Any, count: Any) -> Any:
        data = builder.bitcast(context.make_array(array)(context, builder, cells).data, _BYTES)
        builder.load_atomic(builder.gep(data, [count]), "monotonic", 1)  # never optimised away
        return context.get_dummy_value()

    return types.none, emit


@step
def touch(array: Any) -> None:
    """Bring an array into the cache. Processors drop so many prefetch hints at once."""
    for offset in range(0, array.nbytes, CACHE_LINE):
        _touch_byte(array, offset)
