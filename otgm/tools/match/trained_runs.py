"""Finding a training run in a results folder, and what belongs to it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from otgm.config.names import known
from otgm.errors import OtgmError
from otgm.experiments import experiments
from otgm.helpers import counted
from otgm.stages.models import WEIGHTS
from otgm.stored_runs.cells import Cell, Recipe
from otgm.stored_runs.committed import is_committed
from otgm.stored_runs.freshness import Runs
from otgm.stored_runs.kept_source import KEPT, edited_files, kept_copy
from otgm.stored_runs.keys import WEIGHTS_ENTRY, Code, behaviour_hash
from otgm.stored_runs.ledger import MANIFEST, Ledger
from otgm.stored_runs.places import is_built_in
from otgm.stored_runs.records import RECORD, Record
from otgm.stored_runs.specs import TrainSpec
from otgm.stored_runs.stale_cells import stored_recipes, usable_cells

_WRITING_A_RECORD = 60e9  # nanoseconds, at most, from a run's weights to its record


def _finished_siblings(folder: Path) -> Iterator[tuple[Path, Record]]:
    """The runs of the same stage, data set, method and seed."""
    for sibling in sorted(folder.parent.glob(f"{folder.stem}.*")):
        if (sibling / RECORD).exists():
            yield sibling, Record.load(sibling)


def _longest_training(results: Path, cell: Cell) -> Path:
    """A quick trial takes the cell's place in the tables, but the full training is the one to use."""
    ledger, longest = Ledger(results), results / cell.folders["train"]
    recipe = ledger.recipe(cell.key)
    if recipe is None or recipe.sealed or cell.training is None:
        return longest
    step, most = recipe.main_step, cell.training.steps
    for folder, record in _finished_siblings(longest):
        spec = TrainSpec(**record.options)
        if spec.training.steps > most:
            # Only the steps may differ: it must be finished for the same settings, code and inputs.
            training = cell.training.model_copy(update={"steps": spec.training.steps})
            name = folder.relative_to(results).as_posix()
            longer = replace(step, spec=step.spec.model_copy(update={"training": training}), folder=name)
            if record.basis and Runs(ledger, [], [*recipe.steps, longer]).finished(name):
                longest, most = folder, spec.training.steps
    return longest


def find_run(
    results: str | Path, method: str | None = None, dataset: str | None = None, experiment: str | None = None
) -> Path:
    """The training folder of the method's first seed and setting, in a results folder.

    Without `method`, it is the folder's only one, or else `otgm`.
    Without `experiment`, that is `accuracy` if the method has it, and otherwise the first that it has.
    A training on all the training data wins over one for a validation fold, and over a shorter trial.
    """
    results = Path(results)
    if is_committed(results):
        raise OtgmError("The committed run holds scores, and no weights. Train the method with `otgm run`.")
    if not (results / MANIFEST).exists():
        return TrainedRun.open(results).folder
    cells = [
        cell
        for cell in usable_cells(results)
        if "train" in cell.folders and not (cell.problem or cell.trained_on)
    ]
    trained = dict.fromkeys(cell.label for cell in cells)
    if method is None and len(trained) > 1 and "otgm" not in trained:
        raise OtgmError(f"{results} holds {', '.join(trained)}. Choose one with --method.")
    default = next(iter(trained)) if len(trained) == 1 else "otgm"
    method = known(f"trained method in {results}:", method or default, trained)
    cells = [cell for cell in cells if cell.label == method]
    tested = [cell for cell in cells if cell.fold is None]
    if tested and dataset not in [cell.dataset for cell in cells if cell.fold is not None]:
        cells = tested
    present = dict.fromkeys(cell.experiment for cell in cells)
    first = next(name for name in [*experiments(), *present] if name in present)
    experiment = known(f"experiment of {method} in {results}:", experiment or first, present)
    by_dataset = {cell.dataset: cell for cell in reversed(cells) if cell.experiment == experiment}
    if dataset is None and len(by_dataset) > 1:
        raise OtgmError(
            f"{results} holds {method} trained on {', '.join(by_dataset)}. Choose one with --dataset."
        )
    return _longest_training(
        results, by_dataset[known("data set", dataset or next(iter(by_dataset)), by_dataset)]
    )


