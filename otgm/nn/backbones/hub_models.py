"""Any vision model of transformers or timm as a backbone."""

from dataclasses import dataclass
from inspect import signature
from typing import Any

import torch
from torch import Tensor, nn

from otgm.errors import OtgmError
from otgm.nn.backbones.checkpoint import Checkpoint, first_words
from otgm.nn.backbones.extractor import IMAGENET_DEVIATION, IMAGENET_MEAN, Backbone, whole_cells
from otgm.nn.frame import FRAME

SAMPLED_STRIDES = (8, 16)
COARSEST_STRIDE = 32
MAX_EXTRA_TOKENS = 32  # more than this means that the patches are not the grid that we take them for


@dataclass(frozen=True)
class Colours:
    """How a model's training images were standardised."""

    mean: float | list[float] = 0.0
    deviation: float | list[float] = 1.0
    blue_first: bool = False

    def restandardise(self, pixels: Tensor) -> Tensor:
        imagenet_mean, imagenet_deviation, mean, deviation = (
            pixels.new_tensor(values).reshape(-1, 1, 1)
            for values in (IMAGENET_MEAN, IMAGENET_DEVIATION, self.mean, self.deviation)
        )
        pixels = (pixels * imagenet_deviation + imagenet_mean - mean) / deviation
        return pixels.flip(1) if self.blue_first else pixels


class HubModel(Backbone):
    """Without `colours`, the model gets the pixels as `standardise` gives them."""

    def __init__(self, model: Any, resolution: int, colours: Colours | None) -> None:
        super().__init__()
        self.model = model
        self.resolution = resolution
        self.colours = colours
        self.arguments = _accepted(model, interpolate_pos_encoding=True)

    def outputs(self, pixels: Tensor, **arguments: Any) -> Any:
        if self.colours is not None:
            pixels = self.colours.restandardise(pixels)
        return self.model(pixels, return_dict=True, **self.arguments, **arguments)


class PatchTokens(HubModel):
    """The last layer's patch tokens, and the class token or, without one, their mean."""

    def __init__(self, model: Any, patch: int, resolution: int, colours: Colours | None) -> None:
        super().__init__(model, whole_cells(resolution, patch), colours)
        self.side = self.resolution // patch
        self.masks = model.config.model_type == "vit_mae"
        if self.masks:
            model.config.mask_ratio = 0.0

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        patches, arguments = self.side**2, {}
        if self.masks:  # it sorts the patches by this noise, even when it hides none
            arguments["noise"] = torch.arange(patches).to(pixels).expand(len(pixels), -1)
        tokens = self.outputs(pixels, **arguments).last_hidden_state
        if (level := _as_map(tokens, self.side)) is not None:
            return [level], level.mean((2, 3))
        # Class, distillation and register tokens come before the patches, and detection tokens after them.
        end = tokens.shape[1] - getattr(self.model.config, "num_detection_tokens", 0)
        if tokens.ndim != 3 or not 0 < end - patches <= MAX_EXTRA_TOKENS:
            raise OtgmError(f"its output of shape {tuple(tokens.shape[1:])} is no feature map.")
        return [tokens[:, end - patches : end].mT.unflatten(2, (self.side, self.side))], tokens[:, 0]


