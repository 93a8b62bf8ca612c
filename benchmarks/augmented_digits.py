"""Any number of 28×28 images without a download: scikit-learn's digits, enlarged and randomly distorted."""

import numpy as np
from scipy.ndimage import affine_transform
from sklearn.datasets import load_digits

SIDE = 28


def augmented_digits(count: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (count, 784) in [0, 1], and each image's digit."""
    rng, digits = np.random.default_rng(seed), load_digits()
    originals = rng.integers(len(digits.images), size=count)
    images = np.empty((count, SIDE, SIDE))
    for image, original in zip(images, originals, strict=True):
        linear = (np.eye(2) + rng.normal(0, 0.1, (2, 2))) / 3
        shift = 3.5 - linear.sum(axis=1) * (SIDE - 1) / 2 + rng.normal(0, 0.3, 2)
        affine_transform(digits.images[original] / 16, linear, shift, output=image, order=1)
    return images.reshape(count, -1), digits.target[originals]
