"""`partial`: nothing is filtered, and a method must say which points have no partner."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from otgm.config.schema import Scope, Whole
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner, WholeGraphs
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("partial", "partial-{}")


class Settings(Scope):
    outliers: Annotated[Whole, Field(ge=0)] | None = None


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    whole = WholeGraphs(settings.outliers)
    return on_every_set(planner, lambda method: [Trial("partial", method, whole=whole)])
