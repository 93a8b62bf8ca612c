"""`ari`: clustering into as many groups as there are classes, or for Leiden, as it finds."""

from collections.abc import Iterator

from otgm.config.schema import Section, Seeds
from otgm.plan.clustering import on_every_matrix
from otgm.plan.planner import Planner
from otgm.store.ledger import Recipe
from otgm.store.specs import ClusterSpec

TABLES = ()  # `ari` or `silhouette`, as the data turn out to have labels or not
METHODS = ("srgwi", "srgwb", "kmeans", "spectral", "leiden")


class Settings(Section):
    seeds: Seeds


def cells(planner: Planner, settings: Settings) -> Iterator[Recipe]:
    def spec(dataset: str, method: str, seed: int) -> ClusterSpec:
        clusters = planner.config.datasets[dataset].clusters
        return ClusterSpec(experiment="ari", method=method, seed=seed, clusters=clusters)

    return on_every_matrix(planner, METHODS, settings.seeds, spec)
