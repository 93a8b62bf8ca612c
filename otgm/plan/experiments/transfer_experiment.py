"""`transfer`: the weights of `accuracy`, tested on every selected set."""

from collections.abc import Iterator
from itertools import product

from otgm.config.schema import Scope
from otgm.plan.matching import trained
from otgm.plan.planner import Planner
from otgm.plan.trials import Trial, is_external
from otgm.store.ledger import Recipe

TABLES = ("transfer",)
Settings = Scope


def cells(planner: Planner, _: Settings) -> Iterator[Recipe]:
    config, datasets = planner.config, planner.keypoint_sets
    methods = [name for name in planner.matching_methods if not is_external(config, name)]
    if len(datasets) > 1:
        for method, source, target, seed in product(methods, datasets, datasets, config.seeds):
            yield trained(planner, source, Trial("transfer", method, "accuracy"), seed, tested_on=target)
