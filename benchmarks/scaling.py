"""How time and memory grow with the images, keypoints and test pairs: `python -m benchmarks.scaling`.

Each case is a made-up table that goes through prepare, features, train, predict and score in a process of its
own. The backbone is `tiny`, so that the figures show the suite; a real one adds a fixed time an image.
"""

import os
import tempfile
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import numpy as np
import pandas as pd
from PIL import Image

from otgm.config.loading import load_config
from otgm.stored_runs.records import Record
from otgm.workflow.plan import Plan
from otgm.workflow.runner import run_steps

CASES = [  # method, images, keypoints, test pairs, training steps
    ("otgm", 160, 20, 100, 20),
    ("otgm", 1600, 20, 100, 20),
    ("otgm", 160, 20, 1000, 20),
    ("otgm", 160, 200, 100, 5),
    *(
        (method, 16, keypoints, 2, 5)
        for keypoints in (20, 200)
        for method in ("otgm-trust", "common", "bbgm", "asar")
    ),
]
# So that no timed case compiles a solver.
WARM_UP = [
    (method, 16, keypoints, 2, 1) for method, keypoints in product(("otgm", "bbgm", "asar"), (20, 130))
]


def _write_table(folder: Path, images: int, keypoints: int) -> Path:
    random, rows = np.random.default_rng(0), []
    shape = random.uniform(5, 59, (keypoints, 2))
    for number in range(images):
        Image.fromarray(random.integers(256, size=(64, 64, 3), dtype=np.uint8)).save(folder / f"{number}.png")
        points = enumerate(shape + random.uniform(-1, 1, shape.shape))
        rows += [
            (f"{number}.png", "thing", ("train", "test")[number % 2], name, *point) for name, point in points
        ]
    table = pd.DataFrame(rows, columns=["image", "category", "split", "keypoint", "x", "y"])
    table.to_csv(folder / "table.csv", index=False)
    return folder / "table.csv"


def measure(case: tuple[str, int, int, int, int]) -> dict[str, object]:
    method, images, keypoints, pairs, training_steps = case
    with tempfile.TemporaryDirectory() as folder:
        layer = {
            "out": folder,
            "datasets": {
                "made-up": {"table": _write_table(Path(folder), images, keypoints), "test_pairs": pairs}
            },
            "select": {"datasets": ["made-up"], "methods": [method], "experiments": ["accuracy"]},
            "seeds": [0],
            "backbone": {"name": "tiny"},
            "training": {"steps": training_steps},
        }
        plan = Plan(load_config([layer]))
        steps = plan.unfinished
        run_steps(steps, plan.runs)
        records = {step.stage: Record.load(plan.config.out / step.folder) for step in steps}
    return dict(zip(("method", "images", "keypoints", "pairs", "steps"), case, strict=True)) | {
        "prepare_s": records["prepare"].seconds,
        "features_s": records["features"].seconds,
        "step_s": records["train"].facts["training_seconds"] / training_steps,
        "predict_s": pairs / records["predict"].facts["pairs_per_second"],
        "peak_mb": records["score"].peak_memory_mb,
    }


if __name__ == "__main__":
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        list(pool.map(measure, WARM_UP))
        results = pd.DataFrame(pool.map(measure, CASES)).round(2)
    results.to_csv(Path("results", "benchmarks", "scaling.csv"), index=False)
    print(results.to_string(index=False))
