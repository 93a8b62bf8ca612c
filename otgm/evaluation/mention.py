"""Names inside a text, left open until it is written: `otgm` for a terminal, and OTGM for a paper.

A mention is a name between Unicode's noncharacters, which are set aside for such use inside a program.
"""

import re
from collections.abc import Callable

from otgm.stored_runs.cells import Cell

Spelling = Callable[[str, str, str], str]  # from a mention's kind, its name, and a class's data set
_MENTION = re.compile("\ufdd0(.*?)\ufdd1(.*?)\ufdd1(.*?)\ufdd2", re.DOTALL)


def _mention(kind: str, name: str, within: str = "") -> str:
    return f"\ufdd0{kind}\ufdd1{name}\ufdd1{within}\ufdd2"


BORROWED_MARK = _mention("mark", "*")


def method(name: str) -> str:
    return _mention("method", name)


def dataset(name: str) -> str:
    return _mention("dataset", name)


def category(name: str, dataset: str) -> str:
    return _mention("category", name, dataset)


def affinity(name: str) -> str:
    return _mention("affinity", name)


def label_of(cell: Cell) -> str:
    """Its method and variant, and a mark if it was not trained here."""
    variant = f" ({_mention('variant', cell.variant)})" if cell.variant else ""
    return method(cell.method) + variant + (BORROWED_MARK if cell.is_borrowed else "")


def dataset_of(cell: Cell) -> str:
    if cell.tested_on:
        return f"{dataset(cell.trained_on)}-to-{dataset(cell.tested_on)}"
    return dataset(cell.dataset)


def names_in(text: str) -> list[str]:
    """Of the methods and data sets that it mentions."""
    return [name for kind, name, _ in _MENTION.findall(text) if kind in ("method", "dataset")]


def as_typed(kind: str, name: str, within: str) -> str:
    return name


def spelled(text: str, spelling: Spelling = as_typed) -> str:
    return _MENTION.sub(lambda found: spelling(*found.groups()), text)
