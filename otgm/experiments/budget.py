"""`budget`: `accuracy` after shorter and longer training, to see whether the ranking holds."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any

from pydantic import BeforeValidator

from otgm.config.layers import listed
from otgm.config.names import UNTRAINED
from otgm.config.schema import Rate, Scope
from otgm.experiments.accuracy import Accuracy
from otgm.stored_runs.cells import Recipe
from otgm.tasks.matching import MatchingExperiment
from otgm.tasks.matching.planner import MatchingPlanner
from otgm.tasks.matching.trials import Trial


class BudgetSettings(Scope):
    factors: Annotated[list[Rate], BeforeValidator(listed)] = []  # of the usual number of steps


class Budget(MatchingExperiment):
    name, heading = "budget", "Training budget"
    needs = "a keypoint set and a method that is trained"
    Settings = BudgetSettings
    tables = ("budget-{}",)
    compares_methods = False

    def cells(self, planner: MatchingPlanner, settings: BudgetSettings) -> Iterator[Recipe]:
        def trials(method: str) -> Iterator[Trial]:
            for factor in [] if method in UNTRAINED else sorted(set(settings.factors)):
                yield Trial(
                    self, method, Accuracy.name, steps_factor=factor, variant=f"{factor:g} × the steps"
                )

        return planner.on_every_set(trials)

    def exhibits(self, results: list[Any]) -> Iterable[Any]:
        from otgm.tasks.matching.tables.sweeps import budget_exhibits

        return budget_exhibits(results)


EXPERIMENT = Budget()
