"""`beta`: the sweep over the distillation weight. A user's method joins if it has an option `beta`."""

from collections.abc import Iterator
from itertools import product

from otgm.config.loading import source_file
from otgm.config.names import known
from otgm.config.schema import Scope, Section, Shares
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("beta",)


class Settings(Section):
    datasets: list[str] | None = None
    methods: list[str]
    values: Shares
    rates: Shares


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    config = planner.config
    listed = [known("method", name, config.methods) for name in settings.methods]

    def trials(method: str) -> Iterator[Trial]:
        options = planner.declared_options(source_file(config, method)) or {}
        if method in listed or (config.methods[method].source and "beta" in options):
            for rate, beta in product(settings.rates, settings.values):
                yield Trial("beta", method, sweep=True, noise=rate, options={"beta": beta})

    return on_every_set(planner.within(Scope(datasets=settings.datasets)), trials)
