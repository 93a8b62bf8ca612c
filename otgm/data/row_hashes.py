"""Hashing some rows of an array that lies on disk."""

import hashlib

import numpy as np


def rows_hash(rows: np.ndarray) -> str:
    digest = hashlib.sha256()
    for row in rows:
        digest.update(row.tobytes())
    return digest.hexdigest()
