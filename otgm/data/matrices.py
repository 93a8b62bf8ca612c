"""Data matrices for clustering: the published image sets, scikit-learn's digits, and their stored form."""

import gzip
import re
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np

from otgm.data.images import open_rgb
from otgm.errors import OtgmError
from otgm.storage import FORMAT_VERSION


@dataclass(frozen=True)
class Matrix:
    values: np.ndarray  # (N, features), or (N, height, width) for images; kept in their own type
    labels: np.ndarray | None  # (N,) integers
    full_scale: float = 1.0  # the value that stands for 1

    @property
    def data(self) -> np.ndarray:
        """(N, features) in float64, with pixels in [0, 1]."""
        return np.divide(self.values.reshape(len(self.values), -1), self.full_scale, dtype=float)

    @property
    def classes(self) -> int:
        return 0 if self.labels is None else len(np.unique(self.labels))

    def save(self, path: Path) -> None:
        arrays = {name: value for name, value in vars(self).items() if value is not None}
        np.savez(path, format=FORMAT_VERSION, **arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as arrays:
            return cls(arrays["values"], arrays.get("labels"), float(arrays["full_scale"]))


def load_digits() -> Matrix:
    from sklearn import datasets  # a second's import, which the other sets don't need

    digits = datasets.load_digits()
    return Matrix(digits.images.astype(np.uint8), digits.target, full_scale=16)


def _read_idx(path: Path, axes: int) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes())
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(
            np.frombuffer(content, ">u4", axes, 4)
        )
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise OtgmError(f"{path} cannot be read as a gzipped IDX file ({error}). Replace the file.") from None


def load_mnist(folder: Path) -> Matrix:
    """The test split of MNIST or Fashion-MNIST."""
    images = _read_idx(folder / "t10k-images-idx3-ubyte.gz", axes=3)
    labels = _read_idx(folder / "t10k-labels-idx1-ubyte.gz", axes=1)
    if len(images) != len(labels):
        raise OtgmError(f"{folder} holds {len(images)} images but {len(labels)} labels. Replace its files.")
    return Matrix(images, labels.astype(int), full_scale=255)


def load_coil(folder: Path) -> Matrix:
    names = (re.fullmatch(r"obj(\d+)__(\d+)\.png", path.name) for path in folder.glob("*.png"))
    views = sorted((int(name[1]), int(name[2]), name[0]) for name in names if name)
    images = [np.asarray(open_rgb(folder / name).convert("L")) for _, _, name in views]
    if len({image.shape for image in images}) != 1:
        raise OtgmError(f"{folder} must hold images of one size, named like obj1__0.png.")
    return Matrix(np.stack(images), np.array([label for label, _, _ in views]), full_scale=255)
