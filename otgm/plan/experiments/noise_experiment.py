"""`noise`: accuracy on clean test pairs, against the share of disturbed training keypoints."""

from collections.abc import Iterator

from otgm.config.schema import Scope, Share, Shares
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("noise-{}",)


class Settings(Scope):
    rates: Shares
    diagnose_at: Share


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    def trials(method: str) -> Iterator[Trial]:
        for rate in settings.rates:
            yield Trial("noise", method, sweep=True, noise=rate, diagnose=rate == settings.diagnose_at)

    return on_every_set(planner, trials)
