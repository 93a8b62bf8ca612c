"""Pictures that a set holds twice, also when one copy is resized or compressed anew."""

import numpy as np
import pandas as pd
from PIL import Image
from sklearn.neighbors import radius_neighbors_graph

THUMBNAIL = 32
LEAST_CORRELATION = 0.97
COLUMNS = ["image", "split", "other_image", "other_split", "crosses_split", "correlation"]


def _outline(crop: np.ndarray) -> np.ndarray:
    """A thumbnail's gradients, of unit length. Unlike its pixels, they ignore a plain background."""
    grey = np.asarray(
        Image.fromarray(crop).convert("L").resize((THUMBNAIL, THUMBNAIL), Image.Resampling.BOX), np.float32
    )
    differences = np.concatenate([np.diff(grey, axis=axis).ravel() for axis in (0, 1)])
    return differences / max(float(np.linalg.norm(differences)), 1e-6)


def repeated_pictures(objects: pd.DataFrame, crops: np.ndarray, is_filmed: bool = False) -> pd.DataFrame:
    """Pairs of files whose crops look the same, and files with objects in both splits.

    Frames of video look alike by nature, so of them only copies to the last pixel count.
    """
    outlines = np.stack([_outline(crop) for crop in crops])
    alike = radius_neighbors_graph(outlines, 1 - LEAST_CORRELATION, metric="cosine").nonzero()
    images, splits = objects["image"].to_numpy(), objects["split"].to_numpy()
    found = [
        (a, b, float(outlines[a] @ outlines[b]))
        for a, b in zip(*alike, strict=True)
        if a < b and images[a] != images[b] and (not is_filmed or np.array_equal(crops[a], crops[b]))
    ]
    for _, rows in objects.drop_duplicates(["image", "split"]).groupby("image"):
        found += [(rows.index[0], other, 1.0) for other in rows.index[1:]]
    table = pd.DataFrame(
        [
            (images[a], splits[a], images[b], splits[b], splits[a] != splits[b], round(score, 3))
            for a, b, score in found
        ],
        columns=COLUMNS,
    )
    return table.sort_values("crosses_split", ascending=False, kind="stable")
