"""`otgm check`: hold results to a reference, or write one."""

import math
from collections.abc import Callable, Sequence
from itertools import chain
from pathlib import Path

from otgm.errors import OtgmError
from otgm.evaluation.findings import described, shown
from otgm.evaluation.mean_rule import judge_means
from otgm.evaluation.paired_rule import judge_seeds, lost_seeds
from otgm.evaluation.reference import Summary, read_reference, write_format_1, write_format_2
from otgm.evaluation.seed_scores import Cells, Key, holds_clustering, read_results
from otgm.store.cells import MANIFEST, Cell, Manifest
from otgm.store.shipped import BUNDLE
from otgm.store.wording import counted

REFERENCES = BUNDLE / "results" / "reference"


def _update(found: Cells, path: Path, selected: Callable[[Key], bool]) -> str:
    """Rewrite the selected part of the reference, and keep the rest."""
    if unfit := [key for key, cell in found.items() if math.isnan(cell.mean)]:
        raise OtgmError(
            f"{path} was not updated: {', '.join(filter(None, described(unfit[:1])))} is not a number."
        )
    try:
        seeds, means = read_reference(path) if path.exists() and path.stat().st_size else ({}, {})
    except OtgmError as error:  # it may be some other file, named by mistake
        raise OtgmError(f"{error} It was not updated; delete it to start a new reference.") from error
    old = {*seeds, *means}
    kept = {key for key in old if not selected(key)}
    lines = [f"Wrote {counted(len(found), 'cell')} to {path}."]
    if kept:
        lines.append(f"Kept {len(kept):,} outside the chosen part.")
    if kept and means:
        write_format_1(
            path, {key: means[key] for key in kept} | {key: Summary.of(found[key]) for key in found}
        )
        lines.append(
            "Those lack each seed's value, so the file keeps format 1. Update it whole to upgrade it."
        )
    else:
        write_format_2(path, {key: seeds[key] for key in kept} | found)
    if removed := len(old - kept - found.keys()):
        lines.append(f"Removed {removed:,} that these results lack.")
    if uneven := len(lost_seeds(found, {})):
        lines.append(f"With fewer seeds than other methods: {uneven:,}. Did some of their runs fail?")
    if single := sum(len(cell.by_seed) == 1 for cell in found.values()):
        lines.append(f"With one seed, and so no measured spread: {single:,}. Three or more seeds are better.")
    return "\n".join(lines)


def _default_reference(folder: Path, found: Cells) -> Path:
    if (folder / MANIFEST).is_file():
        return REFERENCES / f"{Manifest.read(folder / MANIFEST).preset}.csv"
    shared = {path: found.keys() & chain(*read_reference(path)) for path in sorted(REFERENCES.glob("*.csv"))}
    if not any(shared.values()):
        raise OtgmError(
            f"No reference in {REFERENCES} shares a cell with {folder}. Name one with --reference."
        )
    return max(shared, key=lambda path: len(shared[path]))


def _is_named(method: str, names: Sequence[str]) -> bool:
    """A method's name also stands for its ablations, such as `otgm (no denoiser)`."""
    return any(method == name or method.startswith(f"{name} (") for name in names)


def _refuse_unknown(cells: list[Key], where: Path, **filters: Sequence[str] | None) -> None:
    """A mistyped name would otherwise leave its part unchecked."""
    for field, names in filters.items():
        known = sorted({getattr(key, field) for key in cells})
        if unknown := [name for name in names or [] if not any(_is_named(each, [name]) for each in known)]:
            raise OtgmError(f"{where} has no {field} '{unknown[0]}'. It has: {', '.join(known) or 'none'}.")


def _unchecked_names(keys: list[Key], **filters: Sequence[str] | None) -> list[str]:
    """Names that the reference knows, but whose cells the other filters, or a single file, leave out."""
    return [
        name
        for field, names in filters.items()
        for name in names or []
        if not any(_is_named(getattr(key, field), [name]) for key in keys)
    ]


def _failed_runs(folder: Path) -> list[Cell]:
    """The CSV files have no line for these."""
    manifest = Manifest.if_readable(folder / MANIFEST)
    return [cell for cell in manifest.cells if cell.problem and not cell.stale] if manifest else []


def check(
    results: Path,
    reference: Path | None,
    update: bool,
    *,
    datasets: Sequence[str] | None = None,
    methods: Sequence[str] | None = None,
    experiments: Sequence[str] | None = None,
) -> tuple[bool, str]:
    """Whether `results`, a folder or one of its two CSV files, keeps to the reference; and a report."""
    one_file = results.is_file()
    files = [results] if one_file else [results / "matching.csv", results / "clustering.csv"]
    if not any(path.is_file() for path in files):
        raise OtgmError(f"{results} is no result file, nor a folder with matching.csv or clustering.csv.")
    found = {key: cell for path in files if path.is_file() for key, cell in read_results(path).items()}
    clustering = one_file and holds_clustering(results)
    reference = reference or _default_reference(files[0].parent, found)

    def selected(key: Key) -> bool:
        return (
            (not one_file or key.is_clustering == clustering)
            and (not datasets or key.dataset in datasets)
            and (not methods or _is_named(key.method, methods))
            and (not experiments or key.experiment in experiments)
        )

    if not update and not reference.exists():
        raise OtgmError(
            f"There is no reference {reference}. Name one with --reference, or write it with --update."
        )
    seeds, means = (found, {}) if update else read_reference(reference)
    source, cells = results if update else reference, [*seeds, *means]
    filters = {"dataset": datasets, "method": methods, "experiment": experiments}
    _refuse_unknown(cells, source, **filters)
    if not (keys := list(filter(selected, cells))):
        raise OtgmError(f"{source} has no cells {'to write' if update else f'for this part of {results}'}.")
    found = {key: cell for key, cell in found.items() if selected(key)}
    if update:
        return True, _update(found, reference, selected)

    if means:
        verdict = judge_means(found, means, keys)
    else:
        verdict = judge_seeds(found, seeds, keys, _failed_runs(files[0].parent))
    if unknown := len(found.keys() - cells):
        verdict.notes.append(f"Not in the reference, so not checked: {counted(unknown, 'cell')}.")
    if one_file and any(key.is_clustering != clustering for key in cells):
        verdict.notes.append(
            f"Name the folder to check the {'matching' if clustering else 'clustering'} cells too."
        )
    if names := _unchecked_names(keys, **filters):
        problem = (
            f"Nothing of {', '.join(names)} was checked: {reference} has no such cell in the chosen part."
        )
        if not means:
            return False, f"FAILED. {problem} Leave the name out, or widen the part."
        verdict.notes.append(problem)
    return not verdict.findings, shown(verdict, len(keys), reference)
