"""`partial-ablation`: variants of a method in the setting of `partial`, whose runs it shares."""

from collections.abc import Iterator

from otgm.plan.experiments import partial_experiment
from otgm.plan.experiments.ablation_experiment import Variant, variants_of
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner, WholeGraphs
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("partial-ablation",)


class Settings(partial_experiment.Settings):
    variants: list[Variant]


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    def trials(method: str) -> Iterator[Trial]:
        for label, options in variants_of(method, settings.variants, planner.config):
            whole = WholeGraphs(settings.outliers)
            yield Trial("partial-ablation", method, "partial", variant=label, options=options, whole=whole)

    return on_every_set(planner, trials)