class Stages(HubModel):
    """The last maps of stride 8 and 16, and the spatial maximum of the latter."""

    def __init__(self, model: Any, resolution: int, colours: Colours | None) -> None:
        super().__init__(model, whole_cells(resolution, COARSEST_STRIDE), colours)
        if "swin" in model.config.model_type:
            model.encoder.register_forward_pre_hook(_report_whole_stages, with_kwargs=True)

    def extract(self, pixels: Tensor) -> tuple[list[Tensor], Tensor]:
        outputs = self.outputs(pixels, output_hidden_states=True)
        states = outputs.get("reshaped_hidden_states") or outputs.get("hidden_states") or ()
        levels = []
        for stride in SAMPLED_STRIDES:
            maps = [_as_map(state, self.resolution // stride) for state in states]
            levels += [level for level in maps if level is not None][-1:]
        if not levels:
            raise OtgmError("it gives no feature map of stride 8 or 16.")
        return levels, levels[-1].amax((2, 3))


def _accepted(module: nn.Module, **arguments: Any) -> dict[str, Any]:
    names = signature(module.forward).parameters
    return {name: value for name, value in arguments.items() if name in names}


def _report_whole_stages(encoder: nn.Module, args: Any, kwargs: Any) -> tuple[Any, Any]:
    """Swin would report a stride's map before that stage has worked on it, and would fail on
    a map smaller than their window."""
    wanted = _accepted(encoder, output_hidden_states_before_downsampling=True, always_partition=True)
    return args, kwargs | wanted


def _as_map(state: Tensor, side: int) -> Tensor | None:
    """`state` as (B, channels, side, side), if it is a grid of that side in one of the usual layouts."""
    if state.shape[2:] == (side, side):
        return state
    if state.shape[1:-1] in ((side, side), (side * side,)):
        return state.reshape(len(state), side, side, -1).permute(0, 3, 1, 2)
    return None


def _side(size: Any) -> int | None:
    """One number for a size that a config gives as a number, a list or a dictionary."""
    if isinstance(size, dict):
        return size.get("height") or size.get("shortest_edge")
    return size[-1] if isinstance(size, list | tuple) else size


def _colours(processing: dict[str, Any]) -> Colours:
    blue_first = bool(processing.get("do_flip_channel_order") or processing.get("do_flip_channels"))
    if processing.get("do_normalize", True) and processing.get("image_mean") is not None:
        return Colours(processing["image_mean"], processing["image_std"], blue_first)
    return Colours(blue_first=blue_first)


def _from_transformers(model: Any, processing: dict[str, Any], resolution: int | None) -> HubModel:
    config = model.config
    if not resolution and (size := _side(getattr(config, "image_size", None))):
        # The processor knows better: DINOv2's config has 518, where its users give it 224.
        cropped = processing.get("do_center_crop") and _side(processing.get("crop_size"))
        resolution = cropped or _side(processing.get("size")) or size
    colours = _colours(processing) if processing else None
    patch = _side(getattr(config, "patch_size", None))
    if patch and not hasattr(config, "depths") and not hasattr(config, "hidden_sizes"):
        return PatchTokens(model, patch, resolution or FRAME, colours)
    return Stages(model, resolution or FRAME, colours)


def _from_timm(model: Any, resolution: int | None) -> HubModel:
    settings, network = model.config.pretrained_cfg, model.timm_model
    own_size = settings["input_size"][-1] if settings.get("fixed_input_size") else FRAME
    colours = Colours(settings["mean"], settings["std"])
    backbone: HubModel
    if hasattr(network, "num_prefix_tokens") and hasattr(network, "patch_embed"):
        backbone = PatchTokens(model, network.patch_embed.patch_size[0], resolution or own_size, colours)
    else:
        backbone = Stages(model, resolution or own_size, colours)
    if backbone.resolution != own_size and hasattr(network, "set_input_size"):
        network.set_input_size(img_size=(backbone.resolution, backbone.resolution))
    return backbone


def hub_backbone(checkpoint: Checkpoint, resolution: int | None) -> Backbone:
    """The checkpoint's model. It runs once here, so that one that gives no map fails before any training."""
    model = checkpoint.vision_model(checkpoint.config())
    if model.config.model_type == "timm_wrapper":
        backbone = _from_timm(model, resolution)
    else:
        backbone = _from_transformers(model, checkpoint.preprocessing(), resolution)
    try:
        with torch.no_grad():
            maps = backbone.eval()(torch.zeros(1, 3, FRAME, FRAME))
    except OtgmError:
        raise
    except Exception as error:  # each model has its own way to refuse an input
        hint = " Some models run at their own resolution only." if resolution else ""
        raise OtgmError(
            f"it gives no feature map for an RGB image of {backbone.resolution} pixels "
            f"({first_words(error)}).{hint}"
        ) from error
    backbone.channels = sum(level.shape[-1] for level in maps.levels)
    backbone.pooled_channels = maps.pooled.shape[-1]
    return backbone
