"""Results folders as the stages leave them, with scores that the test chooses."""

import itertools

import numpy as np
import pandas as pd

from otgm.config.names import METHOD_SOURCES, NAME_LEARNERS
from otgm.data.prepared import DIFFICULTIES, FrozenPairs, write_csv
from otgm.escaping import csv_table
from otgm.experiments import experiments
from otgm.files import read_json, value_hash, write_json
from otgm.stored_runs.cells import Cell
from otgm.stored_runs.specs import Training
from otgm.workflow.report import Report, write_report

KEYPOINTS = 6


def _kind(name, main):
    experiment = experiments()[name]
    return {
        "task": experiment.task.name,
        "metric": experiment.metric,
        "swept": experiment.swept,
        "main": main,
    }


class MadeUpRuns:
    def __init__(self, out):
        self.out = out
        self.cells = []
        self.keypoints = {}
        self.random = np.random.default_rng(0)

    def _folder(self, stage, key, **facts):
        name = f"runs/{stage}/{value_hash(key)}"
        record = {"format": 3, "stage": stage, "options": {"key": key}, "facts": facts, "seconds": 2.0}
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
        folder = self.out / self._folder("prepare", name, pairs_hash=value_hash(name))
        categories = np.repeat(classes, images)
        names = [f"image{number}" for number in range(len(categories))]
        files = [f"{name}.png" for name in names]
        objects = pd.DataFrame({"name": names, "image": files, "category": categories, "split": "test"})
        (folder / "objects.csv").write_text(csv_table(objects), "utf-8")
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
        (folder / "pairs.csv").write_text(csv_table(pairs), "utf-8")

        self.keypoints[name] = counts = np.resize(keypoints, len(pairs))
        places = self.random.uniform(20, 236, (len(objects), counts.max(), 2)).astype(np.float32)
        annotations = [(row, f"part{k}", *places[row, k]) for row, k in np.ndindex(places.shape[:2])]
        write_csv(folder / "annotations.csv", ("object", "keypoint", "x", "y"), annotations)
        present = np.arange(counts.max()) < counts[:, None]
        points = places[source][present], places[target][present]
        FrozenPairs(source, target, np.r_[0, counts.cumsum()], *points).save(folder / "test.npz")
        np.save(folder / "truth.npy", np.concatenate([np.arange(count) for count in counts]))
        np.save(folder / "crops.npy", np.full((len(objects), 256, 256, 3), 120, np.uint8))
        defaults = {"protocol": "thinkmatch", "averaging": "pairs", "difficulty": "derived", "split": "test"}
        defaults |= {"dropped": {}, "pairs_hash": value_hash(name), "notes": [], "classes": list(classes)}
        write_json(folder / "summary.json", defaults | summary)

    def _curves(self, folder, terms, validated):
        losses = np.exp(-np.arange(300) / 80) + self.random.uniform(0, 0.2, (len(terms) + 1, 300))
        write_csv(folder / "losses.csv", ["loss", *terms], losses.T.round(4).tolist())
        if validated:
            write_csv(folder / "validation.csv", ("step", "accuracy"), [(100, 61.5), (200, 80), (300, 88.5)])

    def matching(self, dataset, method, accuracy=0.9, seeds=(0, 1, 2), correct=None, diagnosis=None, **more):
        """Each pair's first `correct` keypoints are right. `more` holds fields of the cell."""
        terms, validated = more.pop("terms", ()), more.pop("validated", False)
        facts, tested_on = more.pop("facts", {}), more.get("tested_on", dataset)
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
            cell |= _kind(cell["experiment"], "train")
            self.cells.append(cell)
            if cell["problem"]:
                cell["folders"] = dict.fromkeys(("prepare", "train", "predict", "score"), "runs/gone")
                continue
            key = [
                cell.get(name) for name in ("dataset", "method", "variant", "noise", "beta", "seed", "whole")
            ]
            cell["folders"] = folders = {
                "prepare": f"runs/prepare/{value_hash(tested_on)}",
                "train": self._folder(
                    "train", key, parameters=1_500_000, steps=30, training_seconds=12 + seed, **facts
                ),
                "predict": self._folder("predict", key, pairs_per_second=250.0),
                "score": self._folder("score", key),
            }
            counts = self.keypoints[tested_on]
            right = (
                self.random.binomial(counts, accuracy) if correct is None else np.resize(correct, len(counts))
            )
            scores = pd.DataFrame({"correct": right, "keypoints": counts})
            scores["predicted"] = np.where(right == counts, counts, counts - 1)
            scores.to_csv(self.out / folders["score"] / "scores.csv", index=False)
            matching = [[*range(r), *range(r + 1, n), -1][:n] for r, n in zip(right, counts, strict=True)]
            np.save(self.out / folders["predict"] / "matching.npy", np.concatenate(matching))
            self._curves(self.out / folders["train"], terms, validated)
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
            self.cells.append(cell | _kind(experiment, "cluster") | {"folders": folders, "problem": problem})

    def report(self, preset="demo", titles=None, **options):
        """The names of the files that it wrote."""
        write_report(Report(self.out, [Cell(**cell) for cell in self.cells], titles, **options), preset)
        return {"files": [*read_json(self.out / "cells.json")["files"], "cells.json"]}

    def text(self, name):
        return (self.out / name).read_text(encoding="utf-8")

    def table(self, name):
        """The entries of a table's CSV, by their labels and column."""
        entries = pd.read_csv(self.out / "tables" / f"{name}.csv", dtype=str, keep_default_na=False)
        labels = [
            column for column in entries.columns[: list(entries).index("origin")] if column != "backbone"
        ]
        return {(*(entry[c] for c in labels), entry["column"]): entry for _, entry in entries.iterrows()}


