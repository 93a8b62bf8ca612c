"""Matchings made by other code, stored as if a method of the suite had predicted them."""

from pathlib import Path

import numpy as np

from otgm.data.exchange import read_matchings
from otgm.store.files import replacing
from otgm.store.steps import Step


def run(step: Step) -> None:
    source = Path(step.context["source"])
    step.watched.append(source)
    matching = read_matchings(source, step.inputs["prepare"])
    with replacing(step.folder / "matching.npy") as path:
        np.save(path, matching)
