"""Placement: given a few labelled images, find the keypoints on others."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from otgm.config.schema import Config
from otgm.stored_runs.cells import Cell
from otgm.tasks import FETCH, Experiment, Rival, Rule, Task
from otgm.tasks.placement.planner import PlacementPlanner

if TYPE_CHECKING:
    from pandas import DataFrame

    from otgm.report.page import Exhibit
    from otgm.tasks.placement.results import Placed


class Placement(Task):
    """A cell's answer is a place for every keypoint of the test images, for each number of references."""

    name = "placement"
    needs = "a set of labelled images and a placement method"
    planner = PlacementPlanner
    setting_column, measure_column = "references", "group"
    gated_measures = ("pck", "exactness")

    def rules(self, config: Config) -> list[Rule]:
        return [FETCH, Rule("place", mem_mb=4000, runtime=240, threads=config.threads)]

    @property
    def columns(self) -> list[str]:
        key = ["experiment", "dataset", "method", "references", "seed", "group"]
        return [*key, "mean_error", "median_error", "pck", "object_size"]

    def gated_column(self, metric: str) -> str:
        return "pck"

    def gated_lines(self, lines: "DataFrame", column: str, path: Path) -> Iterator["DataFrame"]:
        from otgm.tasks.placement.results import gated_lines

        return gated_lines(lines, path)

    def results(self, out: Path, cells: Sequence[Cell]) -> list["Placed"]:
        from otgm.tasks.placement.results import results_of

        return results_of(out, cells)

    def result_lines(self, results: list["Placed"]) -> str:
        from otgm.tasks.placement.results import as_csv

        return as_csv(results)

    def plain_tables(self, experiment: Experiment, results: list[Any]) -> Iterable["Exhibit"]:
        from otgm.tasks.placement.tables import exhibits

        return exhibits(experiment.name, results)

    def compare(self, a: Rival, b: Rival, metric: str | None) -> str:
        from otgm.tasks.placement.comparison import comparison

        return comparison(a, b, metric or a.cells[0].metric)


PLACEMENT = Placement()
