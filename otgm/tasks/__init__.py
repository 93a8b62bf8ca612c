"""A `Task` is a kind of problem, and an `Experiment` a question about it. docs/extending.md adds one of each.

Planning imports both, in every job. So their methods import pandas and Matplotlib only when they are called.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from otgm.config.schema import Config, Section
from otgm.stored_runs.cells import Cell, Recipe
from otgm.tasks.planner import Planner

if TYPE_CHECKING:
    from pandas import DataFrame

    from otgm.evaluation.mention import Spelling
    from otgm.report.page import Exhibit, PagePart


@dataclass(frozen=True)
class Rule:
    """A kind of Snakemake job, and what it asks of a cluster."""

    name: str
    mem_mb: int = 1000
    runtime: int = 20  # minutes
    threads: int = 1
    gpu: bool = False


FETCH = Rule("fetch", runtime=240)


class Rival(NamedTuple):
    """One side of a comparison: the seeds of one method in one setting."""

    name: str
    out: Path
    cells: list[Cell]


class Task:
    """By default a cell's main step writes `scores.csv`, with the columns `metric` and `value`.

    Values are percentages, and higher is better. The result file, a table, `otgm compare` and the gate then
    follow. A task whose answer has another form overrides the methods that read it.
    """

    name: str
    needs = "a data set and a method of its own"  # for the message when nothing is selected
    planner: type[Planner] = Planner
    datasets: tuple[str, ...] = ()  # those that it brings along, beside the config's

    # The result file, as the gate reads it.
    variant_column: str | None = None  # a further column of scores.csv, for forms of one method
    setting_column: str | None = None  # a further one, with a number at which methods are compared
    measure_column = "metric"
    gated_measures: tuple[str, ...] | None = None  # None is all
    counts_pairs = False  # scores are shares of test pairs, which limits how their seeds can scatter

    def rules(self, config: Config) -> list[Rule]:
        """Every step's job is named `<rule>/<name>`, and the rule is by default named as the stage."""
        raise NotImplementedError

    def recipes(self, experiment: "Experiment", settings: Any, planner: Any) -> Iterable[Recipe]:
        return experiment.cells(planner, settings)

    def narrowed(self, job: str, config: Config) -> Config:
        """A config of fewer cells that still gives `job` all its steps, so that it plans sooner."""
        return config

    @property
    def result_file(self) -> str:
        return f"{self.name}.csv"

    @property
    def score_columns(self) -> list[str]:
        return [name for name in (self.variant_column, self.setting_column) if name]

    @property
    def columns(self) -> list[str]:
        """Those that a result file must have."""
        return ["experiment", "dataset", "method", *self.score_columns, "seed", "metric", "value"]

    def gated_column(self, metric: str) -> str:
        """The column that the gate holds in an experiment that ranks by `metric`."""
        return "value"

    def gated_lines(self, lines: "DataFrame", column: str, path: Path) -> Iterable["DataFrame"]:
        """An experiment's lines of the result file `path`, as text, and any more to hold in `column`."""
        return [lines]

    def results(self, out: Path, cells: Sequence[Cell]) -> list[Any]:
        """One result for each row of `cells`. It has its first cell as `.cell`."""
        from otgm.tasks.seed_scores import read_scores

        return read_scores(self, out, cells)

    def result_lines(self, results: list[Any]) -> str:
        from otgm.tasks.seed_scores import as_csv

        return as_csv(self, results)

    def plain_tables(self, experiment: "Experiment", results: list[Any]) -> Iterable["Exhibit"]:
        from otgm.tasks.seed_scores import plain_table

        return [plain_table(self, experiment.name, results)]

    def compare(self, a: Rival, b: Rival, metric: str | None) -> str:
        """A − B with its interval and a verdict. Both have a seed that ran."""
        from otgm.tasks.seed_scores import comparison

        return comparison(self, a, b, metric or a.cells[0].metric)

    def at_a_glance(
        self, shown: dict["Experiment", list["Exhibit"]], results: list[Any]
    ) -> Iterable["Exhibit"]:
        """What leads the report."""
        return []

    def page_parts(
        self, results: dict["Experiment", list[Any]], spelling: "Spelling"
    ) -> Iterable["PagePart"]:
        """What report.html shows besides tables and figures."""
        return []


class Experiment:
    name: str
    task: Task
    metric: str  # what its tables rank by, and `otgm compare` takes
    Settings: type[Section] = Section  # its keys under `experiments.<name>` in the config
    methods: tuple[str, ...] = ()  # those that it brings along, beside the config's
    swept: tuple[str, ...] = ()  # which of a cell's `noise` and `beta` it varies
    heading = "Further experiments"  # in the report
    needs = ""  # if more than its task does
    # The tables that it always gives, with `{}` for a data set. None is one, under the experiment's name.
    tables: tuple[str, ...] | None = None

    def cells(self, planner: Any, settings: Any) -> Iterable[Recipe]:
        """`planner` is of its task's kind, and `settings` of its own."""
        raise NotImplementedError

    def cell(self, dataset: str, method: str, seed: int, **more: Any) -> Cell:
        return Cell(self.name, dataset, method, seed, self.task.name, self.metric, self.swept, **more)

    def exhibits(self, results: list[Any]) -> Iterable["Exhibit"]:
        """Its tables and figures, from its task's `results`."""
        return self.task.plain_tables(self, results)

    def appendix(self, results: list[Any]) -> dict[str, Iterable["Exhibit"]]:
        """Further exhibits by heading, which follow those of all its task's experiments."""
        return {}
