"""Steps, their folders, and the jobs that run them."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any

from otgm.config.loading import USER_CACHE
from otgm.config.schema import KEYPOINT_SETS, Config
from otgm.store.code import code_hashes
from otgm.store.escaping import file_name
from otgm.store.files import value_hash
from otgm.store.steps import Step


@dataclass
class Job:
    """Steps that run in one process, since importing the libraries costs more than many a step."""

    rule: str
    name: str
    steps: list[Step] = field(default_factory=list)

    @property
    def id(self) -> str:
        return f"{self.rule}/{self.name}"


class Steps:
    """Collects a plan's steps. Asking twice for the same work gives the same step."""

    def __init__(self, config: Config) -> None:
        self.config = config
        self.by_folder: dict[Path, Step] = {}
        self.job_of: dict[Path, tuple[str, str]] = {}
        self._identities: dict[Path, str] = {}
        self._code_hashes = cache(code_hashes)

    def add(
        self,
        stage: str,
        name: str,
        options: dict[str, Any],
        inputs: dict[str, Step],
        context: dict[str, Any],
        job: tuple[str, str] | None = None,
    ) -> Step:
        """A folder is named by its options, all upstream options and its own code. Upstream code is left out:
        it counts through the content of the inputs, so an edit that changes no byte retrains nothing."""
        upstream = {role: self._identities[step.folder] for role, step in inputs.items()}
        identity = value_hash([stage, options, upstream])
        code = self._code_hashes(stage, context.get("source"))
        folder = self.config.out / "runs" / stage / f"{name}.{value_hash([identity, code])[:12]}"
        if folder not in self.by_folder:
            folders = {role: step.folder for role, step in inputs.items()}
            self.by_folder[folder] = Step(stage, folder, options, folders, context, code)
            self.job_of[folder] = job or (stage, name)
            self._identities[folder] = identity
        return self.by_folder[folder]

    def jobs_for(self, wanted: set[Path]) -> list[Job]:
        """The jobs that hold the wanted steps, upstream first."""
        jobs: dict[tuple[str, str], Job] = {}
        for folder, step in self.by_folder.items():
            if folder in wanted:
                jobs.setdefault(self.job_of[folder], Job(*self.job_of[folder])).steps.append(step)
        return list(jobs.values())

    def _fetched(self, name: str) -> dict[str, Step]:
        config = self.config
        context = {
            "subject": name,
            "raw": str(config.data_dir),
            "data_dir": str(config.data_dir),
            "spare_dir": str(USER_CACHE),
            "download": config.download,
            "mirrors": config.datasets[name].mirrors,
        }
        return {"fetch": self.add("fetch", name, {"dataset": name}, {}, context)}

    def keypoint_set(self, name: str) -> Step:
        dataset = self.config.datasets[name]
        options = dataset.model_dump(include={"protocol", "layout", "test_pairs"})
        options |= {"dataset": name, "kind": "table" if dataset.table else name}
        options["validation_fold"] = self.config.validation_fold
        table = dataset.table and str(dataset.table)
        inputs = {} if table or name == "warps" else self._fetched(name)
        return self.add(
            "prepare", file_name(name), options, inputs, {"subject": name, "table": table, "raw": table}
        )

    def matrix(self, name: str) -> Step:
        dataset = self.config.datasets[name]
        paths = dataset.model_dump(mode="json", include={"matrix", "labels"})
        inputs = {} if dataset.matrix or name == "digits" else self._fetched(name)
        options = {"dataset": name, "kind": "matrix" if dataset.matrix else name}
        return self.add("matrix", file_name(name), options, inputs, {"subject": name, "raw": paths, **paths})

    def network_context(self, subject: str) -> dict[str, Any]:
        weights = self.config.backbone.weights
        return {"subject": subject, "device": self.config.device, "weights": weights and str(weights)}

    def features(self, dataset: str) -> Step:
        backbone = self.config.backbone.name
        context = self.network_context(backbone)
        context["raw"] = context["weights"]
        inputs = {"prepare": self.keypoint_set(dataset)}
        return self.add("features", file_name(dataset), {"backbone": backbone}, inputs, context)


def has_keypoints(config: Config, dataset: str) -> bool:
    return dataset in KEYPOINT_SETS or config.datasets[dataset].table is not None
