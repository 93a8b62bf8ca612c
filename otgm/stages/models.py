"""From a training step's options to its matcher, untrained or with the stored weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from otgm.api import Matcher
from otgm.data.batches import ImageStore
from otgm.data.prepared import TrainingSet
from otgm.methods.loading import build_matcher
from otgm.nn.backbones import load_backbone
from otgm.nn.device import choose_device
from otgm.nn.encoder import Encoder
from otgm.step import Step

WEIGHTS = "weights.safetensors"


def image_store(step: Step) -> ImageStore:
    return ImageStore(
        step.inputs["prepare"], step.inputs.get("features"), choose_device(step.context["device"])
    )


def noisy_training_set(step: Step) -> TrainingSet:
    clean = TrainingSet.load(step.inputs["prepare"] / "train.npz")
    return replace(clean, points=np.load(step.inputs["noise"] / "points.npy"))


def new_matcher(options: dict[str, Any], context: dict[str, Any], store: ImageStore) -> Matcher:
    """The matcher as the seed initialises it, in evaluation mode."""
    training, backbone = options["training"], None
    if store.cached is None:
        backbone = load_backbone(options["backbone"], context["weights"])
        channels = backbone.channels, backbone.pooled_channels
    else:
        channels = sum(level.shape[-1] for level in store.cached.levels), store.cached.pooled.shape[-1]
    torch.manual_seed(options["seed"])
    encoder = Encoder(*channels, training["width"], training["dropout"], backbone)
    return build_matcher(Path(context["source"]), options["method_options"], encoder).to(store.device).eval()


def trained_matcher(step: Step, store: ImageStore) -> Matcher:
    matcher = new_matcher(step.options, step.context, store)
    matcher.load_state_dict(load_file(step.inputs["train"] / WEIGHTS))
    return matcher
