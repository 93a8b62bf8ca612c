"""Building a matcher from its file, and checking its answers."""

from pathlib import Path
from typing import Any

from torch import Tensor

from otgm.api import Matcher, PairBatch
from otgm.errors import OtgmError
from otgm.methods.method_file import class_and_options
from otgm.nn.encoder import Encoder


def build_matcher(source: Path, options: dict[str, Any], encoder: Encoder) -> Matcher:
    kind, checked = class_and_options(source, Matcher, options)
    return kind(encoder, checked)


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
