"""All that a config asks for, and the jobs that are still to do."""

import shutil
from pathlib import Path

from otgm.config.schema import Config
from otgm.errors import OtgmError
from otgm.plan.clustering import clustering_cells
from otgm.plan.matching import Cell, matching_cells
from otgm.plan.steps import Job, Steps
from otgm.store.code import code_hashes
from otgm.store.files import write_json
from otgm.store.runs import Runs
from otgm.store.steps import Step


class Plan:
    def __init__(self, config: Config) -> None:
        self.config = config
        self._steps = Steps(config)
        cells = [*matching_cells(self._steps, config.select.methods), *clustering_cells(self._steps)]
        if not cells:
            raise OtgmError(
                "The chosen data sets, methods and experiments have nothing in common. ari and gwdr need a "
                "matrix and a clustering method; the others need a keypoint set and a matching method."
            )
        if_finished = list(matching_cells(self._steps, config.select.finished_methods))
        self.runs = Runs(self._steps.by_folder.values())
        finished = [
            cell for cell in if_finished if all(self.runs.digest(step.folder) for step in cell[1].values())
        ]
        self.report = self.runs.steps[config.out] = self._report_step(finished + cells)
        self.jobs = self._steps.jobs_for(self._unfinished(self.report))
        if self.jobs or not self.runs.digest(config.out):
            self.jobs.append(Job("report", "all", [self.report]))
        self._job_of = {step.folder: job.id for job in self.jobs for step in job.steps}

    def _report_step(self, cells: list[Cell]) -> Step:
        described = []
        inputs: dict[str, Path] = {}
        for details, roles in cells:
            folders = {role: f"runs/{step.stage}/{step.folder.name}" for role, step in roles.items()}
            described.append(details | {"folders": folders})
            inputs |= {folders[role]: step.folder for role, step in roles.items()}
        options = {"preset": self.config.preset, "cells": described}
        return Step("report", self.config.out, options, inputs, {"subject": "report"}, code_hashes("report"))

    def _unfinished(self, step: Step) -> set[Path]:
        folders = {folder for folder in step.inputs.values() if not self.runs.digest(folder)}
        return folders.union(*(self._unfinished(self.runs.steps[folder]) for folder in folders))

    def waits_for(self, job_id: str) -> list[str]:
        """The pending jobs that make this job's inputs."""
        inputs = (
            folder
            for job in self.jobs
            if job.id == job_id
            for step in job.steps
            for folder in step.inputs.values()
        )
        needed = {self._job_of[folder] for folder in inputs if folder in self._job_of}
        return sorted(needed - {job_id})

    def save(self, path: Path) -> None:
        """For the jobs to read, so that they run what was planned, wherever and whenever they start."""
        numbers = {folder: number for number, folder in enumerate(self.runs.steps)}
        jobs = {job.id: [numbers[step.folder] for step in job.steps] for job in self.jobs}
        write_json(path, {"steps": [vars(step) for step in self.runs.steps.values()], "jobs": jobs})

    @property
    def uses_gpu(self) -> bool:
        return self.config.device == "cuda" or (
            self.config.device == "auto" and bool(shutil.which("nvidia-smi"))
        )

    def announcement(self) -> str:
        runs = sum(step.stage == "train" for job in self.jobs for step in job.steps)
        cells = len(self.report.options["cells"])
        text = f"otgm: preset {self.config.preset}, {cells} cells; "
        text += f"{len(self.jobs)} jobs to do, with {runs} training runs."
        if runs and self.config.backbone.finetune and not self.uses_gpu:
            text += "\notgm: warning: no GPU on this machine. Fine-tuning on a CPU can take days."
        return text
