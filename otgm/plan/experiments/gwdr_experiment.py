"""`gwdr`: clustering and dimension reduction at once, for several numbers of prototypes."""

from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from otgm.config.schema import Section, Seeds, Whole
from otgm.plan.clustering import on_every_matrix
from otgm.plan.planner import Planner
from otgm.store.ledger import Recipe
from otgm.store.specs import ClusterSpec

TABLES = ("gwdr-{}",)
METHODS = ("gwdr", "gwdr-random", "gwdr-pca", "gwdr-kernel-pca", "embed-then-cluster", "cluster-then-embed")


class Settings(Section):
    seeds: Seeds
    prototypes: Annotated[list[Annotated[Whole, Field(ge=2)]], Field(min_length=1)]


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    def spec(_: str, method: str, seed: int) -> ClusterSpec:
        prototypes = tuple(sorted(set(settings.prototypes)))
        return ClusterSpec(experiment="gwdr", method=method, seed=seed, prototypes=prototypes)

    return on_every_matrix(planner, METHODS, settings.seeds, spec)
