"""The test split of MNIST, in gzipped IDX files."""

import gzip
import zlib
from pathlib import Path

import numpy as np

from otgm.data.matrices import Matrix
from otgm.datasets.raw import Raw
from otgm.datasets.sources import Remote, Source
from otgm.errors import OtgmError


def idx_files(base: str, images_md5: str, labels_md5: str) -> tuple[Remote, ...]:
    return (
        Remote("t10k-images-idx3-ubyte.gz", (base,), f"md5:{images_md5}"),
        Remote("t10k-labels-idx1-ubyte.gz", (base,), f"md5:{labels_md5}"),
    )


SOURCE = Source(
    "mnist",
    idx_files(
        "https://ossci-datasets.s3.amazonaws.com/mnist/",
        "9fb629c4189551a2d022fa330f9573f3",
        "ec29112dd5afa0611ce80d1b7f02629c",
    ),
)


def _read_idx(path: Path, axes: int) -> np.ndarray:
    try:
        content = gzip.decompress(path.read_bytes())
        return np.frombuffer(content, np.uint8, offset=4 + 4 * axes).reshape(
            np.frombuffer(content, ">u4", axes, 4)
        )
    except (OSError, EOFError, ValueError, zlib.error) as error:
        raise OtgmError(f"{path} cannot be read as a gzipped IDX file ({error}). Replace the file.") from None


def load(raw: Raw) -> Matrix:
    folder = raw.path
    images = _read_idx(folder / "t10k-images-idx3-ubyte.gz", axes=3)
    labels = _read_idx(folder / "t10k-labels-idx1-ubyte.gz", axes=1)
    if len(images) != len(labels):
        raise OtgmError(f"{folder} holds {len(images)} images but {len(labels)} labels. Replace its files.")
    return Matrix(images, labels.astype(int), full_scale=255)
