"""A trained run, or an untrained backbone, applied to a user's own images."""

import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from safetensors.torch import load_file
from torch.nn import functional

from otgm.api import Graphs, Matcher, PairBatch
from otgm.config.names import BACKBONE_TITLES, METHOD_SOURCES, known
from otgm.data.cropping import crop_to_frame
from otgm.data.images import Picture, open_rgb
from otgm.datasets.plausibility import convention
from otgm.errors import OtgmError
from otgm.methods.rejection import Rejection, checked_scores, gives_scores
from otgm.nn.backbones import Backbone, load_backbone, standardise
from otgm.nn.encoder import Encoder
from otgm.nn.frame import MAX_KEYPOINTS
from otgm.nn.graphs import build_graphs
from otgm.stages.map_cache import encoding_once
from otgm.stages.models import WEIGHTS, assemble_matcher
from otgm.stages.predict import partners
from otgm.stages.reject import stored_rejection
from otgm.stored_runs import migrate
from otgm.stored_runs.specs import ModelSpec, Training
from otgm.tools.match.framing import Framing
from otgm.tools.match.trained_runs import TrainedRun

_SHARPNESS = 4.0  # of the softmax over a pair's standardised scores


def _framed(
    picture: Picture, points: ArrayLike, side: str, framing: Framing | None
) -> tuple[np.ndarray, np.ndarray]:
    image = open_rgb(picture)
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
    # A few points may well lie in one corner, so this is no reason to refuse.
    if (doubt := convention(points, np.array([image.size]))) and doubt[0]:
        warnings.warn(f"Among the {side} keypoints, {doubt[1]}", stacklevel=2)
    return crop_to_frame(image, framing.box(points, image.size) if framing else None, points)


def assembled(
    spec: ModelSpec,
    source: Path,
    weights: str | Path | None,
    encoder: Callable[..., Encoder] = Encoder,
    state: dict[str, torch.Tensor] | None = None,
    origin: str | Path = "",
) -> tuple[Matcher, Backbone]:
    """`weights` are the backbone's, and `state` the matcher's own, which come from `origin`."""
    network = load_backbone(spec.backbone, weights, spec.resolution, spec.precision).eval()
    channels = network.channels, network.pooled_channels
    matcher = assemble_matcher(spec, source, channels, network if spec.finetune else None, encoder)
    if state is not None:
        try:
            matcher.load_state_dict(state)
        except RuntimeError:
            raise OtgmError(f"The weights in {origin} do not fit today's {source.name}.") from None
    return matcher, network


def _preference(scores: torch.Tensor) -> np.ndarray:
    """(n, m): how clearly two points prefer each other, from 0 to 1. It needs no held-out pairs."""
    finite = scores[scores.isfinite()]
    logits = _SHARPNESS * scores / finite.std(correction=0).clamp(min=1e-12)
    return (logits.softmax(0) * logits.softmax(1)).sqrt().nan_to_num().numpy()


@dataclass(frozen=True)
class Model:
    matcher: Matcher
    network: Backbone
    finetuned: bool = False
    rejection: Rejection | None = None
    notes: tuple[str, ...] = ()
    origin: str = ""  # of its trained weights
    framing: Framing | None = None  # if it was trained on objects cut out by their boxes

    @classmethod
    def load(
        cls, run: str | Path | None, backbone: str, weights: str | Path | None, code: str | Path | None = None
    ) -> Self:
        if run is None:
            name = backbone if "/" in backbone else known("backbone", backbone, BACKBONE_TITLES)
            untrained = Training(steps=0, width=1)
            spec = ModelSpec(
                method="", method_options={}, seed=0, backbone=name, finetune=False, training=untrained
            )
            return cls(*assembled(spec, METHOD_SOURCES["hungarian"], weights))
        trained = TrainedRun.open(Path(run))
        spec, state = trained.spec, load_file(trained.folder / WEIGHTS)
        encoder = migrate.encoder_for(trained.record.format, state)
        with trained.method_file(Path(code) if code else None) as (source, notes):
            matcher, network = assembled(spec, source, weights or trained.weights(), encoder, state, run)
        rejection = stored_rejection(trained.rejection)
        prepared = trained.prepared
        if prepared is None:
            notes.append(f"{run} has no training data beside it, so no image is cropped to its object.")
        framing = Framing.of(prepared) if prepared else None
        return cls(matcher, network, spec.finetune, rejection, tuple(notes), trained.description, framing)

    @torch.no_grad()
    def see(self, picture: Picture, points: ArrayLike, side: str) -> Graphs:
        crop, points = _framed(picture, points, side, self.framing)
        pixels = standardise(crop[None])
        return build_graphs([points], pixels if self.finetuned else self.network(pixels))

    @torch.no_grad()
    def match(self, source: Graphs, target: Graphs) -> tuple[np.ndarray, np.ndarray]:
        """Each source point's partner or -1, and the confidence of each match, NaN where there is none."""
        batch = PairBatch(source, target)
        with encoding_once(self.matcher):
            matching = partners(self.matcher, batch, self.rejection).numpy()
            if gives_scores(self.matcher):
                scores = checked_scores(self.matcher, batch)[0]
            else:
                ours, theirs = map(functional.normalize, self.matcher.embed(batch))
                scores = ours @ theirs.T
        chances = self.rejection.confidence(scores.numpy()) if self.rejection else _preference(scores)
        return matching, np.where(matching >= 0, chances[np.arange(len(matching)), matching], np.nan)

    @torch.no_grad()
    def named(self, graph: Graphs) -> tuple[list[str | None], np.ndarray]:
        """Each point's keypoint name or None, and the chance of that name, NaN where it is unknown."""
        kind, count = type(self.matcher), len(graph.points)
        chances = np.full(count, np.nan)
        if kind.slots is Matcher.slots:
            return [None] * count, chances
        (given,) = self.matcher.slots(graph)
        if kind.slot_scores is not Matcher.slot_scores:
            ((names, scores),) = self.matcher.slot_scores(graph)
            chances[:] = [
                np.nan if name is None else scores[i, names.index(name)] for i, name in enumerate(given)
            ]
        return given, chances


def tracks(model: Model, graphs: Sequence[Graphs]) -> pd.DataFrame:
    """A row for each point: `image`, `point`, `track` (-1 for none), `name` and `confidence`.

    A track holds at most one point of each image, so all cycles agree. Points of one name form a track. An
    image without names is matched to a hub: the one with most names, or else with most points.
    """
    with encoding_once(model.matcher):
        return _tracks(model, graphs)


def _tracks(model: Model, graphs: Sequence[Graphs]) -> pd.DataFrame:
    images = [
        pd.DataFrame(dict(zip(("name", "confidence"), model.named(each), strict=True))) for each in graphs
    ]
    names = pd.Index(pd.concat(images)["name"].dropna().unique())
    for image in images:
        image["track"] = names.get_indexer(image["name"])
    hub = max(range(len(images)), key=lambda number: (images[number]["name"].count(), len(images[number])))
    if names.empty:
        images[hub]["track"] = np.arange(len(images[hub]))
    for number, image in enumerate(images):
        if number != hub and not image["name"].count():
            partner, image["confidence"] = model.match(graphs[number], graphs[hub])
            image["track"] = np.where(partner >= 0, images[hub]["track"].to_numpy()[partner], -1)
    table = pd.concat(images, keys=range(len(images)), names=["image", "point"]).reset_index()
    table["confidence"] = table["confidence"].where(table["track"] >= 0)
    return table[["image", "point", "track", "name", "confidence"]]
