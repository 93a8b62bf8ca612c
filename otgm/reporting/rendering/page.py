"""`report.html`: one page that needs no other file."""

import base64
import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from otgm.evaluation.mention import Spelling, spelled
from otgm.evaluation.notes import validation_warning
from otgm.evaluation.results import Result
from otgm.nn.frame import FRAME
from otgm.reporting.exhibits.curves import SIDE, training_charts
from otgm.reporting.exhibits.differences import differences
from otgm.reporting.exhibits.drawn_matches import Crops, Gallery
from otgm.reporting.exhibits.table import PUBLISHED_HEADING, Table
from otgm.reporting.rendering.comparer import comparer_data
from otgm.reporting.rendering.condensing import condensed
from otgm.reporting.rendering.footnotes import Footnotes, general_lines
from otgm.reporting.rendering.pictures import Picture
from otgm.store.cells import Cell, grouped, over_seeds
from otgm.store.files import value_hash
from otgm.store.records import Record
from otgm.store.shipped import TEMPLATE

_ENVIRONMENT_KEYS = ("commit", "device", "threads", "cpu", "versions")
_DRAWING_SIDE, _THUMBNAIL_SIDE = 192, 80


@dataclass(frozen=True)
class _Run:
    number: int
    folder: str
    seconds: float
    details: str  # its options, hashes and facts, as JSON
    environment: int


def _details(record: Record) -> str:
    details = {"options": record.options, "facts": record.facts, "code hash": value_hash(record.code)}
    details["sha256"] = {name: file.sha256[:16] for name, file in record.files.items()}
    return json.dumps(details, ensure_ascii=False)


def _runs(out: Path, cells: list[Cell]) -> tuple[dict[str, _Run], list[str]]:
    """Every run once, though cells share them, and the distinct environments that they ran in."""
    runs: dict[str, _Run] = {}
    environments: dict[str, int] = {}
    for folder in dict.fromkeys(f for cell in cells if cell.problem is None for f in cell.folders.values()):
        record = Record.load(out / folder)
        environment = json.dumps({key: getattr(record, key) for key in _ENVIRONMENT_KEYS}, ensure_ascii=False)
        number = environments.setdefault(environment, len(environments) + 1)
        runs[folder] = _Run(len(runs), folder, record.seconds, _details(record), number)
    return runs, list(environments)


def _not_run(cells: list[Cell]) -> list[dict[str, Any]]:
    def listed(values: Iterable[object]) -> str:
        return ", ".join(dict.fromkeys(map(str, values)))

    reasons = grouped((cell for cell in cells if cell.problem), lambda cell: (cell.dataset, cell.problem))
    return [
        {
            "dataset": dataset,
            "reason": f"Stale, as {reason}." if members[0].stale else reason,
            "experiments": listed(cell.experiment for cell in members),
            "methods": listed(cell.label for cell in members),
            "seeds": listed(cell.seed for cell in members),
            "count": len(members),
        }
        for (dataset, reason), members in reasons.items()
    ]


def render_page(
    out: Path,
    preset: str,
    cells: list[Cell],
    results: list[Result],
    sections: dict[str, list[Table | Picture]],
    pngs: dict[str, bytes],
    spelling: Spelling,
) -> str:
    gallery, thumbnails = Gallery(Crops(out, _DRAWING_SIDE)), Crops(out, _THUMBNAIL_SIDE)
    for result in results:
        if result.cell.experiment in ("accuracy", "partial"):
            gallery.add(result)
    runs, environments = _runs(out, cells)
    sections = {title: [exhibit.worded(spelling) for exhibit in own] for title, own in sections.items()}
    notes = [
        note
        for own in sections.values()
        for exhibit in own
        if isinstance(exhibit, Table)
        for note in exhibit.all_notes
    ]
    templates = Environment(
        loader=FileSystemLoader(TEMPLATE.parent),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters["base64"] = lambda content: base64.b64encode(content).decode()
    templates.filters["spelled"] = lambda text: spelled(text, spelling)
    templates.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "ensure_ascii": False}
    templates.tests["table"] = lambda exhibit: isinstance(exhibit, Table)
    return templates.get_template(TEMPLATE.name).render(
        preset=preset,
        cells=cells,
        warning=validation_warning(results),
        general_notes=general_lines(notes),
        footnotes=Footnotes(),
        condensed=condensed,
        pngs=pngs,
        places=comparer_data(list(differences(results)), thumbnails, spelling),
        thumbnails=thumbnails.images,
        charts=training_charts(results),
        chart_side=SIDE,
        sections=sections,
        published_heading=PUBLISHED_HEADING,
        gallery=gallery,
        frame=FRAME,
        not_run=_not_run(cells),
        planned=grouped(over_seeds(cells), lambda seeds: (seeds[0].experiment, seeds[0].dataset)),
        pair_hashes={r.done[0].folders["prepare"]: r.pairs.hash for r in results if r.pairs},
        runs=runs,
        environments=environments,
    )
