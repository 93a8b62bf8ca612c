"""Which width and font size a table takes in a two-column paper, and where it is split."""

import math
from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from otgm.report.latex.tabular import Font, Panel, ems_of, even_slices, width_of
from otgm.report.table import MEAN, LeftOut, Table, condensed

COLUMN, PAGE, PAGE_HEIGHT = 229, 469, 550  # points, in the two-column `article`; venues give more
NORMAL, SMALL = Font(r"\normalsize", 10, 12, 8), Font(r"\small", 9.25, 11, 8)
FOOTNOTE, SCRIPT = Font(r"\footnotesize", 8.5, 9.5, 6), Font(r"\scriptsize", 7.97, 8, 4)
_MOST_WITH_DEVIATIONS = 12  # columns of a table by class
_MOST_SHRINKING = 1.2
_TIGHT_LABEL = 22  # characters on a line, where wrapping the labels saves a panel


class Layout(NamedTuple):
    panels: list[Panel]
    font: Font
    room: int


def whole_panel(table: Table) -> tuple[Panel, LeftOut]:
    """With many classes only the mean keeps its deviation, as papers print such tables."""
    narrow, left_out = condensed(table)
    crowded = len(narrow.columns) > _MOST_WITH_DEVIATIONS
    if crowded and narrow.columns[-1] == MEAN:
        narrow.rows = [
            replace(row, entries=[*(replace(e, deviation=None) for e in row.entries[:-1]), row.entries[-1]])
            for row in narrow.rows
        ]
    panel = Panel(narrow, turned=crowded)
    tight = replace(panel, label_characters=_TIGHT_LABEL)
    return min(panel, tight, key=lambda each: len(fewest_panels(each, FOOTNOTE))), left_out


def fewest_panels(whole: Panel, font: Font) -> list[Panel]:
    count = len(whole.table.columns)
    for parts in range(math.ceil(width_of([whole], font) / PAGE), count + 1):
        panels = [whole.part(each) for each in even_slices(count, parts)]
        if width_of(panels, font) <= PAGE:
            return panels
    return [whole.part(each) for each in even_slices(count, count)]


def _height_below(caption: str, room: int) -> float:
    lines = 2 + ems_of(caption) * NORMAL.em / room
    return max(PAGE_HEIGHT - lines * NORMAL.line, PAGE_HEIGHT / 4)


def layout_of(whole: Panel, caption: str) -> Layout:
    """The narrowest and then largest that holds the table on one page, or failing that, on several."""
    layouts = [
        Layout([whole], font, room)
        for room, font in product((COLUMN, PAGE), (SMALL, FOOTNOTE))
        if width_of([whole], font) <= room
    ]
    for layout in layouts:
        if whole.height(layout.font) <= _height_below(caption, layout.room):
            return layout
    if layouts:
        return layouts[0]._replace(font=FOOTNOTE)
    if whole.turned and width_of([whole], SCRIPT) <= _MOST_SHRINKING * PAGE:
        return Layout([whole], SCRIPT, PAGE)
    return Layout(fewest_panels(whole, FOOTNOTE), FOOTNOTE, PAGE)


def _within_height(panel: Panel, font: Font, height: float) -> list[Panel]:
    rows = [row for block in panel.table.blocks.values() for row in block]
    pieces = [panel]
    for parts in range(2, len(rows) + 1):
        if all(piece.height(font) <= height for piece in pieces):
            break
        pieces = [panel.part(rows=rows[each]) for each in even_slices(len(rows), parts)]
    return pieces


def pages_of(layout: Layout, caption: str) -> Iterator[list[Panel]]:
    height = _height_below(caption, layout.room)
    page: list[Panel] = []
    for panel in layout.panels:
        for piece in _within_height(panel, layout.font, height):
            if page and sum(each.height(layout.font) for each in [*page, piece]) > height:
                yield page
                page = []
            page.append(piece)
    yield page
