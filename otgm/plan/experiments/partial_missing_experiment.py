"""`partial-missing`: `partial`, where inliers go missing too, so that their count can't be memorised."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from otgm.config.schema import Scope, Share, Whole
from otgm.plan.matching import on_every_set
from otgm.plan.planner import Planner, WholeGraphs
from otgm.plan.trials import Trial
from otgm.store.ledger import Recipe

TABLES = ("partial-missing", "partial-missing-{}")


class Settings(Scope):
    outliers: Annotated[Whole, Field(ge=0)] | None = None
    share: Annotated[Share, Field(lt=1)] = 0.2


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    whole = WholeGraphs(settings.outliers, settings.share)
    return on_every_set(planner, lambda method: [Trial("partial-missing", method, "partial", whole=whole)])
