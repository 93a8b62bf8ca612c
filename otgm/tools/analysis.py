"""`otgm.load_results`: a results folder as DataFrames. docs/results.md explains their columns."""

from collections.abc import Collection, Iterator
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from otgm.config.names import known
from otgm.errors import OtgmError
from otgm.evaluation.metrics import ACCURACY, METRICS, percent
from otgm.evaluation.pair_lists import PairList
from otgm.evaluation.results import Result, scored_on_other_pairs
from otgm.helpers import grouped
from otgm.stored_runs.cells import Cell
from otgm.stored_runs.committed import results_folder
from otgm.stored_runs.stale_cells import usable_cells
from otgm.tasks.clustering import CLUSTERING
from otgm.tasks.matching import MATCHING
from otgm.tasks.placement import PLACEMENT
from otgm.tasks.placement.results import frame_of as placement_frame
from otgm.tasks.seed_scores import frame_of

_KEY = ["experiment", "dataset", "method", "noise", "beta", "seed"]
_SCORES = [ACCURACY, *METRICS]
_ABOUT_A_CELL = ["backbone", "budget", "split", "stale", "remark", "problem", "run"]
_ABOUT_A_PAIR = ["pair", "source", "target", "source_object", "target_object", "category", "difficulty"]


def _key(cell: Cell) -> dict[str, Any]:
    beta = float("nan") if cell.beta is None else cell.beta
    return dict(
        zip(_KEY, (cell.experiment, cell.dataset, cell.label, cell.noise, beta, cell.seed), strict=True)
    )


def _overall_scores(result: Result) -> Iterator[tuple[str, dict[str, Any]]]:
    if result.pairs:
        scores = {name: result.scores(result.pairs.summary_groups["all"], name) for name in _SCORES}
        for seed, cell in enumerate(result.done):
            own = {name: values[seed] for name, values in scores.items()}
            yield cell.key, own | {"split": result.pairs.summary["split"]}


def _described(pairs: PairList) -> pd.DataFrame:
    table = pairs.table.assign(pair=range(len(pairs.table)))
    for side in ("source", "target"):
        objects = pairs.objects.iloc[getattr(pairs.frozen, side)]
        table[side], table[f"{side}_object"] = objects["image"].to_numpy(), objects["name"].to_numpy()
    return table[list(dict.fromkeys([*_ABOUT_A_PAIR, *table]))]


def _scored_pairs(result: Result) -> Iterator[pd.DataFrame]:
    if result.pairs:
        scores = {name: percent(*metric.ratio(result.counts)) for name, metric in METRICS.items()}
        values, pairs = asdict(result.counts) | {ACCURACY: result.accuracy} | scores, _described(result.pairs)
        for seed, cell in enumerate(result.done):
            yield pd.DataFrame(_key(cell) | dict(pairs.items()) | {n: v[seed] for n, v in values.items()})


@dataclass(frozen=True, repr=False)
class Results:
    """The scores of one results folder, in percent. Each frame is made when it is first used."""

    _cells: list[Cell]
    _results: list[Result]
    clustering: pd.DataFrame  # a row for each clustering cell and metric
    placement: pd.DataFrame  # the rows of placement.csv

    @cached_property
    def cells(self) -> pd.DataFrame:
        """A row for each cell. One that was not run has a `problem`, and no scores."""
        scores = dict(each for result in self._results for each in _overall_scores(result))
        rows = [
            _key(cell)
            | {name: getattr(cell, name) for name in ("backbone", "budget", "stale", "remark")}
            | {"problem": cell.problem or "", "run": cell.folders.get("score") or cell.folders.get(cell.main)}
            | scores.get(cell.key, {})
            for cell in self._cells
        ]
        return pd.DataFrame(rows, columns=[*_KEY, *_SCORES, *_ABOUT_A_CELL])

    @cached_property
    def pairs(self) -> pd.DataFrame:
        """A row for each test pair of each matching cell that ran."""
        frames = [frame for result in self._results for frame in _scored_pairs(result)]
        columns = [*_KEY, *_ABOUT_A_PAIR, "correct", "keypoints", "predicted", *_SCORES]
        return pd.concat(frames, ignore_index=True) if frames else pd.DataFrame(columns=columns)


def _as_usable(out: Path, cell: Cell) -> Cell:
    if cell.problem is None and cell.task == MATCHING.name:
        try:
            if scored_on_other_pairs(out, cell):
                return replace(cell, problem="The test pairs have changed since it was scored.")
        except OtgmError as error:  # its runs were deleted
            return replace(cell, problem=str(error))
    return cell


def load_results(out: str | PathLike[str], experiments: str | Collection[str] | None = None) -> Results:
    """Open the folder that `otgm run` wrote, or "committed", or some experiments. Nothing is changed."""
    folder = results_folder(Path(out).expanduser())
    cells = usable_cells(folder)
    if experiments is not None:
        present = dict.fromkeys(cell.experiment for cell in cells)
        asked = [experiments] if isinstance(experiments, str) else experiments
        wanted = {known("experiment", name, present) for name in asked}
        cells = [cell for cell in cells if cell.experiment in wanted]
    cells = [_as_usable(folder, cell) for cell in cells]
    if all(cell.problem for cell in cells):
        cause = f" Its first cell has none: {cells[0].problem}" if cells else ""
        raise OtgmError(f"{folder} holds no results.{cause}")
    of_task = grouped(cells, lambda cell: cell.task)
    try:
        clusterings = CLUSTERING.results(folder, of_task.get(CLUSTERING.name, []))
        matchings = MATCHING.results(folder, of_task.get(MATCHING.name, []))
        placements = PLACEMENT.results(folder, of_task.get(PLACEMENT.name, []))
        return Results(cells, matchings, frame_of(CLUSTERING, clusterings), placement_frame(placements))
    except FileNotFoundError as error:
        raise OtgmError(f"{error.filename} is missing. `otgm run` makes it again.") from None
