"""Run the first stages of one data set without Snakemake, sharing the workflow's runs where that is safe."""

from contextlib import AbstractContextManager
from importlib import import_module
from pathlib import Path

from otgm.config.loading import USER_CACHE, has_keypoints, selected
from otgm.config.schema import Config
from otgm.data.collection import PROTOCOLS, Collection
from otgm.datasets.raw import Raw
from otgm.errors import OtgmError
from otgm.files import value_hash
from otgm.locks import locked
from otgm.stored_runs.freshness import Runs
from otgm.stored_runs.ledger import Ledger
from otgm.stored_runs.steps import Step, Work
from otgm.tasks.matching.planner import MatchingPlanner
from otgm.workflow.runner import run_steps


class OneDataset:
    """The one that the config selects. Without `paired`, a user's set needs no training and test part."""

    def __init__(self, config: Config, paired: bool) -> None:
        (self.name,) = selected("data set", config.select.datasets, config.datasets)
        if not has_keypoints(config, self.name):
            raise OtgmError(f"{self.name} has no keypoints.")
        self.config, self.table = config, config.datasets[self.name].table
        self._work = USER_CACHE / "work" / value_hash([self.table or config.data_dir, self.name])
        self._ledger = Ledger(config.out if not self.table and (config.out / "runs").is_dir() else self._work)
        self._planner = MatchingPlanner(config, [self.name], [], self._ledger)
        self._planner.paired = paired

    def locked(self) -> AbstractContextManager[None]:
        """Each annotation file has a work folder of its own, which no other call changes meanwhile."""
        return locked(self._work, f"its work on {self.table or self.name}")

    def _made(self, last: Step) -> Path:
        steps = self._planner.behind(last)
        runs = Runs(self._ledger, steps)
        run_steps(steps, runs)
        if problem := runs.problem(last.folder):
            raise OtgmError(problem)
        return self._ledger.out / last.folder

    def prepared(self) -> Path:
        return self._made(self._planner.prepared(self.name))

    def features(self) -> Path:
        return self._made(self._planner.features(self.name, self.config.backbone))

    def collection(self) -> Collection:
        """With the original pictures. Call it after `prepared`, which fetches them."""
        step, settings, out = (
            self._planner.prepared(self.name),
            self.config.datasets[self.name],
            self._ledger.out,
        )
        inputs = {role: out / folder for role, folder in step.inputs.items()}
        path = Work(step.spec, out / step.folder, inputs, step.context, self._ledger.places).raw_path()
        raw = Raw(path, PROTOCOLS[settings.protocol], settings.layout, origin=settings.origin)
        return import_module(str(step.context.loader)).load(raw)
