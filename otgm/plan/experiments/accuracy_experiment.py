"""`accuracy`: clean training data, and pairs that keep only their shared keypoints."""

from collections.abc import Iterator

from otgm.config.schema import Scope
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("overview", "accuracy-{}", "difficulty-{}", "running-time")
Settings = Scope


def cells(planner: Planner, _: Settings) -> Iterator[Recipe]:
    return on_every_set(planner, lambda method: [Trial("accuracy", method)], with_external=True)
