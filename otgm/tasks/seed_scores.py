"""Results that are a few scores a seed: their result file, a plain table, and a comparison."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from tabulate import tabulate

from otgm.config.names import known
from otgm.errors import OtgmError
from otgm.escaping import csv_rows
from otgm.evaluation import mention
from otgm.evaluation.intervals import LEVEL, ONE_SEED, seed_difference
from otgm.evaluation.metrics import DIGITS
from otgm.evaluation.notes import seeds_note, standing_notes
from otgm.report.ranking import mark_best, rows_from_columns
from otgm.report.table import METHOD, STALE, Entry, Table
from otgm.stored_runs.cells import Cell, over_seeds
from otgm.stored_runs.records import Record

if TYPE_CHECKING:
    from otgm.tasks import Rival, Task


@dataclass(frozen=True)
class SeedScores:
    """One method on one data set."""

    out: Path
    planned: list[Cell]
    lines: list[dict[Any, Any]]  # of the result file

    @property
    def cell(self) -> Cell:
        return self.planned[0]


def read_scores(task: "Task", out: Path, cells: Sequence[Cell]) -> list[SeedScores]:
    results = []
    for planned in over_seeds(cells):
        lines: list[dict[Any, Any]] = []
        for cell in planned:
            if cell.problem is None:
                run = cell.folders[cell.main]
                about = {"experiment": cell.experiment, "dataset": cell.dataset, "method": cell.label}
                for score in pd.read_csv(out / run / "scores.csv").to_dict("records"):
                    lines.append({**score, **about, "seed": cell.seed, "run": run})
        results.append(SeedScores(out, planned, lines))
    return results


def frame_of(task: "Task", results: Sequence[SeedScores]) -> pd.DataFrame:
    lines = [line for result in results for line in result.lines]
    return pd.DataFrame(lines, columns=[*task.columns, "run"]).astype({"value": float})


def as_csv(task: "Task", results: Sequence[SeedScores]) -> str:
    scores = frame_of(task, results).round(DIGITS)
    return csv_rows([list(scores.columns), *scores.itertuples(index=False)])


def ranked(rivals: Sequence[tuple[pd.DataFrame, list[Cell]]]) -> list[Entry]:
    """Each rival is its lines of the result file, one a seed, and its planned cells."""
    values, entries = [lines["value"].to_numpy() for lines, _ in rivals], []
    for own, (_, cells) in zip(values, rivals, strict=True):
        if len(own) or any(cell.problem and not cell.stale for cell in cells):
            entries.append(Entry.over_seeds(own, len(cells)))
        else:
            entries.append(Entry(absent=STALE) if any(cell.stale for cell in cells) else Entry())
    mark_best(entries, lambda best, other: seed_difference(values[best], values[other], False).within_noise)
    return entries


def _labelled(task: "Task", scores: pd.DataFrame) -> pd.DataFrame:
    """With the task's two further columns in words, as `variant` and `setting`."""
    variant = scores[task.variant_column].astype(str) if task.variant_column else ""
    setting = (
        f"{task.setting_column} = " + scores[task.setting_column].astype(str) if task.setting_column else ""
    )
    return scores.assign(variant=variant, setting=setting)


def plain_table(task: "Task", experiment: str, results: Sequence[SeedScores]) -> Table:
    """The experiment's metric, with a row for each method and a column for each data set and setting."""
    metric, cells = results[0].cell.metric, [cell for result in results for cell in result.planned]
    scores = _labelled(task, frame_of(task, results))
    scores = scores[scores["metric"] == metric]

    def forms(column: str, name: str, further: str) -> list[tuple[str, str]]:
        return [(name, each) for each in scores[scores[column] == name][further].unique()] or [(name, "")]

    rows = dict.fromkeys(form for cell in cells for form in forms("method", cell.label, "variant"))
    columns = dict.fromkeys(form for cell in cells for form in forms("dataset", cell.dataset, "setting"))
    entries = []
    for dataset, setting in columns:
        rivals = []
        for method, variant in rows:
            own = scores[["dataset", "setting", "method", "variant"]] == [dataset, setting, method, variant]
            planned = [cell for cell in cells if (cell.dataset, cell.label) == (dataset, method)]
            rivals.append((scores[own.all(axis=1)], planned))
        entries.append(ranked(rivals))
    return Table(
        experiment,
        f"{metric.capitalize()} (%) in the experiment {experiment}",
        [METHOD],
        [_joined(mention.dataset(dataset), setting) for dataset, setting in columns],
        rows_from_columns([[_joined(mention.method(method), variant)] for method, variant in rows], entries),
        notes=[seeds_note(cells), *standing_notes(cells)],
    )


def _joined(*parts: str) -> str:
    return ", ".join(filter(None, parts))


def _data_of(rival: "Rival") -> list[str]:
    cell = next(cell for cell in rival.cells if cell.problem is None)
    return [
        Record.load(rival.out / folder).content()
        for role, folder in cell.folders.items()
        if role != cell.main
    ]


def comparison(task: "Task", a: "Rival", b: "Rival", metric: str) -> str:
    """Only the seeds vary, so the interval holds for this data set, and says nothing of others like it."""
    dataset = a.cells[0].dataset
    if _data_of(a) != _data_of(b):
        raise OtgmError(
            f"{a.name} and {b.name} ran on different versions of {dataset}. Run both with the same."
        )
    sides = [_labelled(task, frame_of(task, read_scores(task, rival.out, rival.cells))) for rival in (a, b)]
    present = list(sides[0]["metric"].unique())
    # Data without labels lack the metrics that need them.
    metric = (
        present[0]
        if metric == a.cells[0].metric and metric not in present
        else known("metric", metric, present)
    )
    ours, theirs = (
        side[side["metric"] == metric].groupby(["setting", "variant"], sort=False) for side in sides
    )
    lines = []
    for ((setting, variant), own), ((other_setting, other_variant), other) in product(ours, theirs):
        same_method = a.cells[0].label == b.cells[0].label
        if setting == other_setting and (variant == other_variant or not same_method):
            values = [side.sort_values("seed")["value"].to_numpy() for side in (own, other)]
            found = seed_difference(
                values[0], values[1], same_method and set(own["seed"]) == set(other["seed"])
            )
            form = _joined(str(setting), f"{variant} against {other_variant}" if variant else "")
            means = [f"{side.mean():.2f}" for side in values]
            lines.append([form or "all", *means, *found.columns(), found.verdict(a.name, b.name)])
    header = ["Setting", "A", "B", "A − B", f"{LEVEL:.0%} interval", "Verdict"]
    parts = [
        f"A = {a.name}, B = {b.name}, on {dataset}, by {metric}",
        tabulate(lines, header, disable_numparse=True),
    ]
    if min(side["seed"].nunique() for side in sides) == 1:
        parts.append(ONE_SEED)
    return "\n".join(parts)
