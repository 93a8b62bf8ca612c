"""An embedded keypoint set: photographs that ship with scikit-image, seen through seeded warps.

Each photograph is a class, cut into a 3×3 grid. A tile is a scene with its own keypoints and belongs to one
split, so training never sees a test pixel. A view of a scene is a homography, a change of light, blur, noise
and occluding patches. A pair's difficulty is the higher level of its two views.
"""

from dataclasses import dataclass
from importlib.resources import files
from itertools import combinations
from pathlib import Path

import numpy as np
from PIL import Image
from scipy import ndimage

from otgm.data.collection import Annotated, Collection, Pair
from otgm.data.cropping import crop_to_frame
from otgm.data.images import open_rgb
from otgm.data.prepared import DIFFICULTIES
from otgm.datasets.raw import Raw
from otgm.nn.frame import FRAME

PHOTOGRAPHS = {
    "astronaut": "astronaut.png",
    "cat": "chelsea.png",
    "coffee": "coffee.png",
    "motorcycle": "motorcycle_left.png",
    "tissue": "ihc.png",
}
GRID = 3
TEST_TILES = (3, 7)
VIEW_LEVELS = {"train": (0, 0, 1, 2), "test": (0, 0, 0, 0, 0, 0, 1, 1, 2, 2)}  # 15, 13 and 17 test pairs
KEYPOINTS = 14
SPREAD = 56  # keypoints lie this near the centre, so that no warp takes them out of the frame
SPACING = 16  # one cell of a 16×16 feature map
HIDDEN = 2  # at most this many keypoints of a view are occluded
PATCH = 7  # half the side of an occluding patch


@dataclass(frozen=True)
class Level:
    rotation: tuple[float, float]  # degrees
    tilt: tuple[float, float]  # stretch along a random axis, over that across it
    zoom: float  # largest change of scale, as a logarithm
    perspective: float  # change of depth from the centre to the border
    appearance: float  # strength of the changes of light, blur and noise


LEVELS = (
    Level(rotation=(0, 15), tilt=(1.0, 1.2), zoom=0.15, perspective=0.1, appearance=0.6),
    Level(rotation=(20, 35), tilt=(1.3, 1.6), zoom=0.2, perspective=0.2, appearance=0.8),
    Level(rotation=(40, 60), tilt=(1.7, 2.1), zoom=0.25, perspective=0.3, appearance=1.0),
)


def load(_: Raw) -> Collection:
    objects, pairs, pictures = [], [], {}
    for number, (category, file) in enumerate(PHOTOGRAPHS.items()):
        photograph = open_rgb(Path(str(files("skimage") / "data" / file)))
        for tile in range(GRID * GRID):
            random = np.random.default_rng([number, tile])
            scene, split = f"{category}/{tile}", "test" if tile in TEST_TILES else "train"
            pixels = _cut(photograph, tile)
            points = _corners(pixels)
            views = {f"{scene}-{view}": level for view, level in enumerate(VIEW_LEVELS[split])}
            for name, level in views.items():
                pictures[name], seen = _view(pixels, points, LEVELS[level], random)
                keypoints = {f"{tile}-{label}": point for label, point in seen.items()}
                objects.append(Annotated(name, name, category, split, keypoints, scene=scene))
            for source, target in combinations(views, 2):
                pairs.append(
                    Pair(source, target, {"difficulty": DIFFICULTIES[max(views[source], views[target])]})
                )
    return Collection(objects, pictures.__getitem__, test_pairs=None, pairs=pairs, difficulty="warp level")


def _cut(photograph: Image.Image, tile: int) -> np.ndarray:
    width, height = photograph.width // GRID, photograph.height // GRID
    left, top = tile % GRID * width, tile // GRID * height
    return crop_to_frame(photograph.crop((left, top, left + width, top + height)), None, np.empty(0))[0]


