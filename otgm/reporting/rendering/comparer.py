"""The data of the page's comparison of two methods, from which report.js fills its tables."""

from typing import Any

from otgm.evaluation import mention
from otgm.evaluation.mention import Spelling, spelled
from otgm.reporting.exhibits.differences import SHOWN, Differences
from otgm.reporting.exhibits.drawn_matches import Crops

_MOST_PICTURED = 240  # pairs on the whole page; the others are listed by their images' names alone


def _place(found: Differences, pictured: int, crops: Crops, spelling: Spelling) -> dict[str, Any]:
    cell, frozen = found.rivals[0].done[0], found.pairs.frozen
    images, categories = found.pairs.objects["image"].tolist(), found.pairs.table["category"].tolist()

    def class_title(name: str) -> str:
        return spelled(mention.category(name, cell.dataset), spelling)

    pairs = {}
    for rank, pair in enumerate(found.listed_pairs):
        objects = int(frozen.source[pair]), int(frozen.target[pair])
        thumbnails = [crops.position(cell, row) for row in objects if rank < pictured]
        pairs[pair] = [class_title(categories[pair]), *(images[row] for row in objects), thumbnails]
    listed = {name for ranking in found.by_name.values() for name, _, _ in ranking}
    return {
        "title": spelled(found.place, spelling),
        "metric": found.metric,
        "methods": [spelled(mention.label_of(rival.cell), spelling) for rival in found.rivals],
        "first": found.first_shown,
        "pairs": pairs,
        "names": {i: [class_title(found.names[i][0]), *found.names[i][1:]] for i in listed},
        "rankings": {f"{a} {b}": [ranking, found.by_name[a, b]] for (a, b), ranking in found.by_pair.items()},
    }


def comparer_data(places: list[Differences], crops: Crops, spelling: Spelling) -> list[dict[str, Any]]:
    return [_place(found, max(SHOWN, _MOST_PICTURED // len(places)), crops, spelling) for found in places]
