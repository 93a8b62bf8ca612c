"""What users wait for, beside an earlier commit: `python -m benchmarks.beside_release [CASE ...]`.

Each side runs in processes of its own, from its own tree, with this installation's libraries.
"""

import io
import os
import subprocess
import sys
import tarfile
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pandas as pd

from benchmarks.harness import RESULTS
from otgm.files import write_text

RELEASE = "476dfbd"
CHECKOUT = Path(__file__).parents[1]
OUT = RESULTS / "beside-release.csv"
STEP = """
import timeit
from benchmarks.{} as training_steps
steps = training_steps()
print(min(timeit.repeat(steps, number=1, repeat=20)) / 5)
"""
LARGE_STEP = """
from benchmarks.scaling import {} as measure
for keypoints, steps in (70, 1), (200, 3):  # the first compiles
    row = measure(({!r}, 16, keypoints, 2, steps))
print(row["step_s"])
"""


@dataclass(frozen=True)
class Side:
    tree: Path
    scratch: Path
    release: Path

    @property
    def is_release(self) -> bool:
        return self.tree == self.release

    def python(self, *arguments: str, **variables: str) -> str:
        environment = os.environ | {"PYTHONPATH": str(self.tree)} | variables
        command = [sys.executable, *arguments]
        return subprocess.run(
            command, cwd=self.scratch, env=environment, check=True, capture_output=True, text=True
        ).stdout

    def printed_seconds(self, program: str) -> float:
        return float(self.python("-c", program, OMP_NUM_THREADS="1").splitlines()[-1])

    def demo_seconds(self, name: str, *more: str) -> float:
        """A first call under this `name` finds nothing compiled, as after an install."""
        started = time.perf_counter()
        words = ["run", "--preset", "demo", "--cores", "2", "--out", name, *more]
        self.python("-m", "otgm", *words, NUMBA_CACHE_DIR=str(self.scratch / f"{name}-compiled"))
        return time.perf_counter() - started


def step(side: Side) -> float:
    return side.printed_seconds(
        STEP.format("step import ours" if side.is_release else "step_profile import training_steps")
    )


def large_step(method: str, side: Side) -> float:
    return side.printed_seconds(LARGE_STEP.format("_measure" if side.is_release else "measure", method))


def released_demo(side: Side) -> float:
    return side.demo_seconds("released", "--config", str(side.release / "workflow" / "config" / "demo.yaml"))


def nothing_to_do(side: Side) -> float:
    """The first of these calls does the work, unless `released_demo` has."""
    return min(released_demo(side) for _ in range(6))


CASES: dict[str, Callable[[Side], float]] = {
    "step-common": step,
    "step-bbgm-200": partial(large_step, "bbgm"),
    "step-asar-200": partial(large_step, "asar"),
    "released-demo": released_demo,
    "nothing-to-do": nothing_to_do,
}


def main(*names: str) -> None:
    archive = subprocess.run(
        ["git", "archive", RELEASE], cwd=CHECKOUT, check=True, capture_output=True
    ).stdout
    rows = {}
    with tempfile.TemporaryDirectory() as folder:
        release = Path(folder, "release")
        with tarfile.open(fileobj=io.BytesIO(archive)) as files:
            files.extractall(release, filter="data")
        ours, theirs = (
            Side(tree, Path(tempfile.mkdtemp(dir=folder)), release) for tree in (CHECKOUT, release)
        )
        for side in ours, theirs:
            side.python("-m", "compileall", "-q", str(side.tree / "otgm"))
        for name in names or CASES:
            rows[name] = CASES[name](ours), CASES[name](theirs)
            print(name, *rows[name], flush=True)
        if "released-demo" in rows:
            rows["own-demo"] = ours.demo_seconds("own"), rows["released-demo"][1]
    table = pd.DataFrame.from_dict(rows, "index", columns=["ours_s", "release_s"]).rename_axis("case")
    table["speedup"] = table["release_s"] / table["ours_s"]
    print(table.to_string())
    if names and OUT.exists():
        table = pd.concat([pd.read_csv(OUT, index_col="case").drop(list(rows), errors="ignore"), table])
    write_text(OUT, table.to_csv(float_format="%.4g"))


if __name__ == "__main__":
    main(*sys.argv[1:])
