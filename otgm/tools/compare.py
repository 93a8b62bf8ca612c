"""`otgm compare`: find two methods' results in the same settings, and let their task judge the difference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from otgm.errors import OtgmError
from otgm.evaluation.mention import spelled
from otgm.evaluation.notes import lines_of, method_note, standing_notes
from otgm.experiments import experiments, task_of
from otgm.helpers import grouped
from otgm.stored_runs.cells import Cell, over_seeds
from otgm.stored_runs.committed import data_differences, is_committed, results_folder, setting_differences
from otgm.stored_runs.ledger import MANIFEST, Manifest
from otgm.stored_runs.stale_cells import usable_cells
from otgm.tasks import Rival


@dataclass(frozen=True)
class _Side:
    name: str  # as the user typed it
    folder: Path
    method: str | None  # None: every method of the folder
    cells: list[Cell]

    def rivals(self, method: str | None) -> Iterator[Rival]:
        for seeds in over_seeds(cell for cell in self.cells if method in (None, cell.label)):
            name = self.name if self.method else f"{self.name}:{seeds[0].label}"
            yield Rival(name, results_folder(self.folder), seeds)

    @property
    def experiments(self) -> list[str]:
        present = [cell.experiment for cell in self.cells if self.method in (None, cell.label)]
        return [name for name in dict.fromkeys([*experiments(), *present]) if name in present]


def _locate(name: str, results: Path) -> tuple[Path, str | None]:
    """A method of `results` wins over a folder of the same name. Both may have colons in their names."""
    folder = results_folder(results)
    if (folder / MANIFEST).is_file() and any(cell.label == name for cell in Manifest.read(folder).cells):
        return results, name
    if (Path(name).expanduser() / MANIFEST).is_file() or is_committed(Path(name)):
        return Path(name).expanduser(), None
    colons = [position for position, character in enumerate(name) if character == ":"]
    for position in reversed(colons):
        folder = Path(name[:position]).expanduser()
        if folder.is_dir() or is_committed(folder):
            return folder, name[position + 1 :] or None
    if colons or Path(name).name != name:
        raise OtgmError(f"'{name}' is neither a method in {results}, a results folder, nor FOLDER:METHOD.")
    return results, name


def _narrowed(side: _Side, dataset: str | None, experiment: str | None, noise: float | None) -> _Side:
    wanted = [
        ("experiment", "experiment", experiment),
        ("method", "label", side.method),
        ("data set", "dataset", dataset),
        ("noise rate", "noise", noise),
    ]
    cells, within = side.cells, ""
    for noun, attribute, value in wanted:
        if value is not None:
            present = ", ".join(dict.fromkeys(str(getattr(cell, attribute)) for cell in cells)) or "none"
            cells = [cell for cell in cells if getattr(cell, attribute) == value]
            if not cells:
                raise OtgmError(f"{side.folder} has no {noun} '{value}'{within}. It has: {present}.")
            within += f"{',' if within else ' for'} {noun} {value}"
    return replace(side, cells=cells)


def _in_the_same_setting(a: _Side, b: _Side) -> Iterator[tuple[Rival, Rival]]:
    def setting(rival: Rival) -> tuple[object, ...]:
        _, dataset, label, noise, beta = rival.cells[0].row
        return dataset, noise, beta, a.method or b.method or label

    method = None if a.method and b.method else a.method or b.method  # a bare folder takes the other side's
    theirs = grouped(b.rivals(method), setting)
    for first in a.rivals(method):
        for second in theirs.get(setting(first), []):
            yield first, second


def _not_run(a: Rival, b: Rival) -> str:
    for rival in (a, b):
        if all(cell.problem for cell in rival.cells):
            heading = f"A = {a.name}, B = {b.name}, on {a.cells[0].dataset}"
            return f"{heading}\nNo verdict: {rival.name} was not run. {rival.cells[0].problem}"
    return ""


def _refuse_unlike_committed(own: Rival, committed: Rival) -> None:
    ours, theirs = (next(cell for cell in each.cells if cell.problem is None) for each in (own, committed))
    differences = setting_differences(ours, theirs) or data_differences(own.out, ours, theirs)
    if differences:
        raise OtgmError(
            f"{own.name} and {committed.name} differ on {ours.dataset}: {'; '.join(differences)}. "
            "Run it with the committed run's data and settings, or train the other method beside it."
        )


def _comparison(a: Rival, b: Rival, metric: str | None) -> str:
    try:
        text = task_of(a.cells[0]).compare(a, b, metric)
    except FileNotFoundError as error:
        raise OtgmError(f"{error.filename} is missing: a comparison needs the folder's runs.") from error
    done = [cell for cell in (*a.cells, *b.cells) if cell.problem is None]
    return "\n".join([text, *lines_of(standing_notes(done))])


def compare(
    a: str,
    b: str,
    results: Path,
    dataset: str | None,
    experiment: str | None = None,
    noise: float | None = None,
    metric: str | None = None,
) -> str:
    """A − B in every setting that they share. Each is a method of `results`, `FOLDER:method`, or a folder."""
    sides = []
    for name in (a, b):
        folder, method = _locate(name, results)
        sides.append(_Side(name, folder, method, usable_cells(results_folder(folder))))
    shared = [name for name in sides[0].experiments if name in sides[1].experiments]
    experiment = experiment or next(iter(shared or sides[0].experiments), None)
    rivals = list(_in_the_same_setting(*(_narrowed(side, dataset, experiment, noise) for side in sides)))
    if not rivals:
        raise OtgmError(
            f"{a} and {b} share no method, data set and setting in the experiment '{experiment}'."
        )
    if all(_not_run(*pair) for pair in rivals):
        raise OtgmError(_not_run(*rivals[0]).replace("\n", ". "))
    if is_committed(sides[0].folder) != is_committed(sides[1].folder):
        for pair in rivals:
            if not _not_run(*pair):
                _refuse_unlike_committed(*(pair if is_committed(sides[1].folder) else pair[::-1]))
    parts = [_not_run(*pair) or _comparison(*pair, metric) for pair in rivals]
    caveats = method_note(cell for pair in rivals for rival in pair for cell in rival.cells)
    return spelled("\n\n".join(filter(None, [*parts, caveats])))
