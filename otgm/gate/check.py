"""Choosing the results, the reference and the part of both to check."""

from collections.abc import Sequence
from pathlib import Path

from otgm.errors import OtgmError
from otgm.experiments import PLUGINS, tasks
from otgm.experiments import experiments as known_experiments
from otgm.gate.findings import in_words, shown
from otgm.gate.reference import read_reference, update_reference
from otgm.gate.rule import judge_seeds, stale_scores
from otgm.gate.scores import Key, ScoresByKey, read_results, task_of_file
from otgm.helpers import counted
from otgm.shipped import BUNDLE, PACKAGE
from otgm.stored_runs.cells import Cell, folds_apart
from otgm.stored_runs.committed import results_folder
from otgm.stored_runs.ledger import MANIFEST, Manifest
from otgm.stored_runs.stale_cells import stored_recipes

REFERENCES = BUNDLE / "results" / "reference"


def _default_reference(folder: Path, found: ScoresByKey) -> Path:
    if (folder / MANIFEST).is_file():
        return REFERENCES / f"{Manifest.read(folder).preset}.csv"
    shared = {
        path: found.keys() & read_reference(path, {}).keys() for path in sorted(REFERENCES.glob("*.csv"))
    }
    if not any(shared.values()):
        raise OtgmError(
            f"No reference in {REFERENCES} shares a score with {folder}. Name one with --reference."
        )
    return max(shared, key=lambda path: len(shared[path]))


def _is_named(method: str, names: Sequence[str]) -> bool:
    """A method's name also stands for its ablations, such as `otgm (no denoiser)`."""
    return any(method == name or method.startswith(f"{name} (") for name in names)


def _refuse_unknown(scores: list[Key], where: Path, **filters: Sequence[str] | None) -> None:
    """A mistyped name would otherwise leave its part unchecked."""
    for field, names in filters.items():
        known = sorted({getattr(key, field) for key in scores})
        if unknown := [name for name in names or [] if not any(_is_named(each, [name]) for each in known)]:
            raise OtgmError(f"{where} has no {field} '{unknown[0]}'. It has: {', '.join(known) or 'none'}.")


def _unchecked_names(keys: list[Key], **filters: Sequence[str] | None) -> list[str]:
    """Names that the reference knows, but whose scores the other filters, or a single file, leave out."""
    return [
        name
        for field, names in filters.items()
        for name in names or []
        if not any(_is_named(getattr(key, field), [name]) for key in keys)
    ]


def _without_result(folder: Path) -> list[Cell]:
    """The result files have no line for failed cells, and don't know what has been edited since."""
    manifest = Manifest.if_readable(folder)
    if manifest is None:
        return []
    today = {recipe.cell.key: recipe.cell for recipe in stored_recipes(folder)}
    cells = folds_apart([cell if cell.problem else today.get(cell.key, cell) for cell in manifest.cells])
    return [cell for cell in cells if cell.problem]


def _reference_to_write(reference: Path | None) -> Path:
    if reference is None or reference.resolve().is_relative_to(PACKAGE):
        raise OtgmError(
            "--update never writes the installed references. Name a file of yours with --reference."
        )
    return reference


def check(
    results: Path,
    reference: Path | None,
    update: bool,
    *,
    datasets: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    experiments: Sequence[str] | None = None,
) -> tuple[bool, str]:
    """Whether `results`, a folder or one of its result files, keeps to the reference; and a report."""
    results = results_folder(results)
    one_task = task_of_file(results) if results.is_file() else None
    folder, names = results.parent if one_task else results, [task.result_file for task in tasks().values()]
    files = [results] if one_task else [results / name for name in names if (results / name).is_file()]
    if not files:
        raise OtgmError(f"{results} is no result file, nor a folder with {' or '.join(names)}.")
    found = {key: score for path in files for key, score in read_results(path).items()}
    reference = _reference_to_write(reference) if update else reference or _default_reference(folder, found)

    def selected(key: Key) -> bool:
        return (
            (one_task is None or key.task is one_task or key in found)
            and (not datasets or key.dataset in datasets)
            and (not methods or _is_named(key.method, methods))
            and (not experiments or key.experiment in experiments)
        )

    if not update and not reference.exists():
        raise OtgmError(
            f"There is no reference {reference}. Name one with --reference, or write it with --update."
        )
    source, expected = (results, found) if update else (reference, read_reference(reference, found))
    filters = {"dataset": datasets, "method": methods, "experiment": experiments}
    _refuse_unknown(list(expected), source, **filters)
    keys = list(filter(selected, expected))
    if not keys:
        raise OtgmError(f"{source} has no scores {'to write' if update else f'for this part of {results}'}.")
    for name in {key.experiment for key in keys} - known_experiments().keys():
        raise OtgmError(f"{source} has the unknown experiment {name!r}. Name its file in {PLUGINS}.")
    without_result = _without_result(folder)
    if update:
        for key, why in stale_scores(found, keys, without_result).items():
            raise OtgmError(f"{reference} was not updated: {in_words(key)} is stale, as {why}. Run it again.")
        return True, update_reference({key: found[key] for key in keys}, reference, selected)

    if unchecked := _unchecked_names(keys, **filters):
        return False, (
            f"FAILED. Nothing of {', '.join(unchecked)} was checked: {reference} has no such score in the "
            "chosen part. Leave the name out, or widen the part."
        )
    verdict = judge_seeds(found, expected, keys, without_result)
    if unknown := sum(selected(key) for key in found.keys() - expected.keys()):
        verdict.notes.append(f"Not in the reference, so not checked: {counted(unknown, 'score')}.")
    if one_task and any(key.task is not one_task for key in expected):
        verdict.notes.append("Name the folder to check the scores of its other result files too.")
    return not verdict.findings, shown(verdict, len(keys), reference)