def _corners(pixels: np.ndarray) -> np.ndarray:
    """The strongest Harris corners near the centre. Integer arithmetic gives every machine the same ones."""
    grey = pixels.astype(np.int64).sum(axis=2) // 3
    dx, dy = (np.roll(grey, -2, axis) - np.roll(grey, 2, axis) for axis in (1, 0))
    xx, xy, yy = (ndimage.correlate(product, np.ones((7, 7), int)) for product in (dx * dx, dx * dy, dy * dy))
    strength = 25 * (xx * yy - xy * xy) - (xx + yy) ** 2
    y, x = np.indices(grey.shape)
    free = (x - FRAME // 2) ** 2 + (y - FRAME // 2) ** 2 <= SPREAD**2
    points = []
    for _ in range(KEYPOINTS):
        best = strength[free].argmax()
        points.append((x[free][best], y[free][best]))
        free &= (x - points[-1][0]) ** 2 + (y - points[-1][1]) ** 2 >= SPACING**2
    return np.array(points) + 0.5


def _rotation(angle: float) -> np.ndarray:
    return np.array([[np.cos(angle), -np.sin(angle), 0], [np.sin(angle), np.cos(angle), 0], [0, 0, 1]])


def _shift(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]])


def _homography(level: Level, random: np.random.Generator) -> np.ndarray:
    turn = _rotation(np.radians(random.uniform(*level.rotation)) * random.choice([-1, 1]))
    axis = _rotation(random.uniform(0, 2 * np.pi))
    zoom, stretch = np.exp(random.uniform(-level.zoom, level.zoom)), np.sqrt(random.uniform(*level.tilt))
    slant = np.array([[zoom * stretch, 0, 0], [0, zoom / stretch, 0], [0, 2 * level.perspective / FRAME, 1]])
    centre = FRAME / 2 + random.uniform(-16, 16, 2)
    return _shift(*centre) @ turn @ axis @ slant @ axis.T @ _shift(-FRAME / 2, -FRAME / 2)


def _view(
    pixels: np.ndarray, points: np.ndarray, level: Level, random: np.random.Generator
) -> tuple[Image.Image, dict[int, tuple[float, float]]]:
    """A warped picture of a scene, and the keypoints that it shows, by number."""
    forward = _homography(level, random)
    # The scene is mirrored beyond its border, where the neighbouring tile may belong to the other split.
    mirrored = Image.fromarray(np.pad(pixels, ((FRAME, FRAME), (FRAME, FRAME), (0, 0)), "symmetric"))
    back = _shift(FRAME, FRAME) @ np.linalg.inv(forward)
    coefficients = (back / back[2, 2]).ravel()[:8].tolist()
    warped = mirrored.transform(
        (FRAME, FRAME), Image.Transform.PERSPECTIVE, coefficients, Image.Resampling.BILINEAR
    )
    moved = np.c_[points, np.ones(len(points))] @ forward.T
    moved = moved[:, :2] / moved[:, 2:]

    picture = np.array(warped)
    visible = np.ones(len(points), bool)
    for hidden in random.choice(len(points), random.integers(HIDDEN + 1), replace=False):
        covered = np.abs(moved - moved[hidden]).max(axis=1) <= PATCH
        if (visible & ~covered).sum() < KEYPOINTS - HIDDEN:
            continue
        visible &= ~covered
        left, top = np.round(moved[hidden] - PATCH).astype(int)
        picture[top : top + 2 * PATCH, left : left + 2 * PATCH] = random.integers(256, size=3)
    seen = {int(label): tuple(moved[label].round(2).tolist()) for label in np.flatnonzero(visible)}
    return _relight(picture, level.appearance, random), seen


def _relight(picture: np.ndarray, strength: float, random: np.random.Generator) -> Image.Image:
    colours = (picture / np.float32(255)) ** np.float32(np.exp(strength * random.uniform(-0.5, 0.5)))
    grey = colours.mean(axis=2, keepdims=True)
    colours = grey + (colours - grey) * (1 - strength * random.uniform())
    colours *= 1 + strength * random.uniform(-0.3, 0.3, 3)
    blur = strength * random.uniform(0, 2.5)
    colours = ndimage.gaussian_filter(colours, (blur, blur, 0))
    colours += strength * random.uniform(0, 0.08) * random.standard_normal(colours.shape, np.float32)
    return Image.fromarray((colours.clip(0, 1) * 255).round().astype(np.uint8))
