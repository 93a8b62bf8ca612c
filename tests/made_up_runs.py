"""Results folders as the stages leave them, with scores that the test chooses."""

import itertools

import numpy as np
import pandas as pd

from otgm.data.prepared import DIFFICULTIES, FrozenPairs
from otgm.reporting.build import Report
from otgm.stages.report import write_report
from otgm.store.cells import Cell
from otgm.store.files import read_json, value_hash, write_json
from otgm.store.specs import Training

KEYPOINTS = 6


class MadeUpRuns:
    def __init__(self, out):
        self.out = out
        self.cells = []
        self.keypoints = {}
        self.random = np.random.default_rng(0)

    def _folder(self, stage, key, **facts):
        name = f"runs/{stage}/{value_hash(key)}"
        record = {"format": 1, "stage": stage, "options": {"key": key}, "facts": facts, "seconds": 2.0}
        machine = {
            "versions": {"numpy": "2.0"},
            "commit": "abc123",
            "device": "cpu",
            "threads": 1,
            "cpu": "Z80",
        }
        hashes = {
            "code": {"a.py": "12"},
            "files": {"result": {"sha256": "5eed" * 16, "bytes": 0, "modified": 0}},
        }
        hashes |= {"context": {}, "basis": "", "watched": {}}
        write_json(self.out / name / "run.json", record | machine | {"peak_memory_mb": 300} | hashes)
        return name

    def dataset(self, name, classes=("cat", "dog"), images=8, keypoints=KEYPOINTS, groupings=(), **summary):
        """Every pair of `images` images in each class, their difficulties in turn."""
        folder = self.out / self._folder("prepare", name)
        categories = np.repeat(classes, images)
        names = [f"image{number}" for number in range(len(categories))]
        objects = pd.DataFrame({"name": names, "image": names, "category": categories, "split": "test"})
        objects.to_csv(folder / "objects.csv", index=False)
        ends = [
            (first + a, first + b)
            for first in range(0, len(objects), images)
            for a, b in itertools.combinations(range(images), 2)
        ]
        source, target = np.array(ends).T
        pairs = pd.DataFrame({"source": source, "target": target, "category": categories[source]})
        pairs["difficulty"] = np.resize(DIFFICULTIES, len(pairs))
        for grouping in groupings:
            pairs[grouping] = np.resize([1, 0], len(pairs))
        pairs.to_csv(folder / "pairs.csv", index=False)

        self.keypoints[name] = counts = np.resize(keypoints, len(pairs))
        points = self.random.uniform(20, 236, (2, counts.sum(), 2)).astype(np.float32)
        FrozenPairs(source, target, np.r_[0, counts.cumsum()], *points).save(folder / "test.npz")
        np.save(folder / "truth.npy", np.concatenate([np.arange(count) for count in counts]))
        np.save(folder / "crops.npy", np.full((len(objects), 256, 256, 3), 120, np.uint8))
        defaults = {"protocol": "thinkmatch", "averaging": "pairs", "difficulty": "derived", "split": "test"}
        defaults |= {"dropped": {}, "pairs_hash": value_hash(name), "notes": [], "classes": list(classes)}
        write_json(folder / "summary.json", defaults | summary)

    def matching(self, dataset, method, accuracy=0.9, seeds=(0, 1, 2), correct=None, diagnosis=None, **more):
        for seed in seeds:
            cell = {
                "experiment": "accuracy",
                "dataset": dataset,
                "method": method,
                "variant": "",
                "noise": 0.0,
            }
            cell |= {
                "noise_kind": "displace",
                "beta": None,
                "seed": seed,
                "backbone": "Tiny, frozen",
                "own": False,
            }
            cell |= {"training": Training(steps=30, width=16), "problem": None} | more
            self.cells.append(cell)
            if cell["problem"]:
                cell["folders"] = dict.fromkeys(("prepare", "train", "predict", "score"), "runs/gone")
                continue
            key = [cell[name] for name in ("dataset", "method", "variant", "noise", "beta", "seed")]
            cell["folders"] = folders = {
                "prepare": self._folder("prepare", dataset),
                "train": self._folder(
                    "train", key, parameters=1_500_000, steps=30, training_seconds=12 + seed
                ),
                "predict": self._folder("predict", key, pairs_per_second=250.0),
                "score": self._folder("score", key),
            }
            counts = self.keypoints[dataset]
            right = (
                self.random.binomial(counts, accuracy) if correct is None else np.resize(correct, len(counts))
            )
            scores = pd.DataFrame({"correct": right, "keypoints": counts})
            scores.to_csv(self.out / folders["score"] / "scores.csv", index=False)
            matching = [[*range(r), *range(r + 1, n), -1][:n] for r, n in zip(right, counts, strict=True)]
            np.save(self.out / folders["predict"] / "matching.npy", np.concatenate(matching))
            if diagnosis is not None:
                folders["diagnose"] = self._folder("diagnose", key)
                if diagnosis:
                    np.savez(self.out / folders["diagnose"] / "diagnosis.npz", **diagnosis)

    def diagnosis(self, dataset, trust=False):
        noisy = np.arange(300) < 90
        arrays = {"noisy": noisy, "w1": self.random.random(len(self.keypoints[dataset]))}
        arrays["before"] = self.random.normal(0.5 - 0.05 * noisy, 0.1)
        arrays["after"] = self.random.normal(0.7 - 0.4 * noisy, 0.08)
        return arrays | ({"trust": np.where(noisy, 0.1, 0.9), "displaced": noisy} if trust else {})

    def clustering(self, experiment, dataset, method, scores, seeds=(0, 1, 2), problem=None):
        """`scores` maps (affinity, n, metric) to the value of seed 1; each further seed adds a tenth."""
        for seed in seeds:
            folders = {
                "matrix": self._folder("matrix", dataset),
                "cluster": self._folder("cluster", [experiment, dataset, method, seed]),
            }
            write_json(
                self.out / folders["matrix"] / "summary.json", {"points": 90, "dimensions": 64, "classes": 10}
            )
            lines = [(*key, value + (seed - 1) / 10) for key, value in scores.items()]
            table = pd.DataFrame(lines, columns=["affinity", "n", "metric", "value"])
            table.to_csv(self.out / folders["cluster"] / "scores.csv", index=False)
            cell = {"experiment": experiment, "dataset": dataset, "method": method, "seed": seed}
            self.cells.append(cell | {"folders": folders, "problem": problem})

    def report(self, preset="demo"):
        """The names of the files that it wrote, and of the tables that it would print."""
        write_report(report := Report(self.out, [Cell(**cell) for cell in self.cells]), preset)
        return {
            "files": [*read_json(self.out / "cells.json")["files"], "cells.json"],
            "tables": [f"tables/{table.name}.md" for table in report.tables if table.printed],
        }

    def text(self, name):
        return (self.out / name).read_text(encoding="utf-8")

    def table(self, name):
        """The entries of a table's CSV, by their labels and column."""
        entries = pd.read_csv(self.out / "tables" / f"{name}.csv", dtype=str, keep_default_na=False)
        labels = [
            column for column in entries.columns[: list(entries).index("origin")] if column != "backbone"
        ]
        return {(*(entry[c] for c in labels), entry["column"]): entry for _, entry in entries.iterrows()}
