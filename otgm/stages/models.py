"""From a training step's options to its matcher, untrained or with the stored weights."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from otgm.api import FeatureMaps, Matcher
from otgm.data.batches import ImageStore, cached_maps
from otgm.data.prepared import TrainingSet
from otgm.methods.plugin import build_matcher
from otgm.nn.backbones import Backbone, load_backbone
from otgm.nn.device import choose_device
from otgm.nn.encoder import Encoder
from otgm.store.steps import Step

WEIGHTS = "weights.safetensors"


def image_store(step: Step) -> ImageStore:
    device = choose_device(step.context["device"])
    if step.options["finetune"]:
        return ImageStore(np.load(step.inputs["prepare"] / "crops.npy", mmap_mode="r"), device)
    return ImageStore(cached_maps(step.inputs["features"]), device)


def noisy_training_set(step: Step) -> TrainingSet:
    clean = TrainingSet.load(step.inputs["prepare"] / "train.npz")
    return replace(clean, points=np.load(step.inputs["noise"] / "points.npy"))


def assemble_matcher(
    options: dict[str, Any], source: Path, channels: tuple[int, int], backbone: Backbone | None
) -> Matcher:
    """The matcher as the seed initialises it, in evaluation mode. `backbone` is given if it is fine-tuned."""
    torch.manual_seed(options["seed"])
    encoder = Encoder(*channels, options["training"]["width"], options["training"]["dropout"], backbone)
    return build_matcher(source, options["method_options"], encoder).eval()


def new_matcher(options: dict[str, Any], context: dict[str, Any], store: ImageStore) -> Matcher:
    if isinstance(maps := store.content, FeatureMaps):
        backbone, channels = None, (sum(level.shape[-1] for level in maps.levels), maps.pooled.shape[-1])
    else:
        backbone = load_backbone(options["backbone"], context["weights"])
        channels = backbone.channels, backbone.pooled_channels
    return assemble_matcher(options, Path(context["source"]), channels, backbone).to(store.device)


def trained_matcher(step: Step, store: ImageStore) -> Matcher:
    matcher = new_matcher(step.options, step.context, store)
    matcher.load_state_dict(load_file(step.inputs["train"] / WEIGHTS))
    return matcher
