"""DINOv2-small's maps of one image in bfloat16, against the first release, which has only float32."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from skimage.data import astronaut

from benchmarks.released import compare_with_release
from otgm.nn.backbones import load_backbone, standardise

CORNERS = [(0, 0), (0, 256), (256, 0), (256, 256)]  # of a batch's crops, in a photograph of 512 pixels
LEAST_COSINE = 0.999


def extraction(**options: Any) -> Callable[[], np.ndarray]:
    """What the features stage does with one batch, in either version."""
    backbone, photograph = load_backbone("dinov2-small", **options).eval(), astronaut()
    crops = np.stack([photograph[top : top + 256, left : left + 256] for top, left in CORNERS])

    @torch.inference_mode()
    def maps() -> np.ndarray:
        return backbone(standardise(crops)).levels[0].half().numpy()

    return maps


def mean_cosine(ours: np.ndarray, theirs: np.ndarray) -> float:
    return float((ours.astype(float) * theirs).sum(-1).mean())  # cells have unit length


def case() -> dict:
    from otgm.nn.device import cpu_has_bfloat16  # the release imports this file too, and lacks it

    ours = partial(extraction, precision="bfloat16")
    row = compare_with_release(ours, extraction, mean_cosine, LEAST_COSINE, rounds=2)
    row |= {column: row[column] / len(CORNERS) for column in ("ours_s", "peer_s") if column in row}
    native = cpu_has_bfloat16()
    return {"note": f"this CPU {'has' if native else 'lacks'} AVX512-BF16"} | row


def cases() -> dict[str, Callable[[], dict]]:
    return {"features-bfloat16": case}