VOC_CLASSES = """aeroplane bicycle bird boat bottle bus car cat chair cow diningtable dog horse motorbike
    person pottedplant sheep sofa train tvmonitor"""


def paper_sized(out, seeds=(0, 1)):
    """Every kind of table at a paper's size: 13 methods, 20 classes, 11 values of β, and published rows."""
    runs = MadeUpRuns(out)
    runs.dataset("voc", VOC_CLASSES.split(), images=4)
    runs.dataset("willow", ["car", "duck", "face", "motorbike", "winebottle"], images=5)

    def add(dataset, method, accuracy, **more):
        learner = {"learns_from_names": method in NAME_LEARNERS}
        runs.matching(
            dataset, method, accuracy, seeds, facts=learner, backbone="DINOv2-small, frozen", **more
        )

    for rank, method in enumerate(METHOD_SOURCES):
        accuracy, terms = 0.97 - rank / 60, ("contrast", "transport") * method.startswith("otgm")
        for dataset in ("voc", "willow"):
            add(dataset, method, accuracy, terms=terms)
            for other in ("voc", "willow"):
                add(
                    f"{dataset}-to-{other}",
                    method,
                    accuracy,
                    experiment="transfer",
                    trained_on=dataset,
                    tested_on=other,
                )
        add("willow", method, accuracy, experiment="partial", whole=True)
        for rate in (0.0, 0.1, 0.2, 0.3, 0.4, 0.5):
            diagnosis = runs.diagnosis("willow", method == "otgm-trust") if rate == 0.3 else None
            add(
                "willow",
                method,
                accuracy - rate * rank / 20,
                experiment="noise",
                noise=rate,
                diagnosis=diagnosis,
            )
    for dataset, rate, beta in itertools.product(("voc", "willow"), (0.0, 0.3), range(11)):
        add(dataset, "otgm", 0.9, experiment="beta", noise=rate, beta=beta / 10)
    for variant in ("", "λ = 0.5", "decoded with the plan, our addition"):
        add("willow", "otgm", 0.9, experiment="ablation", noise=0.3, variant=variant)
    for dataset in ("digits", "mnist", "fashion-mnist", "coil-20"):
        runs.clustering("ari", dataset, "srgwb", {("heat", 10, "ari"): 85, ("mds", 10, "ari"): 30}, seeds)
        runs.clustering("ari", dataset, "kmeans", {("none", 10, "ari"): 38}, seeds)
    for value, method in enumerate(("cluster-then-embed", "gwdr-kernel-pca", "gwdr"), 70):
        metrics = ("homogeneity", "silhouette", "nmi", "ari")
        runs.clustering(
            "gwdr", "coil-20", method, {("entropic", n, m): value for n in (10, 50) for m in metrics}, seeds
        )
    return runs
