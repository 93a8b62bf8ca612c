"""The cells of the clustering experiments."""

from collections.abc import Iterator
from itertools import product
from typing import Any

from otgm.config.schema import CLUSTERING_METHODS
from otgm.plan.matching import Cell
from otgm.plan.steps import Steps, has_keypoints
from otgm.store.escaping import file_name


def clustering_cells(steps: Steps) -> Iterator[Cell]:
    config = steps.config
    datasets = [name for name in config.select.datasets if not has_keypoints(config, name)]
    experiments = [name for name in CLUSTERING_METHODS if name in config.select.experiments]
    for dataset, experiment in product(datasets, experiments):
        methods = [name for name in CLUSTERING_METHODS[experiment] if name in config.select.methods]
        for method, seed in product(methods, dict.fromkeys(getattr(config.experiments, experiment).seeds)):
            options: dict[str, Any] = {"experiment": experiment, "method": method, "seed": seed}
            if experiment == "ari":
                size: dict[str, Any] = {"clusters": config.datasets[dataset].clusters}
            else:
                size = {"prototypes": sorted(set(config.experiments.gwdr.prototypes))}
            inputs = {"matrix": steps.matrix(dataset)}
            # One job for all methods and seeds, which share their affinities.
            job = ("cluster", f"{file_name(dataset)}.{experiment}")
            name, context = f"{job[1]}.{method}.seed{seed}", {"subject": f"{method} on {dataset}"}
            cluster = steps.add("cluster", name, options | size, inputs, context, job)
            yield {"dataset": dataset, **options}, inputs | {"cluster": cluster}
