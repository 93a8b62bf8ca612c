"""Finding a training run in a results folder, and what belongs to it."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

from otgm.config.names import METHOD_SOURCES, RESERVED_METHODS, known
from otgm.errors import OtgmError
from otgm.store.cells import MANIFEST
from otgm.store.code import WEIGHTS_ENTRY, Code
from otgm.store.ledger import Recipe
from otgm.store.records import Record
from otgm.store.specs import TrainSpec
from otgm.store.standing import stored_recipes, usable_cells


def find_run(
    results: str | Path, method: str = "otgm", dataset: str | None = None, experiment: str | None = None
) -> Path:
    """The training folder of the method's first seed and setting, in a results folder.

    Without `experiment`, that is `accuracy` if the method has it, and otherwise the first that it has.
    """
    results = Path(results)
    if not (results / MANIFEST).exists():
        return TrainedRun.open(results).folder
    cells = [
        cell
        for cell in usable_cells(results)
        if "train" in cell.folders and not (cell.problem or cell.trained_on)
    ]
    method = known(f"trained method in {results}:", method, dict.fromkeys(cell.label for cell in cells))
    cells = [cell for cell in cells if cell.label == method]
    experiments = dict.fromkeys(cell.experiment for cell in cells)
    default = "accuracy" if "accuracy" in experiments else next(iter(experiments))
    experiment = known(f"experiment of {method} in {results}:", experiment or default, experiments)
    runs = {cell.dataset: cell.folders["train"] for cell in reversed(cells) if cell.experiment == experiment}
    if dataset is None and len(runs) > 1:
        raise OtgmError(f"{results} holds {method} trained on {', '.join(runs)}. Choose one with --dataset.")
    return results / runs[known("data set", dataset or next(iter(runs)), runs)]


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    record: Record
    recipe: Recipe | None  # None if it lies in no results folder, or in none of its cells

    @classmethod
    def open(cls, folder: Path) -> Self:
        if (folder / MANIFEST).exists() or (record := Record.load(folder)).stage != "train":
            raise OtgmError(f"{folder} is no training run. Use otgm.match.find_run to pick one.")
        if name := record.damaged(folder):
            raise OtgmError(f"{folder / name} is damaged. Run the workflow again to rebuild it.")
        recipes = (
            stored_recipes(folder.resolve().parents[2]) if folder.resolve().parent.name == "train" else []
        )
        own = [
            each
            for each in recipes
            if each.cell.folders.get("train") == f"runs/train/{folder.resolve().name}"
        ]
        return cls(folder, record, min(own, key=lambda each: bool(each.cell.problem), default=None))

    @property
    def spec(self) -> TrainSpec:
        return TrainSpec(**self.record.options)

    @property
    def source(self) -> Path:
        """Where the method's file lies today."""
        built_in = not self.recipe.cell.own if self.recipe else self.spec.method in RESERVED_METHODS
        source = (self.recipe.main_step if self.recipe else self.record).context.source
        assert source
        return METHOD_SOURCES.get(self.spec.method, source) if built_in else source

    @property
    def notes(self) -> list[str]:
        stale = self.recipe and self.recipe.cell.stale
        return [f"{self.folder} is stale, as {self.recipe.cell.problem}."] if self.recipe and stale else []

    @property
    def rejection(self) -> Path | None:
        """The folder of the threshold that was fitted for these weights."""
        if not self.spec.whole:
            return None
        weights = self.record.files["weights.safetensors"].sha256
        for folder in sorted(
            self.folder.resolve().parents[1].glob(f"reject/{self.folder.resolve().name.rpartition('.')[0]}.*")
        ):
            if (folder / "run.json").exists() and Record.load(folder).facts["weights"] == weights:
                return folder
        raise OtgmError(
            f"{self.folder} has no rejection threshold beside it, in runs/reject. Run the workflow again."
        )

    def weights(self) -> Path | None:
        """The backbone's own weights, where the run didn't take the hub's."""
        path = (self.recipe.main_step if self.recipe else self.record).context.weights
        seen = self.record.code.get(WEIGHTS_ENTRY)
        if path and seen and not self.spec.finetune and Code().weights(path) != seen:
            raise OtgmError(
                f"The backbone's weights in {path} are gone or have changed since "
                f"{self.folder} was trained. "
                "Name the old ones with --weights."
            )
        return path
