"""The test split of Fashion-MNIST, which has MNIST's layout."""

from otgm.datasets.mnist import idx_files, load
from otgm.datasets.sources import Source

__all__ = ["SOURCE", "load"]

SOURCE = Source(
    "fashion-mnist",
    idx_files(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "bef4ecab320f06d8554ea6380940ec79",
        "bb300cfdad3c16e7a12a480ee83cd310",
    ),
)
