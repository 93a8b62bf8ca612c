"""The difference between two placement methods on the same test images."""

import numpy as np
from tabulate import tabulate

from otgm.config.names import known
from otgm.errors import OtgmError
from otgm.evaluation.intervals import LEVEL, ONE_SEED, Difference, jackknife_variance, seed_difference
from otgm.tasks import Rival
from otgm.tasks.placement.results import Placed

METRICS = ("mean_error", "median_error", "pck")


def _without_each_image(result: Placed, references: int, metric: str) -> np.ndarray:
    summary = np.nanmedian if metric == "median_error" else np.nanmean
    seeds = [errors.values(metric) for errors in result.errors[references].values()]
    return np.array(
        [[summary(np.delete(values, image, 0)) for values in seeds] for image in range(len(seeds[0]))]
    ).mean(1)


def difference(a: Placed, b: Placed, references: int, metric: str) -> Difference:
    """A − B. Test images and seeds vary independently, and equal seeds draw the same references."""
    paired = a.errors[references].keys() == b.errors[references].keys()
    left_out = np.empty(0)
    if len(a.truth) > 1:
        left_out = _without_each_image(a, references, metric) - _without_each_image(b, references, metric)
    scores = a.over_seeds(references, metric), b.over_seeds(references, metric)
    return seed_difference(*scores, paired, jackknife_variance(left_out))


def comparison(a: Rival, b: Rival, metric: str) -> str:
    metric, dataset = known("metric", metric, METRICS), a.cells[0].dataset
    ours, theirs = Placed(a.out, a.cells), Placed(b.out, b.cells)
    if ours.test_hash != theirs.test_hash:
        raise OtgmError(
            f"{a.name} and {b.name} ran on different versions of {dataset}. Run both with the same."
        )
    shared = sorted(ours.errors.keys() & theirs.errors.keys())
    if not shared:
        raise OtgmError(f"{a.name} and {b.name} share no number of references on {dataset}.")
    higher, lower = (a.name, b.name) if metric == "pck" else (b.name, a.name)
    lines = []
    for references in shared:
        found = difference(ours, theirs, references, metric)
        means = [f"{side.over_seeds(references, metric).mean():.2f}" for side in (ours, theirs)]
        lines.append([str(references), *means, *found.columns(), found.verdict(higher, lower)])
    unit = "in percent" if metric == "pck" else "in pixels; lower is better"
    header = ["References", "A", "B", "A − B", f"{LEVEL:.0%} interval", "Verdict"]
    parts = [
        f"A = {a.name}, B = {b.name}, on {dataset}, by {metric} ({unit})",
        tabulate(lines, header, disable_numparse=True),
    ]
    if min(len(ours.done), len(theirs.done)) == 1:
        parts.append(ONE_SEED)
    return "\n".join(parts)
