"""`beta`: the sweep over the distillation weight. A user's method joins if it has an option `beta`."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from otgm.config.loading import source_file
from otgm.config.names import known
from otgm.config.schema import Scope, Section, Shares
from otgm.stored_runs.cells import Recipe
from otgm.tasks.matching import MatchingExperiment
from otgm.tasks.matching.planner import MatchingPlanner
from otgm.tasks.matching.trials import Trial


class BetaSettings(Section):
    datasets: list[str] | None = None
    methods: list[str] = ["otgm"]  # it stays when a selection lifts the preset's limits
    values: Shares
    rates: Shares


class Beta(MatchingExperiment):
    name, heading, swept = "beta", "Distillation and ablations", ("beta",)
    Settings = BetaSettings
    compares_methods = False

    def cells(self, planner: MatchingPlanner, settings: BetaSettings) -> Iterator[Recipe]:
        config = planner.config
        listed = [known("method", name, config.methods) for name in settings.methods]

        def trials(method: str) -> Iterator[Trial]:
            if method in listed or (
                config.methods[method].source
                and "beta" in (planner.options_of(source_file(config, method)) or {})
            ):
                for rate, beta in product(settings.rates, settings.values):
                    yield Trial(self, method, sweep=True, noise=rate, options={"beta": beta})

        return planner.within(Scope(datasets=settings.datasets)).on_every_set(trials)

    def exhibits(self, results: list[Any]) -> Iterable[Any]:
        from otgm.tasks.matching.tables.sweeps import beta_exhibits

        return beta_exhibits(results)


EXPERIMENT = Beta()
