"""`otgm check`: has any result fallen below its reference by more than seeds would explain?"""

import math
from collections.abc import Callable, Sequence
from pathlib import Path
from statistics import median

from tabulate import tabulate

from otgm.errors import OtgmError
from otgm.evaluation.reference import (
    Key,
    Means,
    Measured,
    holds_clustering,
    read_reference,
    read_results,
    write_reference,
)
from otgm.store.cells import CLUSTERING_EXPERIMENTS, MANIFEST, Manifest, grouped
from otgm.store.shipped import BUNDLE
from otgm.store.wording import counted

REFERENCES = BUNDLE / "results" / "reference"
FLOOR = 1.0  # points; seeds that happen to agree must not make the check exact
STANDARD_ERRORS = 3


def _spreads(reference: Means) -> dict[Key, float]:
    """A few seeds can understate a cell's deviation, so take at least the median over the methods."""
    spreads: dict[Key, float] = {}
    for keys in grouped(reference, lambda key: key._replace(method="", beta="", affinity="")).values():
        known = {key: reference[key].deviation for key in keys if not math.isnan(reference[key].deviation)}
        typical = median(known.values()) if known else 0.0
        spreads |= {key: max(known.get(key, 0.0), typical) for key in keys}
    return spreads


def _tolerance(spread: float, expected: Measured, found: Measured) -> float:
    return max(FLOOR, STANDARD_ERRORS * spread * math.sqrt(1 / expected.seeds + 1 / found.seeds))


def _failure(expected: Measured, found: Measured | None, spread: float) -> list[str] | None:
    """The result, the tolerance and the problem, as the table shows them."""
    if found is None:
        return ["", "", "missing"]
    if math.isnan(found.mean):
        return ["NaN", "", "not a number, or missing, for a seed"]
    if expected.pairs_hash and found.pairs_hash and expected.pairs_hash != found.pairs_hash:
        return [
            f"{found.mean:.2f}",
            "",
            f"other test pairs (hash {found.pairs_hash}, not {expected.pairs_hash})",
        ]
    if (drop := expected.mean - found.mean) > (tolerance := _tolerance(spread, expected, found)):
        return [f"{found.mean:.2f}", f"{tolerance:.2f}", f"regressed by {drop:.2f}"]
    return None


def _describe(key: Key) -> list[str]:
    settings = [
        f"{name} {getattr(key, name)}" for name in ("noise", "beta", "affinity", "n") if getattr(key, name)
    ]
    return [key.experiment, key.dataset, key.method, ", ".join(settings), key.measure]


def _verdict(found: Means, reference: Means, keys: list[Key], path: Path) -> tuple[bool, str]:
    spreads = _spreads(reference)
    failures, higher = [], 0
    for key in keys:
        expected = reference[key]
        if failure := _failure(expected, found.get(key), spreads[key]):
            failures.append([*_describe(key), f"{expected.mean:.2f}", *failure])
        else:
            higher += found[key].mean - expected.mean > _tolerance(spreads[key], expected, found[key])
    if failures:
        header = [
            "Experiment",
            "Data set",
            "Method",
            "Setting",
            "Score",
            "Reference",
            "Result",
            "Tolerance",
            "Problem",
        ]
        lines = [tabulate(failures, header, disable_numparse=True), ""]
        lines.append(f"FAILED: {len(failures):,} of {counted(len(keys), 'cell')} of {path}.")
    else:
        lines = [f"Passed: {counted(len(keys), 'cell')} of {path}."]
    if any(failure[-1] == "missing" for failure in failures):
        lines.append("To check a part on purpose, name it with --datasets, --methods or --experiments.")
    if higher:
        lines.append(
            f"Above the reference by more than the tolerance: {higher:,}. If that is real, use --update."
        )
    if fewer := sum(key in found and found[key].seeds < reference[key].seeds for key in keys):
        lines.append(f"With fewer seeds than the reference, and so a wider tolerance: {fewer:,}.")
    if unchecked := len(found.keys() - reference.keys()):
        lines.append(f"Not in the reference, so not checked: {counted(unchecked, 'cell')}.")
    return not failures, "\n".join(lines)


def _update(found: Means, path: Path, selected: Callable[[Key], bool]) -> str:
    """Rewrite the selected part of the reference, and keep the rest."""
    if unfit := [key for key, cell in found.items() if math.isnan(cell.mean)]:
        raise OtgmError(
            f"{path} was not updated: {', '.join(filter(None, _describe(unfit[0])))} is not a number."
        )
    try:
        old = read_reference(path) if path.exists() and path.stat().st_size else {}
    except OtgmError as error:  # it may be some other file, named by mistake
        raise OtgmError(f"{error} It was not updated; delete it to start a new reference.") from error
    new = {key: cell for key, cell in old.items() if not selected(key)} | found
    write_reference(path, new)
    lines = [f"Wrote {counted(len(found), 'cell')} to {path}."]
    if kept := len(new) - len(found):
        lines.append(f"Kept {kept:,} outside the chosen part.")
    if removed := len(old.keys() - new.keys()):
        lines.append(f"Removed {removed:,} that these results lack.")
    if single := sum(cell.seeds == 1 for cell in found.values()):
        lines.append(f"With one seed, and so no measured spread: {single:,}. Three or more seeds are better.")
    return "\n".join(lines)


def _default_reference(folder: Path, found: Means) -> Path:
    if (folder / MANIFEST).is_file():
        return REFERENCES / f"{Manifest.read(folder / MANIFEST).preset}.csv"
    shared = {path: found.keys() & read_reference(path).keys() for path in sorted(REFERENCES.glob("*.csv"))}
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
            (not one_file or (key.experiment in CLUSTERING_EXPERIMENTS) == clustering)
            and (not datasets or key.dataset in datasets)
            and (not methods or _is_named(key.method, methods))
            and (not experiments or key.experiment in experiments)
        )

    if not update and not reference.exists():
        raise OtgmError(
            f"There is no reference {reference}. Name one with --reference, or write it with --update."
        )
    source, cells = (results, found) if update else (reference, read_reference(reference))
    _refuse_unknown(list(cells), source, dataset=datasets, method=methods, experiment=experiments)
    if not (keys := list(filter(selected, cells))):
        raise OtgmError(f"{source} has no cells {'to write' if update else f'for this part of {results}'}.")
    found = {key: cell for key, cell in found.items() if selected(key)}
    if update:
        return True, _update(found, reference, selected)
    passed, report = _verdict(found, cells, keys, reference)
    if one_file and any((key.experiment in CLUSTERING_EXPERIMENTS) != clustering for key in cells):
        report += f"\nName the folder to check the {'matching' if clustering else 'clustering'} cells too."
    return passed, report
