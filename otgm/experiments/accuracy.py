"""`accuracy`: clean training data, and pairs that keep only their shared keypoints."""

from collections.abc import Iterable, Iterator
from typing import Any

from otgm.config.schema import Scope
from otgm.stored_runs.cells import Recipe
from otgm.tasks.matching import MatchingExperiment
from otgm.tasks.matching.planner import MatchingPlanner
from otgm.tasks.matching.trials import Trial


class Accuracy(MatchingExperiment):
    name, heading, headline = "accuracy", "Accuracy", "Accuracy (%)"
    tables = ("overview", "accuracy-{}", "difficulty-{}", "running-time")

    def cells(self, planner: MatchingPlanner, settings: Scope) -> Iterator[Recipe]:
        return planner.on_every_set(lambda method: [Trial(self, method)], with_external=True)

    def exhibits(self, results: list[Any]) -> Iterable[Any]:
        from otgm.tasks.matching.tables.accuracy import accuracy_tables
        from otgm.tasks.matching.tables.matched_pairs import matched_pairs

        return [*accuracy_tables(results), *matched_pairs(results)]

    def appendix(self, results: list[Any]) -> dict[str, Iterable[Any]]:
        from otgm.tasks.matching.tables.running_time import running_time_tables

        return {"Running time": running_time_tables(results)}


EXPERIMENT = Accuracy()
