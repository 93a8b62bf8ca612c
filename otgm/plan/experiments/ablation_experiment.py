"""`ablation`: each method beside its variants. A user's method without variants joins as it is."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from otgm.config.names import known
from otgm.config.schema import Config, Scope, Section, Shares
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("ablation",)


class Variant(Section):
    method: str
    label: str = ""
    options: dict[str, Any] = {}


class Settings(Scope):
    variants: list[Variant]
    rates: Shares


def variants_of(method: str, variants: list[Variant], config: Config) -> list[tuple[str, dict[str, Any]]]:
    """Their labels and options. Where several have no label, their options label them."""
    own = [each for each in variants if known("method", each.method, config.methods) == method]
    ambiguous = sum(not each.label for each in own) > 1
    return [
        (each.label or ambiguous * ", ".join(f"{k} = {v}" for k, v in each.options.items()), each.options)
        for each in own
    ]


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    config = planner.config

    def trials(method: str) -> Iterator[Trial]:
        variants = variants_of(method, settings.variants, config) or [("", {})] * bool(
            config.methods[method].source
        )
        for rate, (label, options) in product(settings.rates, variants):
            yield Trial("ablation", method, sweep=True, noise=rate, variant=label, options=options)

    return on_every_set(planner, trials)
