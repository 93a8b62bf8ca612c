"""`ablation`: each method beside its variants. A user's method without variants joins as it is."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from otgm.config.names import known
from otgm.config.schema import Scope, Section, Shares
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


def _labelled(variants: list[Variant]) -> list[tuple[str, dict[str, Any]]]:
    """Where several of one method's variants have no label, their options label them."""
    ambiguous = sum(not variant.label for variant in variants) > 1
    return [
        (
            each.label or ambiguous * ", ".join(f"{key} = {value}" for key, value in each.options.items()),
            each.options,
        )
        for each in variants
    ]


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    config = planner.config
    methods = [known("method", variant.method, config.methods) for variant in settings.variants]

    def trials(method: str) -> Iterator[Trial]:
        own = [variant for name, variant in zip(methods, settings.variants, strict=True) if name == method]
        variants = _labelled(own) or [("", {})] * bool(config.methods[method].source)
        for rate, (label, options) in product(settings.rates, variants):
            yield Trial("ablation", method, sweep=True, noise=rate, variant=label, options=options)

    return on_every_set(planner, trials)
