"""`ablation`: each method beside its variants. A user's method without variants joins as it is."""

from collections.abc import Iterable, Iterator
from itertools import product
from typing import Any

from otgm.config.names import known
from otgm.config.schema import Config, Scope, Shares, Variant
from otgm.experiments.beta import Beta
from otgm.stored_runs.cells import Recipe
from otgm.tasks.matching import MatchingExperiment
from otgm.tasks.matching.planner import MatchingPlanner
from otgm.tasks.matching.trials import Trial


class AblationSettings(Scope):
    variants: list[Variant]
    rates: Shares


def variants_of(method: str, variants: list[Variant], config: Config) -> list[tuple[str, dict[str, Any]]]:
    """Their labels and options. Where several have no label, their options label them."""
    own = [each for each in variants if known("method", each.method, config.methods) == method]
    ambiguous = sum(not each.label for each in own) > 1
    labelled = []
    for variant in own:
        options = ", ".join(f"{name} = {value}" for name, value in variant.options.items())
        labelled.append((options if ambiguous and not variant.label else variant.label, variant.options))
    return labelled


class Ablation(MatchingExperiment):
    name, heading = "ablation", Beta.heading
    Settings = AblationSettings

    def cells(self, planner: MatchingPlanner, settings: AblationSettings) -> Iterator[Recipe]:
        def trials(method: str) -> Iterator[Trial]:
            variants = variants_of(method, settings.variants, planner.config)
            if not variants and planner.config.methods[method].source:
                variants = [("", {})]
            for rate, (label, options) in product(settings.rates, variants):
                yield Trial(self, method, sweep=True, noise=rate, variant=label, options=options)

        return planner.on_every_set(trials)

    def exhibits(self, results: list[Any]) -> Iterable[Any]:
        from otgm.tasks.matching.tables.sweeps import ablation_tables

        return ablation_tables(results)


EXPERIMENT = Ablation()
