"""A method's file, loaded by path. The baselines and users' methods come in the same way."""

import importlib.util
import sys
from dataclasses import dataclass, fields
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from pydantic import TypeAdapter, ValidationError
from torch import Tensor

from otgm.api import Matcher, PairBatch
from otgm.errors import OtgmError
from otgm.nn.encoder import Encoder
from otgm.store.files import file_hash


@dataclass(frozen=True)
class _NoOptions:
    pass


@cache
def _module(source: Path, content_hash: str) -> ModuleType:
    spec = importlib.util.spec_from_file_location(f"otgm_method_{content_hash}", source)
    assert spec is not None
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    if not (source.parent / "__init__.py").exists():
        sys.path.append(str(source.parent))  # for the modules that lie beside it
    # Compiled afresh: Python's bytecode cache misses an edit of equal length within one second.
    exec(compile(source.read_bytes(), source, "exec", dont_inherit=True), vars(module))
    return module


def build_matcher(source: Path, options: dict[str, Any], encoder: Encoder) -> Matcher:
    """The one `Matcher` that the file defines, with its `Options` checked."""
    module = _module(source, file_hash(source))
    defined = [
        value
        for value in vars(module).values()
        if isinstance(value, type) and issubclass(value, Matcher) and value.__module__ == module.__name__
    ]
    final = [matcher for matcher in defined if not any(matcher in other.__mro__[1:] for other in defined)]
    if len(final) != 1:
        raise OtgmError(f"{source} must define one subclass of otgm.api.Matcher, and defines {len(final)}.")
    declared = getattr(module, "Options", _NoOptions)
    if unknown := set(options) - {field.name for field in fields(declared)}:
        raise OtgmError(f"{source} has no option {min(unknown)!r}.")
    try:
        checked = TypeAdapter(declared).validate_python(options)
    except ValidationError as error:
        first = error.errors()[0]
        raise OtgmError(
            f"Bad option for {source}: {' '.join([*map(str, first['loc']), first['msg']])}."
        ) from None
    return final[0](encoder, checked)


def checked_prediction(matcher: Matcher, batch: PairBatch) -> Tensor:
    """(N,): `matcher.predict` for each source node, refused unless it is a matching."""
    answer = matcher.predict(batch)
    shape = batch.source.mask.shape
    if not isinstance(answer, Tensor) or answer.shape != shape or answer.is_floating_point():
        raise OtgmError(
            f"predict must return an integer tensor of shape (pairs, source nodes) = {tuple(shape)}."
        )
    partner, owner = answer.to(batch.source.mask.device)[batch.source.mask].long(), batch.source.owner
    if ((partner < -1) | (partner >= batch.target.sizes[owner])).any():
        raise OtgmError("predict returned a non-matching: a partner lies outside its target graph.")
    used = (owner * batch.target.mask.shape[1] + partner)[partner >= 0]
    if len(used.unique()) < len(used):
        raise OtgmError("predict returned a non-matching: two source keypoints share one target keypoint.")
    return partner
