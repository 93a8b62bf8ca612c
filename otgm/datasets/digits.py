"""scikit-learn's 1,797 handwritten digits of 8×8 pixels."""

import numpy as np
from sklearn.datasets import load_digits

from otgm.data.matrices import Matrix
from otgm.datasets.raw import Raw


def load(_: Raw) -> Matrix:
    digits = load_digits()
    return Matrix(digits.images.astype(np.uint8), digits.target, full_scale=16)
