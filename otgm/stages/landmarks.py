"""Labels and images to a placement set: the pool that references are drawn from, and the test images."""

from collections import Counter
from importlib import import_module

import numpy as np

from otgm.data.collection import Annotated
from otgm.data.landmarks import LandmarkSet, evenly
from otgm.data.splits import FOLDS
from otgm.datasets.labels import Labels
from otgm.datasets.raw import Raw
from otgm.stored_runs.specs import Facts, LandmarksSpec
from otgm.stored_runs.steps import Work

POOL_SHARE = 0.6
MOST_IN_POOL, MOST_TESTED = 100, 200


def _alone_in_their_images(objects: list[Annotated]) -> list[Annotated]:
    """Those of the largest class. A method gets no box, so it could not tell which of several is meant."""
    in_image = Counter(item.image for item in objects)
    alone = [item for item in objects if in_image[item.image] == 1]
    largest = [name for name, _ in Counter(item.category for item in alone).most_common(1)]
    return [item for item in alone if item.category in largest]


def _pool_and_test(objects: list[Annotated], fold: int | None) -> tuple[list[Annotated], list[Annotated]]:
    if all(item.split for item in objects):
        pool, test = ([item for item in objects if item.split == split] for split in ("train", "test"))
    else:
        cut = round(POOL_SHARE * len(objects))
        pool, test = objects[:cut], objects[cut:]
    if fold is not None:
        start, end = (len(pool) * edge // FOLDS for edge in (fold, fold + 1))
        pool, test = pool[:start] + pool[end:], pool[start:end]
    return evenly(pool, MOST_IN_POOL), evenly(test, MOST_TESTED)


def run(work: Work[LandmarksSpec]) -> Facts:
    raw = Raw(work.raw_path(), watch=work.watch, origin=work.spec.origin)
    labels: Labels = import_module(str(work.context.loader)).labels(raw)
    usable = _alone_in_their_images(labels.objects)
    pool, test = _pool_and_test(usable, work.spec.validation_fold)
    objects = pool + test
    names = [name for name in labels.names if any(name in item.keypoints for item in objects)]
    points = np.array([[item.keypoints.get(name, (np.nan, np.nan)) for name in names] for item in objects])
    images = [item.image for item in objects]
    found = LandmarkSet(images, names, points, len(pool), left_out=len(labels.objects) - len(objects))
    found.save(work.folder, map(labels.picture, images))
    return Facts()
