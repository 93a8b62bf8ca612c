"""COIL-20: 72 views of each of 20 objects."""

import re

import numpy as np

from otgm.data.images import open_rgb
from otgm.data.matrices import Matrix
from otgm.datasets.raw import Raw
from otgm.datasets.sources import Remote, Source
from otgm.errors import OtgmError

SOURCE = Source(
    "coil-20-proc",
    (
        Remote(
            "coil-20-proc.zip",
            ("https://www.cs.columbia.edu/CAVE/databases/SLAM_coil-20_coil-100/coil-20/",),
            "sha256:517c5594820eb40066ba0ff6842e7f09392bf7fde849bf9cb9c28445b0f29e88",
        ),
    ),
    {"obj*.png": 1_440},
)


def load(raw: Raw) -> Matrix:
    folder = raw.path
    names = (re.fullmatch(r"obj(\d+)__(\d+)\.png", path.name) for path in folder.glob("*.png"))
    views = sorted((int(name[1]), int(name[2]), name[0]) for name in names if name)
    images = [np.asarray(open_rgb(folder / name).convert("L")) for _, _, name in views]
    if len({image.shape for image in images}) != 1:
        raise OtgmError(f"{folder} must hold images of one size, named like obj1__0.png.")
    return Matrix(np.stack(images), np.array([label for label, _, _ in views]), full_scale=255)
