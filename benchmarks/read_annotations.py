"""Time and peak memory of reading a made-up annotation file of COCO's size, in each format.

python benchmarks/read_annotations.py
"""

import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from otgm.data.prepared import BOX_COLUMNS, write_csv
from otgm.datasets import user_table
from otgm.datasets.raw import Raw

IMAGES, EACH = 50_000, 3  # objects an image
NAMES = [f"joint_{number}" for number in range(17)]
SIZE = (640, 480)


def people() -> Iterator[tuple[int, list[float], list[list[float]]]]:
    """Each object's image, box and keypoints, of which about 12 are labelled."""
    random = np.random.default_rng(0)
    for number in range(IMAGES * EACH):
        corner = random.uniform(1, 270, 2).round(2)
        points = np.c_[(corner + random.uniform(0, 200, (len(NAMES), 2))).round(), np.full(len(NAMES), 2)]
        points[random.random(len(NAMES)) < 0.3] = 0
        yield number // EACH, [*corner.tolist(), *(corner + 200).round(2).tolist()], points.tolist()


def write_files(folder: Path) -> list[Path]:
    for number in range(IMAGES):
        if number % 10_000 == 0:  # a file takes only so many links
            Image.new("RGB", SIZE).save(original := folder / f"original-{number}.jpg")
        (folder / f"{number}.jpg").hardlink_to(original)
    objects = list(people())
    coco = {
        "images": [
            {"id": n, "file_name": f"{n}.jpg", "width": SIZE[0], "height": SIZE[1]} for n in range(IMAGES)
        ],
        "categories": [{"id": 1, "name": "person", "keypoints": NAMES}],
        "annotations": [
            {"image_id": image, "category_id": 1, "bbox": [*box[:2], 200, 200], "segmentation": [box * 30]}
            | {"keypoints": [value for point in points for value in point]}
            for image, box, points in objects
        ],
    }
    (folder / "coco.json").write_text(json.dumps(coco))
    rows = (
        (f"{image}.jpg", name, x, y, *box)
        for image, box, points in objects
        for name, (x, y, flag) in zip(NAMES, points, strict=True)
        if flag
    )
    write_csv(folder / "table.csv", ("image", "keypoint", "x", "y", *BOX_COLUMNS), rows)
    columns = [("me", f"person{one}", name, axis) for one in range(EACH) for name in NAMES for axis in "xy"]
    first, *headings = zip(("scorer", "individuals", "bodyparts", "coords"), *columns, strict=True)
    frames = (
        [f"{image}.jpg"]
        + [
            str(value or "")
            for *_, points in objects[EACH * image : EACH * (image + 1)]
            for p in points
            for value in p[:2]
        ]
        for image in range(IMAGES)
    )
    write_csv(folder / "CollectedData.csv", first, [*headings, *frames])
    return [folder / name for name in ("coco.json", "table.csv", "CollectedData.csv")]


def peak_gigabytes() -> float:
    """From Linux's own record, since `getrusage` would count the parent's peak too."""
    return int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e9


def measure(path: Path) -> None:
    start = time.process_time()
    objects = user_table.load(Raw(path)).objects
    seconds, peak = time.process_time() - start, peak_gigabytes()
    file = f"{path.name}, {path.stat().st_size / 1e6:.0f} MB"
    print(f"{file}: {len(objects):,} objects, {seconds:.0f} s of CPU time, {peak:.1f} GB at the peak")


if __name__ == "__main__":
    if sys.argv[1:]:
        measure(Path(sys.argv[1]))
    else:
        with TemporaryDirectory() as scratch:
            for file in write_files(Path(scratch)):
                subprocess.run([sys.executable, __file__, file], check=True)
