"""Atlases: for each kind of object, a slot for every keypoint name, with a prototype that training learns."""

import json
import re
from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from otgm.api import Annotations, FeatureMaps, Images
from otgm.nn.encoder import sample_maps
from otgm.nn.frame import MAX_KEYPOINTS
from otgm.nn.sized_by_data import SizedByData

IMAGES_AT_ONCE = 8
AGREEMENT = 0.35  # two classes share an atlas if their equally named keypoints look this much alike
_SIDES = {"left": "right", "Left": "Right", "LEFT": "RIGHT", "l": "r", "L": "R"}
_OTHER_SIDE = _SIDES | {right: left for left, right in _SIDES.items()}
_WORD = re.compile("[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


@dataclass(frozen=True)
class Placement:
    """Where each of the training set's keypoints belongs."""

    owner: Tensor  # its object
    atlas: Tensor
    slot: Tensor  # -1 for the bin

    def to(self, device: torch.device) -> "Placement":
        return Placement(self.owner.to(device), self.atlas.to(device), self.slot.to(device))


@torch.no_grad()
def annotated_features(annotations: Annotations, maps_of: Callable[[Images], FeatureMaps]) -> Tensor:
    """(keypoints, channels) on the CPU: the backbone's feature at every annotation."""
    parts = []
    for objects in torch.arange(len(annotations.category)).split(IMAGES_AT_ONCE):
        offsets = annotations.offsets[objects[0] : objects[-1] + 2]
        points, owner = annotations.points[offsets[0] : offsets[-1]], torch.repeat_interleave(offsets.diff())
        parts.append(sample_maps(maps_of(annotations.images(objects)), points, owner).cpu())
    return torch.cat(parts)


def mirrored_slots(names: tuple[str, ...]) -> list[int]:
    """Each name's place once left and right are exchanged. Unless all have a counterpart, none moves."""
    others = [_WORD.sub(lambda word: _OTHER_SIDE.get(word[0], word[0]), name) for name in names]
    return [names.index(name) for name in (others if set(others) == set(names) else names)]


def _alike(first: dict[str, Tensor], second: dict[str, Tensor]) -> bool:
    """Equal names are not enough: many sets just number the keypoints of each class."""
    shared = [name for name in first if name in second]
    if len(shared) < max(2, min(len(first), len(second)) / 2):
        return False
    looks = [functional.normalize(torch.stack([side[name] for name in shared])) for side in (first, second)]
    here, there = (look - look.mean(0) for look in looks)
    return bool(functional.cosine_similarity(here, there).mean() > AGREEMENT)


def _grouped(annotations: Annotations, features: Tensor) -> tuple[list[tuple[str, ...]], Placement]:
    owner = torch.repeat_interleave(annotations.offsets.diff())
    category, labels = annotations.category[owner], annotations.labels
    atlas, slot = torch.zeros_like(labels), torch.full_like(labels, -1)
    sums: list[dict[str, Tensor]] = []
    for number in category.unique().tolist():
        found, counts = labels[(category == number) & (labels >= 0)].unique(return_counts=True)
        commonest = found[counts.argsort(descending=True, stable=True)[:MAX_KEYPOINTS]].sort().values
        rows = {
            annotations.names[number][label] if annotations.names else str(label): (
                (category == number) & (labels == label)
            ).nonzero()[:, 0]
            for label in commonest.tolist()
        }
        own = {name: features[members].sum(0) for name, members in rows.items()}
        fitting = (
            a for a, other in enumerate(sums) if len(own | other) <= MAX_KEYPOINTS and _alike(own, other)
        )
        if (chosen := next(fitting, len(sums))) == len(sums):
            sums.append({})
        atlas[category == number] = chosen
        for name, members in rows.items():
            sums[chosen][name] = sums[chosen].get(name, 0) + own[name]
            slot[members] = list(sums[chosen]).index(name)
    return [tuple(names) for names in sums], Placement(owner, atlas, slot)


class Atlases(SizedByData):
    """A atlases of up to K slots. Everything, the names too, is restored from `state_dict` alone."""

    spelling: Tensor  # the names as JSON, since stored weights hold nothing but tensors
    mask: Tensor  # (A, K): which slots exist
    mirror: Tensor  # (A, K): each slot's counterpart on the other side of the body, or itself

    def __init__(self, width: int) -> None:
        super().__init__()
        self.prototypes = nn.Parameter(torch.empty(0, 0, width))
        self.register_buffer("spelling", torch.tensor(list(b"[]"), dtype=torch.uint8))
        self.register_buffer("mask", torch.empty(0, 0, dtype=torch.bool))
        self.register_buffer("mirror", torch.empty(0, 0, dtype=torch.long))

    @property
    def names(self) -> list[tuple[str, ...]]:
        return [tuple(names) for names in json.loads(bytes(self.spelling.tolist()))]

    def lay_out(self, annotations: Annotations, features: Tensor) -> Placement:
        """Give each class an atlas, which it may share with others, and each of its names a slot."""
        names, placement = _grouped(annotations, features)
        slots = max(map(len, names))
        self.fill(
            prototypes=0.1 * torch.randn(len(names), slots, self.prototypes.shape[2]),
            spelling=torch.tensor(list(json.dumps(names).encode())),
            mask=torch.arange(slots) < torch.tensor([[len(own)] for own in names]),
            mirror=torch.tensor([[*mirrored_slots(own), *range(len(own), slots)] for own in names]),
        )
        return placement
