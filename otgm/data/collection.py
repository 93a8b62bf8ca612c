"""What a loader returns: annotated objects in their pictures' own coordinates."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from PIL import Image

from otgm.data.cropping import Box


@dataclass(frozen=True)
class Protocol:
    name: str
    min_shared: int  # keypoints that the two objects of a pair must share
    averaging: str  # a class's score is the mean over its "pairs" or over its "keypoints"
    repeats: bool  # whether a test pair may be scored again, in either direction
    whole_points: int = 1  # without filtering: the points that each object must have,
    whole_shared: int = 0  # and those that the two must share
    min_points: int = 0

    def unfiltered(self) -> "Protocol":
        return replace(self, min_points=self.whole_points, min_shared=self.whole_shared)


THINKMATCH = Protocol(
    "thinkmatch", min_shared=3, averaging="pairs", repeats=False, whole_points=3, whole_shared=1
)
BBGM = Protocol("bbgm", min_shared=2, averaging="keypoints", repeats=True)
PROTOCOLS = {protocol.name: protocol for protocol in (THINKMATCH, BBGM)}


@dataclass(frozen=True)
class Annotated:
    """One object. Within a category, keypoints of equal name correspond."""

    name: str
    image: str
    category: str
    split: str  # "train" or "test"
    keypoints: dict[str, tuple[float, float]]
    box: Box | None = None
    scene: str = ""  # set where several images show the same thing, so that no validation fold parts them

    @property
    def group(self) -> str:
        """What the objects have in common that a split must keep together."""
        return self.scene or self.image


@dataclass(frozen=True)
class Pair:
    source: str  # names of objects
    target: str
    groups: dict[str, str] = field(default_factory=dict)  # columns of pairs.csv, such as the difficulty


@dataclass
class Collection:
    objects: list[Annotated]
    picture: Callable[[str], Image.Image]  # from an object's `image`
    test_pairs: int | None  # per class; None is all
    pairs: list[Pair] | None = None  # where the set lists its own
    difficulty: str = "derived"
    dropped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    nameless: bool = False  # the name of its only class seeds nothing, since some formats cannot hold one
    videos: dict[str, str] = field(default_factory=dict)  # by image, where the set names them
