"""Lanes in memory: arrays of them, and reading and writing them in arrays of plain numbers."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from numba.np.arrayobj import populate_array

from otgm.transport.lanes import BYTES, Lanes, joined


def _lanes_of(array: types.Array) -> Lanes:
    return array.dtype if isinstance(array.dtype, Lanes) else Lanes(array.dtype)


@intrinsic
def spread(typing: Any, number: types.Number, like: types.Array) -> Any:
    """The number in every lane, in the precision of `like`."""
    return _lanes_of(like)(_lanes_of(like), like), lambda context, builder, signature, values: values[0]


@intrinsic
def empty(typing: Any, like: types.Array, shape: types.UniTuple) -> Any:
    """An array of lanes in the precision of `like`, which is an array of numbers or of lanes."""
    result = types.Array(_lanes_of(like), len(shape), "C")

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        sizes, strides = cgutils.unpack_tuple(builder, values[1]), [cgutils.intp_t(BYTES)]
        for size in reversed(sizes):
            strides.insert(0, builder.mul(strides[0], size))
        memory = context.nrt.meminfo_alloc_aligned(builder, strides[0], BYTES)
        array = context.make_array(result)(context, builder)
        data = builder.bitcast(context.nrt.meminfo_data(builder, memory), array.data.type)
        return populate_array(array, data, sizes, strides[1:], strides[-1], memory)._getvalue()

    return result(like, types.UniTuple(types.intp, len(shape))), emit


def _addresses(context: Any, builder: ir.IRBuilder, batch: types.Array, count: int, values: Any) -> list[Any]:
    """Of one entry in successive pairs. Lanes past the batch's end repeat its last pair."""
    array, first, entry = context.make_array(batch)(context, builder, values[0]), values[1], values[2]
    last = builder.sub(builder.extract_value(array.shape, 0), cgutils.intp_t(1))
    start, stride = builder.gep(array.data, [entry]), builder.extract_value(array.strides, 0)
    pairs = (builder.add(first, cgutils.intp_t(lane)) for lane in range(count))
    pairs = (builder.select(builder.icmp_signed("<", pair, last), pair, last) for pair in pairs)
    return [cgutils.pointer_add(builder, start, builder.mul(pair, stride)) for pair in pairs]


@intrinsic
def gather(typing: Any, batch: types.Array, first: Any, entry: Any, like: types.Array) -> Any:
    """batch[first + lane].flat[entry] in each lane, in the precision of `like`. The batch is contiguous."""
    lanes = _lanes_of(like)

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        numbers = map(builder.load, _addresses(context, builder, batch, lanes.count, values))
        return joined(builder, [context.cast(builder, x, batch.dtype, lanes.number) for x in numbers])

    return lanes(batch, types.intp, types.intp, like), emit


@intrinsic
def scatter(typing: Any, batch: types.Array, first: Any, entry: Any, lanes: Lanes) -> Any:
    """Write where `gather` reads."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        for lane, address in enumerate(_addresses(context, builder, batch, lanes.count, values)):
            number = builder.extract_element(values[3], cgutils.int32_t(lane))
            builder.store(context.cast(builder, number, lanes.number, batch.dtype), address)

    return (types.void(batch, types.intp, types.intp, lanes), emit) if isinstance(lanes, Lanes) else None


def _row_address(context: Any, builder: ir.IRBuilder, matrix: types.Array, values: Any) -> ir.Value:
    array = context.make_array(matrix)(context, builder, values[0])
    place = cgutils.get_item_pointer(context, builder, matrix, array, [values[1], cgutils.intp_t(0)])
    return builder.bitcast(place, context.get_value_type(_lanes_of(matrix)).as_pointer())


@intrinsic
def read_row(typing: Any, matrix: types.Array, row: Any) -> Any:
    """A row of a contiguous matrix that has a column for each lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        return builder.load(_row_address(context, builder, matrix, values), align=4)

    return _lanes_of(matrix)(matrix, types.intp), emit


@intrinsic
def write_row(typing: Any, matrix: types.Array, row: Any, lanes: Lanes) -> Any:
    """Write where `read_row` reads."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        builder.store(values[2], _row_address(context, builder, matrix, values), align=4)

    return types.void(matrix, types.intp, _lanes_of(matrix)), emit


def transposed(builder: ir.IRBuilder, vectors: list[ir.Value]) -> list[ir.Value]:
    """Of a square of numbers. Interleaving its halves log₂(side) times transposes it."""
    side, half = len(vectors), len(vectors) // 2
    order = [place for lane in range(side) for place in (lane, side + lane)]
    masks = [ir.VectorType(cgutils.int32_t, side)(part) for part in (order[:side], order[side:])]
    for _ in range(half.bit_length()):
        pairs = zip(vectors[:half], vectors[half:], strict=True)
        vectors = [builder.shuffle_vector(upper, lower, mask) for upper, lower in pairs for mask in masks]
    return vectors


def _square_mover(into_block: bool) -> Any:
    def typer(typing: Any, batch: types.Array, first: Any, entry: Any, block: types.Array) -> Any:
        lanes = block.dtype

        def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
            if batch.dtype != lanes.number:
                return cgutils.false_bit
            data = context.make_array(block)(context, builder, values[3]).data
            in_batch = _addresses(context, builder, batch, lanes.count, values)
            in_batch = [builder.bitcast(address, data.type) for address in in_batch]
            in_block = [
                builder.gep(data, [builder.add(values[2], cgutils.intp_t(k))]) for k in range(lanes.count)
            ]
            sources, targets = (in_batch, in_block) if into_block else (in_block, in_batch)
            vectors = transposed(builder, [builder.load(address, align=4) for address in sources])
            for vector, address in zip(vectors, targets, strict=True):
                builder.store(vector, address, align=4)
            return cgutils.true_bit

        return types.boolean(batch, types.intp, types.intp, block), emit

    return intrinsic(typer)


# `gather` and `scatter` for as many successive entries as there are lanes, to and from the same flat places
# of a block. They say whether they could: the batch must have the block's precision.
gather_square, scatter_square = _square_mover(True), _square_mover(False)
