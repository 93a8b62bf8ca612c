"""The BibTeX entries of what some tables show. Each shipped entry lists the names it serves as `keywords`."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache

from otgm.config.names import BACKBONE_TITLES
from otgm.evaluation import mention
from otgm.report.table import Table
from otgm.shipped import PUBLISHED

BIBLIOGRAPHY = "tables/references.bib"


@dataclass(frozen=True)
class Citation:
    key: str
    names: tuple[str, ...]
    text: str


@cache
def _shipped() -> list[Citation]:
    citations = []
    for text in (PUBLISHED / "references.bib").read_text(encoding="utf-8").strip().split("\n\n"):
        ((key, names),) = re.findall(r"\A@\w+\{(.+?),.*keywords = \{(.+?)\}", text, re.DOTALL)
        citations.append(Citation(key, tuple(names.split(", ")), text))
    return citations


def _names_in(table: Table) -> Iterable[str]:
    texts = [table.title, *table.columns, *(label for row in table.all_rows for label in row.labels)]
    for text in texts:
        yield from mention.names_in(text)
        yield from (name for name, title in BACKBONE_TITLES.items() if text.startswith(title))
    for row in table.published:  # named as their sources do, such as "NGMv2 + QueryTrans (VOC)"
        yield from mention.spelled(row.labels[table.method_column]).partition(" (")[0].lower().split()


def citations_of(table: Table) -> dict[str, list[Citation]]:
    """By the name of a method, data set or backbone."""
    found = {name: [each for each in _shipped() if name in each.names] for name in _names_in(table)}
    return {name: citations for name, citations in found.items() if citations}


def bibliography(tables: Iterable[Table]) -> str:
    cited = {each for table in tables for own in citations_of(table).values() for each in own}
    return "".join(f"{each.text}\n\n" for each in _shipped() if each in cited)