@dataclass(frozen=True)
class TrainedRun:
    folder: Path
    record: Record
    recipe: Recipe | None  # None if it lies in no results folder, or in none of its cells

    @classmethod
    def open(cls, folder: Path) -> Self:
        record = None if (folder / MANIFEST).exists() else Record.load(folder)
        if record is None or record.stage != "train":
            raise OtgmError(f"{folder} is no training run. Use otgm.match.find_run to pick one.")
        if name := record.damaged(folder):
            raise OtgmError(f"{folder / name} is damaged. Run the workflow again to rebuild it.")
        place = folder.resolve()
        recipes = stored_recipes(place.parents[2]) if place.parent.name == "train" else []
        own = [each for each in recipes if each.cell.folders.get("train") == f"runs/train/{place.name}"]
        return cls(folder, record, min(own, key=lambda each: bool(each.cell.problem), default=None))

    @property
    def spec(self) -> TrainSpec:
        return TrainSpec(**self.record.options)

    @property
    def description(self) -> str:
        spec, cell = self.spec, self.recipe.cell if self.recipe else None
        parts = [spec.method, f"seed {spec.seed}", counted(self.record.facts["steps"], "training step")]
        if "validation.csv" in self.record.files or (cell and cell.fold is not None):
            parts.append("with a validation fold held out")
        return f"{self.folder} ({', '.join(parts)})"

    @property
    def source(self) -> Path:
        """The method's file."""
        source = (self.recipe.main_step if self.recipe else self.record).context.source
        assert source
        return source

    @property
    def was_trained_here(self) -> bool:
        """Copying or unpacking a file gives it a new status time, which its sender can't choose."""
        written = (self.folder / RECORD).stat().st_ctime_ns
        return abs(written - self.record.files[WEIGHTS].modified) < _WRITING_A_RECORD

    @contextmanager
    def method_file(self, named: Path | None) -> Iterator[tuple[Path, list[str]]]:
        """The file to run, and notes. Of a user's code, only what they name now or named for the training."""
        record, notes = self.record, []
        if self.recipe and self.recipe.cell.stale:
            notes = [f"{self.folder} is stale, as {self.recipe.cell.problem}."]
        source = self.source
        if named is None and is_built_in(source):
            yield source, notes
            return
        if named is None and not self.was_trained_here:
            kept = self.folder / KEPT / source.name
            copy = f" The run has a copy in {kept}." if kept.exists() else ""
            raise OtgmError(
                f"{self.folder} needs the code of the method {self.spec.method}, and was copied or came from "
                "elsewhere. Code that comes with a run is never run unasked. Name the method's file with "
                f"--code (in Python, code=), if you trust it.{copy}"
            )
        source = named.resolve() if named else source
        edited = edited_files(source, record.code)
        for name, seen in record.imported.items():
            if behaviour_hash(source.parent / name) != seen:
                raise OtgmError(
                    f"{name} has changed since {self.folder} was trained, and the run has no copy of it."
                )
        if edited and named is None and (self.folder / KEPT).exists():
            with kept_copy(self.folder, source, record.code) as kept:
                yield (
                    kept,
                    [f"{self.folder} is stale: {', '.join(edited)} changed since. It uses its own copy."],
                )
        elif not source.is_file():
            raise OtgmError(f"The method file {source} does not exist.")
        else:
            yield (
                source,
                [f"{', '.join(edited)} changed since {self.folder} was trained."] if edited else notes,
            )

    @property
    def rejection(self) -> Path | None:
        """The folder of the threshold that was fitted for these weights."""
        if not self.spec.whole:
            return None
        place = self.folder.resolve()
        for folder, record in _finished_siblings(place.parents[1] / "reject" / place.name):
            if record.facts["weights"] == self.record.files[WEIGHTS].sha256:
                return folder
        raise OtgmError(
            f"{self.folder} has no rejection threshold beside it, in runs/reject. Run the workflow again."
        )

    @property
    def prepared(self) -> Path | None:
        """The folder of the data that it was trained on, or else of another split of them."""
        runs, dataset = self.folder.resolve().parents[1], self.folder.resolve().name.partition(".")[0]
        folders = sorted(runs.glob(f"prepare/{dataset}.*"))
        if self.recipe and self.recipe.main_step.inputs:
            folders.insert(0, runs.parent / self.recipe.main_step.inputs["prepare"])
        return next((folder for folder in folders if (folder / RECORD).exists()), None)

    def weights(self) -> Path | None:
        """The backbone's own weights, where the run didn't take the hub's."""
        path = (self.recipe.main_step if self.recipe else self.record).context.weights
        seen = self.record.code.get(WEIGHTS_ENTRY)
        if path and seen and not self.spec.finetune and Code().weights(path) != seen:
            raise OtgmError(
                f"The backbone's weights in {path} are gone or have changed since {self.folder} was trained. "
                "Name the old ones with --weights."
            )
        return path
