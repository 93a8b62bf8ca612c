"""Matching any number of images at once. A track holds at most one point of each, so all cycles agree."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from otgm.api import Graphs
from otgm.stages.inference import Model
from otgm.stages.map_cache import encoding_once


def tracks(model: Model, graphs: Sequence[Graphs]) -> pd.DataFrame:
    """A row for each point: `image`, `point`, `track` (-1 for none), `name` and `confidence`.

    Points of one name form a track. An image without names is matched to a hub: the one with most names,
    or else with most points.
    """
    with encoding_once(model.matcher):
        return _tracks(model, graphs)


def _tracks(model: Model, graphs: Sequence[Graphs]) -> pd.DataFrame:
    images = [
        pd.DataFrame(dict(zip(("name", "confidence"), model.named(each), strict=True))) for each in graphs
    ]
    names = pd.Index(pd.concat(images)["name"].dropna().unique())
    for image in images:
        image["track"] = names.get_indexer(image["name"])
    hub = max(range(len(images)), key=lambda number: (images[number]["name"].count(), len(images[number])))
    if names.empty:
        images[hub]["track"] = np.arange(len(images[hub]))
    for number, image in enumerate(images):
        if number != hub and not image["name"].count():
            partner, image["confidence"] = model.match(graphs[number], graphs[hub])
            image["track"] = np.where(partner >= 0, images[hub]["track"].to_numpy()[partner], -1)
    table = pd.concat(images, keys=range(len(images)), names=["image", "point"]).reset_index()
    table["confidence"] = table["confidence"].where(table["track"] >= 0)
    return table[["image", "point", "track", "name", "confidence"]]
