"""One set of keypoint rows, saved in each format that users bring."""

import json
from pathlib import Path

import pandas as pd
from made_up import COLOURS, SIZE

NAMES = COLOURS[:6]


def as_table(rows, folder):
    rows.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def coco_of(rows, **fields):
    content = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "moth", "keypoints": NAMES}]}
    for key, (image, own) in enumerate(rows.groupby("image")):
        points = own.set_index("keypoint")[["x", "y"]].assign(flag=1 + key % 2).reindex(NAMES, fill_value=0)
        content["images"].append(
            {"id": key, "file_name": Path(image).name, "width": SIZE[0], "height": SIZE[1]}
        )
        annotation = {
            "id": key,
            "image_id": key,
            "category_id": 3,
            "keypoints": points.to_numpy().ravel().tolist(),
        }
        content["annotations"].append(annotation | fields)
    return content


def saved(content, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def deeplabcut_of(rows):
    """The frame that DeepLabCut saves with pandas."""
    wide = rows.pivot(index="image", columns="keypoint").swaplevel(axis=1).sort_index(axis=1)
    return pd.concat({"me": wide}, axis=1).rename_axis(index=None, columns=["scorer", "bodyparts", "coords"])


def in_every_format(rows, folder):
    return [
        as_table(rows, folder),
        saved(coco_of(rows), folder / "coco.json"),
        saved(deeplabcut_of(rows).to_csv(), folder / "CollectedData_me.csv"),
    ]
