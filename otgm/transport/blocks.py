"""Compiled linear algebra on blocks: vectors and matrices whose entries are lanes, one for each pair."""

from typing import Any

import numpy as np
from numba import njit
from torch import Tensor

from otgm.transport.compilation import cached_njit
from otgm.transport.lane_arrays import empty, gather, gather_square, scatter, scatter_square
from otgm.transport.lanes import BYTES

Block = Any  # an array of lanes, which exists only inside compiled code

# Beyond this a block outgrows the CPU's cache, and torch's matrix products are faster.
MOST_NODES = 128

# Fused multiply-adds and nothing more: NaN, infinity and the order of sums keep their meaning.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "no_cfunc_wrapper": True}
compiled = cached_njit(**_OPTIONS)
# For what only compiled code calls. It is cached as a part of its caller.
subroutine = njit(no_cpython_wrapper=True, **_OPTIONS)


def suits_blocks(costs: Tensor) -> bool:
    return costs.is_cpu and max(costs.shape[1:]) <= MOST_NODES


@subroutine
def load(batch: np.ndarray, first: int, like: np.ndarray) -> Block:
    """The block of the matrices (B,n,m) that starts at pair `first`, in the precision of `like`."""
    _, n, m = batch.shape
    block, side = empty(like, (n, m)), BYTES // batch.itemsize
    if n * m >= side and gather_square(batch, first, n * m - side, block):
        for entry in range(0, n * m - side, side):
            gather_square(batch, first, entry, block)
        return block
    for i in range(n):
        for k in range(m):
            block[i, k] = gather(batch, first, i * m + k, like)
    return block


@subroutine
def store(batch: np.ndarray, first: int, block: Block) -> None:
    (n, m), side = block.shape, BYTES // batch.itemsize
    if n * m >= side and scatter_square(batch, first, n * m - side, block):
        for entry in range(0, n * m - side, side):
            scatter_square(batch, first, entry, block)
        return
    for i in range(n):
        for k in range(m):
            scatter(batch, first, i * m + k, block[i, k])


@subroutine
def filled(like: Block, size: int, value: float) -> Block:
    vector = empty(like, (size,))
    for i in range(size):
        vector[i] = value
    return vector


@subroutine
def total(vector: Block) -> Any:
    result = vector[0]
    for i in range(1, len(vector)):
        result += vector[i]
    return result


@subroutine
def row_sums(matrix: Block, weights: Block) -> Block:
    """matrix · weights."""
    n, m = matrix.shape
    sums = empty(matrix, (n,))
    for i in range(n):
        result = 0.0
        for k in range(m):
            result += matrix[i, k] * weights[k]
        sums[i] = result
    return sums


@subroutine
def column_sums(matrix: Block, weights: Block) -> Block:
    """matrixᵀ · weights."""
    n, m = matrix.shape
    sums = empty(matrix, (m,))
    for k in range(m):
        result = 0.0
        for i in range(n):
            result += matrix[i, k] * weights[i]
        sums[k] = result
    return sums


@subroutine
def squared_row_sums(matrix: Block, weights: Block) -> Block:
    """matrix² · weights, with elementwise squares."""
    n, m = matrix.shape
    sums = empty(matrix, (n,))
    for i in range(n):
        result = 0.0
        for k in range(m):
            result += matrix[i, k] * matrix[i, k] * weights[k]
        sums[i] = result
    return sums


@subroutine
def inner_product(left: Block, right: Block) -> Any:
    result = 0.0
    for i in range(left.shape[0]):
        row = 0.0
        for k in range(left.shape[1]):
            row += left[i, k] * right[i, k]
        result += row
    return result


@subroutine
def outer_product(left: Block, right: Block) -> Block:
    matrix = empty(left, (len(left), len(right)))
    for i in range(len(left)):
        for k in range(len(right)):
            matrix[i, k] = left[i] * right[k]
    return matrix


@subroutine
def product(left: Block, right: Block) -> Block:
    """left · rightᵀ, in tiles of 2×4 that stay in registers. A tile at the edge repeats the last line."""
    n, m = len(left), len(right)
    result = empty(left, (n, m))
    for i in range(0, n, 2):
        j = min(i + 1, n - 1)
        for a in range(0, m, 4):
            b, c, d = min(a + 1, m - 1), min(a + 2, m - 1), min(a + 3, m - 1)
            ia = ib = ic = id_ = ja = jb = jc = jd = 0.0
            for k in range(left.shape[1]):
                x, y = left[i, k], left[j, k]
                ia, ja = ia + x * right[a, k], ja + y * right[a, k]
                ib, jb = ib + x * right[b, k], jb + y * right[b, k]
                ic, jc = ic + x * right[c, k], jc + y * right[c, k]
                id_, jd = id_ + x * right[d, k], jd + y * right[d, k]
            result[i, a], result[i, b], result[i, c], result[i, d] = ia, ib, ic, id_
            result[j, a], result[j, b], result[j, c], result[j, d] = ja, jb, jc, jd
    return result
