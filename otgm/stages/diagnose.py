"""What a noisy run learned: the appendix's Figure 5, Theorem 1's W₁, and how well trust finds the noise."""

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch.nn import functional

from otgm.api import Matcher
from otgm.data.batches import ImageStore, TrainingBatches, annotations, frozen_batches
from otgm.data.prepared import FrozenPairs
from otgm.stages.models import image_store, new_matcher, noisy_training_set, trained_matcher
from otgm.store.specs import DiagnoseSpec, Facts
from otgm.store.steps import Work

TRAINING_PAIRS = 200


def _first_wasserstein(matcher: Matcher, pairs: FrozenPairs, store: ImageStore) -> list[float]:
    """Exact W₁ between each pair's unit embeddings. For equal, uniform masses it is an assignment."""
    distances = []
    for batch in frozen_batches(pairs, store):
        source, target = (
            functional.normalize(side).split(batch.source.sizes.tolist()) for side in matcher.embed(batch)
        )
        for cost in (torch.cdist(*pair).cpu().numpy() for pair in zip(source, target, strict=True)):
            distances.append(cost[linear_sum_assignment(cost)].mean())
    return distances


@torch.no_grad()
def run(work: Work[DiagnoseSpec]) -> Facts:
    store, training = image_store(work), noisy_training_set(work)
    displaced = np.load(work.inputs["noise"] / "mask.npy")
    matchers = {
        "before": new_matcher(work.spec, work.context, store),
        "after": trained_matcher(work, store),
    }
    size = work.spec.training.batch
    batches = TrainingBatches(training, store, size, work.spec.seed)
    columns: dict[str, list[np.ndarray]] = {"noisy": [], "before": [], "after": []}
    for number in range(max(1, TRAINING_PAIRS // size)):
        batch, targets = batches.draw(number, 1.0)
        ends = targets.source_ids.cpu().numpy(), targets.target_ids[targets.partner].cpu().numpy()
        columns["noisy"].append(displaced[ends[0]] | displaced[ends[1]])
        for moment, matcher in matchers.items():
            source, target = matcher.embed(batch)
            columns[moment].append(
                functional.cosine_similarity(source, target[targets.partner]).cpu().numpy()
            )
    arrays = {name: np.concatenate(parts) for name, parts in columns.items()}
    arrays["w1"] = np.array(
        _first_wasserstein(matchers["after"], FrozenPairs.load(work.inputs["prepare"] / "test.npz"), store)
    )
    matchers["before"].prepare(annotations(training, store))
    if (trust := matchers["before"].trust) is not None:
        arrays |= {"trust": trust.cpu().numpy(), "displaced": displaced}
    np.savez(work.folder / "diagnosis.npz", allow_pickle=False, **arrays)
    return Facts(device=str(store.device))
