"""The encoder's matrix products on a CPU: many, and each of only a few dozen rows.

A BLAS library copies both factors into its own layout first, which at this size costs about as much as the
product. With AVX-512, a tile of the result fits in the registers, and the factors can be read where they lie.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic
from torch import Tensor, nn
from torch.autograd.function import once_differentiable

from otgm.nn.processor import HAS_AVX512, ON_AMD
from otgm.transport.compilation import cached_njit
from otgm.transport.lane_arrays import transposed

TILE_ROWS, TILE_COLUMNS = 6, 64  # 24 of the 32 registers
SQUARE = 16  # the numbers in a register
FEW = 1_000_000  # below so many multiplications, calling torch costs more than MKL saves
WIDE = 512  # from here on the factors outgrow the cache, and OpenBLAS prefers transposed weights on the left


@intrinsic
def _tile(typing: Any, left: types.Array, right: types.Array, out: types.Array, row: Any, column: Any) -> Any:
    """Write the tile of left · right that starts at (row, column). Past the last row, it repeats that one."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        kinds, vector = signature.args[:3], ir.VectorType(ir.FloatType(), TILE_COLUMNS)
        arrays = [context.make_array(kinds[n])(context, builder, values[n]) for n in range(3)]

        def at(number: int, i: ir.Value, j: ir.Value, pointee: ir.Type) -> ir.Value:
            place = cgutils.get_item_pointer(context, builder, kinds[number], arrays[number], [i, j])
            return builder.bitcast(place, pointee.as_pointer())

        height, depth = cgutils.unpack_tuple(builder, arrays[0].shape)
        rows = [values[3]]
        while len(rows) < TILE_ROWS:
            following = builder.add(rows[-1], cgutils.intp_t(1))
            rows.append(builder.select(builder.icmp_signed("<", following, height), following, rows[-1]))
        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        first_lane = ir.VectorType(cgutils.int32_t, TILE_COLUMNS)(None)
        with cgutils.for_range(builder, depth) as loop:
            line = builder.load(at(1, loop.index, values[4], vector), align=4)
            for i, total in zip(rows, sums, strict=True):
                number = builder.load(at(0, i, loop.index, vector.element))
                factor = builder.insert_element(vector(None), number, cgutils.int32_t(0))
                term = builder.fmul(
                    builder.shuffle_vector(factor, factor, first_lane), line, flags=["contract"]
                )
                builder.store(builder.fadd(builder.load(total), term, flags=["contract"]), total)
        for i, total in zip(rows, sums, strict=True):
            builder.store(builder.load(total), at(2, i, values[4], vector), align=4)

    return types.void(left, right, out, types.intp, types.intp), emit


@cached_njit()
def _in_tiles(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    for column in range(0, out.shape[1], TILE_COLUMNS):
        for row in range(0, out.shape[0], TILE_ROWS):
            _tile(left, right, out, row, column)


@intrinsic
def _turn_square(typing: Any, matrix: types.Array, out: types.Array, row: Any, column: Any) -> Any:
    """Write the transpose of the square that starts at (row, column) to (column, row) of `out`."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> None:
        def lines(number: int, i: ir.Value, j: ir.Value) -> Iterator[ir.Value]:
            kind = signature.args[number]
            array = context.make_array(kind)(context, builder, values[number])
            for line in range(SQUARE):
                indices = [builder.add(i, cgutils.intp_t(line)), j]
                place = cgutils.get_item_pointer(context, builder, kind, array, indices)
                yield builder.bitcast(place, ir.VectorType(ir.FloatType(), SQUARE).as_pointer())

        square = transposed(builder, [builder.load(at, align=4) for at in lines(0, values[2], values[3])])
        for vector, at in zip(square, lines(1, values[3], values[2]), strict=True):
            builder.store(vector, at, align=4)

    return types.void(matrix, out, types.intp, types.intp), emit


@cached_njit()
def _turn(matrix: np.ndarray, out: np.ndarray) -> None:
    """out = matrixᵀ, for sides that are whole numbers of squares. NumPy takes longer than the product."""
    for row in range(0, matrix.shape[0], SQUARE):
        for column in range(0, matrix.shape[1], SQUARE):
            _turn_square(matrix, out, row, column)


def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left · right, all of one type. `out` is contiguous."""
    depth, width = right.shape
    in_tiles = HAS_AVX512 and out.dtype == np.float32 and width % TILE_COLUMNS == 0 and width < WIDE
    if in_tiles and right.flags.c_contiguous:
        _in_tiles(left, right, out)
    elif in_tiles and right.flags.f_contiguous and depth % SQUARE == 0:
        turned = np.empty(right.shape, right.dtype)
        _turn(right.T, turned)
        _in_tiles(left, turned, out)
    elif not ON_AMD and left.size * right.shape[1] >= FEW:
        torch.mm(torch.from_numpy(left), torch.from_numpy(right), out=torch.from_numpy(out))
    elif right.flags.f_contiguous and len(right) >= WIDE:
        out[:] = (right.T @ left.T).T
    else:
        np.matmul(left, right, out=out)


def product(left: Tensor, right: Tensor) -> Tensor:
    """`multiply` for tensors, without a gradient."""
    out = left.new_empty(len(left), right.shape[1])
    multiply(left.detach().numpy(), right.detach().numpy(), out.numpy())
    return out


class _Affine(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return product(x, weight.T).add_(bias)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (x, weight), grad = ctx.saved_tensors, grad.contiguous()
        wants_x, wants_weight, _ = ctx.needs_input_grad
        return (
            product(grad, weight) if wants_x else None,
            product(grad.T, x) if wants_weight else None,
            grad.sum(0),
        )


class Linear(nn.Linear):
    """Torch's layer, with a bias. On a CPU it takes rows of nodes through `multiply`."""

    def forward(self, x: Tensor) -> Tensor:
        fits = (
            x.is_cpu and x.shape[1:] == (self.in_features,) and x.dtype == self.weight.dtype == torch.float32
        )
        return _Affine.apply(x, self.weight, self.bias) if HAS_AVX512 and fits else super().forward(x)
