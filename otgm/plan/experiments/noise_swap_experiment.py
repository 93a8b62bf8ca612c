"""`noise-swap`: `noise`, with keypoints that take each other's places, as when left is taken for right."""

from collections.abc import Iterator

from otgm.config.schema import Scope, Shares
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("noise-swap-{}",)


class Settings(Scope):
    rates: Shares = [0, 0.3, 0.5]


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    def trials(method: str) -> Iterator[Trial]:
        for rate in settings.rates:
            yield Trial("noise-swap", method, "noise", sweep=True, noise=rate, noise_kind="swap")

    return on_every_set(planner, trials)
