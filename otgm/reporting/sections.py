"""Which exhibits each experiment has, and under which heading the report shows them."""

from collections.abc import Callable, Iterable
from pathlib import Path

import pandas as pd

from otgm.evaluation.results import Result
from otgm.reporting.exhibits.accuracy_tables import accuracy_tables, plain_tables, transfer_tables
from otgm.reporting.exhibits.clustering_tables import clustering_exhibits
from otgm.reporting.exhibits.diagnostics import diagnostic_exhibits
from otgm.reporting.exhibits.overview import overview_pictures
from otgm.reporting.exhibits.partial_tables import partial_tables
from otgm.reporting.exhibits.running_time import running_time_tables
from otgm.reporting.exhibits.sweeps import ablation_tables, beta_tables, noise_exhibits
from otgm.reporting.exhibits.table import Table
from otgm.reporting.rendering.pictures import Picture
from otgm.store.cells import Cell, grouped

Exhibit = Table | Picture
_Maker = Callable[[list[Result]], Iterable[Exhibit]]

_MATCHING: list[tuple[str, str, _Maker]] = [
    ("Accuracy", "accuracy", accuracy_tables),
    ("Points without a partner", "partial", partial_tables),
    ("Points without a partner", "partial-missing", partial_tables),
    ("Transfer", "transfer", transfer_tables),
    ("Noisy annotations", "noise", noise_exhibits),
    ("Noisy annotations", "noise-swap", noise_exhibits),
    ("Distillation and ablations", "beta", beta_tables),
    ("Distillation and ablations", "ablation", ablation_tables),
    ("Distillation and ablations", "partial-ablation", ablation_tables),
    ("Diagnostics", "noise", diagnostic_exhibits),
    ("Running time", "accuracy", running_time_tables),
]


def sections(
    out: Path, cells: list[Cell], results: list[Result], clustering: pd.DataFrame
) -> dict[str, list[Exhibit]]:
    experiments = grouped(results, lambda result: result.cell.experiment)
    named = {experiment for _, experiment, _ in _MATCHING}
    further = [("Further experiments", name, plain_tables) for name in experiments if name not in named]
    found: dict[str, list[Exhibit]] = {}
    for heading, experiment, make in [*_MATCHING, *further]:
        if experiment in experiments:
            found.setdefault(heading, []).extend(make(experiments[experiment]))
    tables = (exhibit for exhibits in found.values() for exhibit in exhibits if isinstance(exhibit, Table))
    found = {"At a glance": list(overview_pictures(tables, results)), **found}
    found["Clustering"] = list(clustering_exhibits(out, cells, clustering))
    return {heading: exhibits for heading, exhibits in found.items() if exhibits}
