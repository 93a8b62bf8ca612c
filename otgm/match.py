"""Match the keypoints of two images of one's own."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from PIL import Image
from safetensors.torch import load_file

from otgm.api import PairBatch
from otgm.config.loading import METHOD_SOURCES, known
from otgm.config.schema import BACKBONE_TITLES
from otgm.data.images import crop_to_frame, open_rgb
from otgm.errors import OtgmError
from otgm.methods.plugin import checked_prediction
from otgm.nn.backbones import load_backbone, standardise
from otgm.nn.frame import MAX_KEYPOINTS
from otgm.nn.graphs import build_graphs
from otgm.stages.models import WEIGHTS, assemble_matcher
from otgm.store.runs import RECORD, read_record

__all__ = ["find_run", "match_images"]

Picture = str | Path | Image.Image


def find_run(results: str | Path, method: str = "otgm", dataset: str | None = None) -> Path:
    """The training folder of the method's first seed on clean data, in a results folder."""
    results = Path(results)
    record = read_record(results)
    if record["stage"] == "train":
        return results
    cells = record["options"].get("cells", [])
    cells = [cell for cell in cells if cell["experiment"] == "accuracy" and not cell["problem"]]
    cells = [cell for cell in cells if "train" in cell["folders"]]
    method = known(f"trained method in {results}:", method, dict.fromkeys(cell["method"] for cell in cells))
    runs = {cell["dataset"]: cell["folders"]["train"] for cell in reversed(cells) if cell["method"] == method}
    if dataset is None and len(runs) > 1:
        raise OtgmError(f"{results} holds {method} trained on {', '.join(runs)}. Choose one with --dataset.")
    return results / runs[known("data set", dataset or next(iter(runs)), runs)]


def _settings(run: str | Path | None, backbone: str) -> tuple[dict[str, Any], dict[str, Any]]:
    if run is None:
        options = {"backbone": known("backbone", backbone, BACKBONE_TITLES), "seed": 0, "method_options": {}}
        options["training"] = {"width": 1, "dropout": 0.0}
        return options, {"source": METHOD_SOURCES["hungarian"], "weights": None}
    record = read_record(Path(run))
    if record["stage"] != "train":
        raise OtgmError(f"{Path(run, RECORD)} is no training run. Use otgm.match.find_run to pick one.")
    options, context = record["options"], record["context"]
    source = Path(METHOD_SOURCES.get(options["method"], context["source"]))
    if not source.is_file():
        raise OtgmError(f"The method file {source}, which {run} was trained with, does not exist.")
    return options, context | {"source": source}


def _framed(picture: Picture, points: ArrayLike, side: str) -> tuple[np.ndarray, np.ndarray]:
    image = picture.convert("RGB") if isinstance(picture, Image.Image) else open_rgb(Path(picture))
    points = np.asarray(points, float)
    if points.ndim != 2 or points.shape[1] != 2 or not np.isfinite(points).all():
        raise OtgmError(f"The {side} keypoints must be finite numbers, in an array of shape (n, 2).")
    if not 1 <= len(points) <= MAX_KEYPOINTS:
        raise OtgmError(f"The {side} image has {len(points)} keypoints, and may have 1 to {MAX_KEYPOINTS}.")
    if (outside := ((points < -1) | (points > np.add(image.size, 1))).any(1)).any():
        x, y = points[outside][0]
        raise OtgmError(
            f"The {side} keypoint ({x:g}, {y:g}) lies outside its {image.width}×{image.height} image."
        )
    return crop_to_frame(image, None, points)


@torch.no_grad()
def match_images(
    source: Picture,
    source_points: ArrayLike,
    target: Picture,
    target_points: ArrayLike,
    *,
    run: str | Path | None = None,
    backbone: str = "dinov2-small",
    weights: str | Path | None = None,
) -> np.ndarray:
    """For each source keypoint, the row of its partner in `target_points`, or -1. Points are (x, y) pixels.

    `run` is a training folder (see `find_run`). Without one, untrained features of `backbone` are matched.
    `weights` names the backbone's weights in place of the model hub.
    """
    sides = [_framed(source, source_points, "source"), _framed(target, target_points, "target")]
    options, context = _settings(run, backbone)
    network = load_backbone(options["backbone"], str(weights) if weights else context["weights"]).eval()
    finetuned = options.get("finetune", False)
    channels = network.channels, network.pooled_channels
    matcher = assemble_matcher(options, context["source"], channels, network if finetuned else None)
    if run is not None:
        try:
            matcher.load_state_dict(load_file(Path(run, WEIGHTS)))
        except RuntimeError:
            raise OtgmError(f"The weights in {run} do not fit today's {context['source']}.") from None
    pixels = [standardise(crop[None]) for crop, _ in sides]
    images = pixels if finetuned else map(network, pixels)
    graphs = [build_graphs([points], image) for (_, points), image in zip(sides, images, strict=True)]
    return checked_prediction(matcher, PairBatch(*graphs)).numpy()
