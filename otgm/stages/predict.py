"""Match the frozen pairs. The file that this stage reads holds points, and no label."""

import time
from typing import Any

import numpy as np
import torch

from otgm.data.batches import frozen_batches
from otgm.data.prepared import FrozenPairs
from otgm.methods.plugin import checked_prediction
from otgm.stages.models import image_store, trained_matcher
from otgm.store.steps import Step


@torch.no_grad()
def run(step: Step) -> dict[str, Any]:
    store = image_store(step)
    matcher = trained_matcher(step, store)
    pairs = FrozenPairs.load(step.inputs["prepare"] / "test.npz")
    checked_prediction(matcher, next(frozen_batches(pairs, store)))  # so that the timing holds no compilation
    started = time.perf_counter()
    matching = torch.cat([checked_prediction(matcher, batch).cpu() for batch in frozen_batches(pairs, store)])
    seconds = time.perf_counter() - started
    np.save(step.folder / "matching.npy", matching.numpy().astype(np.int16))
    return {"pairs_per_second": len(pairs.source) / seconds, "device": str(store.device)}
