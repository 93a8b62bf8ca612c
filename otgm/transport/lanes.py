"""A Numba type that holds one number for each of several pairs: 16 in single precision, 8 in double.

Compiled code treats such *lanes* as one number, and so solves all these pairs at once. LLVM maps them onto
the CPU's vector registers, whatever their width. A plain number stands for itself in every lane, and a
comparison gives 1 or 0 in each. `min` and `max` return their second argument where either is NaN.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typeconv import Conversion
from numba.extending import intrinsic, lower_builtin, lower_cast, models, register_model, type_callable

BYTES = 64
# By the bits of a number. Below these `exp` gives 0, which keeps products clear of the slow subnormal range.
LOWEST_EXPONENT = {32: -69.0, 64: -600.0}


class Lanes(types.Type):
    def __init__(self, number: types.Float) -> None:
        self.number, self.count = number, 8 * BYTES // number.bitwidth
        super().__init__(f"Lanes({number})")

    def can_convert_from(self, context: Any, other: types.Type) -> Conversion | None:
        return Conversion.safe if isinstance(other, types.Number | types.Boolean) else None

    def unify(self, context: Any, other: types.Type) -> "Lanes | None":
        return self if isinstance(other, types.Number | types.Boolean) else None


@register_model(Lanes)
class _Vector(models.PrimitiveModel):
    def __init__(self, manager: Any, lanes: Lanes) -> None:
        number = manager.lookup(lanes.number).get_value_type()
        super().__init__(manager, lanes, ir.VectorType(number, lanes.count))


def _all(vector: ir.VectorType, number: float) -> ir.Constant:
    return ir.Constant(vector, [number] * vector.count)


def joined(builder: ir.IRBuilder, numbers: list[ir.Value]) -> ir.Value:
    vector = ir.Constant(ir.VectorType(numbers[0].type, len(numbers)), ir.Undefined)
    for lane, number in enumerate(numbers):
        vector = builder.insert_element(vector, number, cgutils.int32_t(lane))
    return vector


@lower_cast(types.Boolean, Lanes)
@lower_cast(types.Number, Lanes)
def _broadcast(context: Any, builder: ir.IRBuilder, given: types.Type, lanes: Lanes, value: Any) -> Any:
    return joined(builder, [context.cast(builder, value, given, lanes.number)] * lanes.count)


def _define(function: Callable[..., Any], arity: int, emit: Callable[..., ir.Value]) -> None:
    """Make `function` work lane by lane. `emit` takes a builder and the arguments, and writes the code."""

    def signature(*given: types.Type) -> Any:
        lanes = next((argument for argument in given if isinstance(argument, Lanes)), None)
        return None if lanes is None else lanes(*[lanes] * arity)

    typers = (lambda a: signature(a), lambda a, b: signature(a, b), lambda a, b, c: signature(a, b, c))
    type_callable(function)(lambda context: typers[arity - 1])
    lower_builtin(function, *[Lanes] * arity)(lambda context, builder, _, values: emit(builder, *values))


def _call(builder: ir.IRBuilder, name: str, *vectors: ir.Value) -> ir.Value:
    vector = vectors[0].type
    name = f"llvm.{name}.v{vector.count}{vector.element.intrinsic_name}"
    declared = ir.FunctionType(vector, [vector] * len(vectors))
    return builder.call(cgutils.get_or_insert_function(builder.module, declared, name), vectors)


def _choose(builder: ir.IRBuilder, a: ir.Value, relation: str, b: ir.Value, yes: Any, no: Any) -> ir.Value:
    return builder.select(builder.fcmp_ordered(relation, a, b), yes, no)


def _exp(builder: ir.IRBuilder, given: ir.Value) -> ir.Value:
    """2ⁿ exp(r) for the whole n nearest to x/log 2, with exp(r) as a series. The result must not overflow."""
    vector = given.type
    bits = 8 * BYTES // vector.count
    limits, lowest = np.finfo(f"float{bits}"), _all(vector, LOWEST_EXPONENT[bits])
    x = _choose(builder, given, "<", lowest, lowest, given)
    # Adding this rounds to a whole number, and leaves the exponent field of 2ⁿ in the lowest bits.
    rounder = _all(vector, 1.5 * 2**limits.nmant + limits.maxexp - 1)
    rounded = builder.fadd(builder.fmul(x, _all(vector, 1 / math.log(2))), rounder)
    rest = builder.fsub(x, builder.fmul(builder.fsub(rounded, rounder), _all(vector, math.log(2))))
    degree = {32: 7, 64: 13}[bits]
    series = _all(vector, 1 / math.factorial(degree))
    for order in reversed(range(degree)):
        series = builder.fadd(builder.fmul(series, rest), _all(vector, 1 / math.factorial(order)))
    whole = ir.VectorType(ir.IntType(bits), vector.count)
    power = builder.bitcast(builder.shl(builder.bitcast(rounded, whole), _all(whole, limits.nmant)), vector)
    return _choose(builder, given, "<", lowest, _all(vector, 0), builder.fmul(series, power))


for _name in "add", "sub", "mul", "truediv":
    for _form in _name, f"i{_name}":
        _define(getattr(operator, _form), 2, getattr(ir.IRBuilder, f"f{_name.removeprefix('true')}"))
_define(operator.lt, 2, lambda code, a, b: _choose(code, a, "<", b, _all(a.type, 1), _all(a.type, 0)))
_define(operator.gt, 2, lambda code, a, b: _choose(code, a, ">", b, _all(a.type, 1), _all(a.type, 0)))
_define(operator.pow, 2, lambda code, a, b: _call(code, "pow", a, b))
_define(min, 2, lambda code, a, b: _choose(code, a, "<", b, a, b))
_define(max, 2, lambda code, a, b: _choose(code, a, ">", b, a, b))
_define(abs, 1, lambda code, a: _call(code, "fabs", a))
_define(math.exp, 1, _exp)


def where(condition: Any, yes: Any, no: Any) -> Any:
    """`yes` in the lanes where the condition is positive, and `no` in the others."""
    raise NotImplementedError("only compiled code has lanes")


_define(where, 3, lambda code, a, yes, no: _choose(code, a, ">", _all(a.type, 0), yes, no))


@intrinsic
def anywhere(typing: Any, condition: Lanes) -> Any:
    """Whether the condition is positive in any lane."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, values: Any) -> ir.Value:
        whole = ir.IntType(condition.count)
        flags = builder.fcmp_ordered(">", values[0], _all(values[0].type, 0))
        return builder.icmp_unsigned("!=", builder.bitcast(flags, whole), whole(0))

    return (types.boolean(condition), emit) if isinstance(condition, Lanes) else None
