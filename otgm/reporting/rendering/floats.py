"""Tables and figures for a two-column paper: which width and size they take, and what their captions say."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import product
from typing import NamedTuple

from otgm.evaluation.notes import Note, lines_of
from otgm.reporting.exhibits.table import MEAN, Table
from otgm.reporting.rendering.condensing import condensed
from otgm.reporting.rendering.pictures import Picture
from otgm.reporting.rendering.tabular import Font, Panel, ems_of, even_slices, tabular, width_of
from otgm.store.escaping import latex

COLUMN, PAGE, PAGE_HEIGHT = 229, 469, 550  # points, in the two-column `article`; venues give more
NORMAL, SMALL = Font(r"\normalsize", 10, 12, 8), Font(r"\small", 9.25, 11, 8)
FOOTNOTE, SCRIPT = Font(r"\footnotesize", 8.5, 9.5, 6), Font(r"\scriptsize", 7.97, 8, 4)
_MOST_WITH_DEVIATIONS = 12  # columns of a table by class
_MOST_SHRINKING = 1.2
_TIGHT_LABEL = 22  # characters on a line, where wrapping the labels saves a panel
_LONGEST_WORD_EMS = 12


class _Layout(NamedTuple):
    panels: list[Panel]
    font: Font
    room: int


def _words(text: str) -> str:
    """As LaTeX in which even a long name can end a line."""
    words = (
        r"\allowbreak{}".join(map(latex, word)) if ems_of(word) > _LONGEST_WORD_EMS else latex(word)
        for word in text.split()
    )
    return " ".join(words)


def _caption(title: str, warning: str, setting: str, notes: Sequence[Note]) -> str:
    briefs = dict.fromkeys(note.brief for note in notes)
    parts = [
        _words(f"{title}."),
        warning and rf"\textbf{{{_words(warning)}}}",
        *map(_words, [setting, *briefs]),
    ]
    return " ".join(filter(None, parts))


def _comments(lines: Sequence[str]) -> list[str]:
    return [f"% {latex(line)}" for line in lines]


def _whole_panel(table: Table) -> tuple[Panel, str]:
    """With many classes only the mean keeps its deviation, as papers print such tables."""
    narrow, setting = condensed(table)
    crowded = len(narrow.columns) > _MOST_WITH_DEVIATIONS
    if crowded and narrow.columns[-1] == MEAN:
        narrow.rows = [
            replace(row, entries=[*(replace(e, deviation=None) for e in row.entries[:-1]), row.entries[-1]])
            for row in narrow.rows
        ]
    panel = Panel(narrow, turned=crowded)
    tight = replace(panel, label_characters=_TIGHT_LABEL)
    return min(panel, tight, key=lambda each: len(_fewest_panels(each, FOOTNOTE))), setting


def _fewest_panels(whole: Panel, font: Font) -> list[Panel]:
    count = len(whole.table.columns)
    for parts in range(math.ceil(width_of([whole], font) / PAGE), count + 1):
        if width_of(panels := [whole.part(each) for each in even_slices(count, parts)], font) <= PAGE:
            return panels
    return [whole.part(each) for each in even_slices(count, count)]


def _height_below(caption: str, room: int) -> float:
    lines = 2 + ems_of(caption) * NORMAL.em / room
    return max(PAGE_HEIGHT - lines * NORMAL.line, PAGE_HEIGHT / 4)


def _layout(whole: Panel, caption: str) -> _Layout:
    """The narrowest and then largest that holds the table on one page, or failing that, on several."""
    layouts = [
        _Layout([whole], font, room)
        for room, font in product((COLUMN, PAGE), (SMALL, FOOTNOTE))
        if width_of([whole], font) <= room
    ]
    for layout in layouts:
        if whole.height(layout.font) <= _height_below(caption, layout.room):
            return layout
    if layouts:
        return layouts[0]._replace(font=FOOTNOTE)
    if whole.turned and width_of([whole], SCRIPT) <= _MOST_SHRINKING * PAGE:
        return _Layout([whole], SCRIPT, PAGE)
    return _Layout(_fewest_panels(whole, FOOTNOTE), FOOTNOTE, PAGE)


def _fitted(panels: list[Panel], font: Font) -> list[str]:
    """At its own size, and shrunk if it is still wider than the line."""
    shrunk = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
    return [f"{shrunk}{{{font.command}", *tabular(panels, font), r"\unskip}"]


def _within_height(panel: Panel, font: Font, height: float) -> list[Panel]:
    rows = [row for block in panel.table.blocks.values() for row in block]
    pieces = [panel]
    for parts in range(2, len(rows) + 1):
        if all(piece.height(font) <= height for piece in pieces):
            break
        pieces = [panel.part(rows=rows[each]) for each in even_slices(len(rows), parts)]
    return pieces


def _pages(layout: _Layout, caption: str) -> Iterator[list[Panel]]:
    height = _height_below(caption, layout.room)
    page: list[Panel] = []
    for panel in layout.panels:
        for piece in _within_height(panel, layout.font, height):
            if page and sum(each.height(layout.font) for each in [*page, piece]) > height:
                yield page
                page = []
            page.append(piece)
    yield page


def table_float(table: Table) -> str:
    """One float, or several where the table is taller than a page."""
    whole, setting = _whole_panel(table)
    caption = _caption(table.title, table.warning, setting, table.all_notes)
    layout = _layout(whole, caption)
    environment, title = "table" + "*" * (layout.room == PAGE), _words(table.title)
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, panels in enumerate(_pages(layout, caption)):
        lines += [
            rf"\begin{{{environment}}}[tp]",
            r"\centering",
            rf"\caption{{{title} (continued).}}" if number else rf"\caption{{{caption}}}",
            *[rf"\label{{tab:{table.name}}}"] * (number == 0),
            r"\medskip",
            *_fitted(panels, layout.font),
            rf"\end{{{environment}}}",
        ]
    lines += ["% The notes in full, for the paper's text:", *_comments(lines_of(table.all_notes))]
    if sources := [f"{row.labels[table.method_column]}: {'; '.join(row.sources)}" for row in table.published]:
        lines += ["% The sources of the published rows:", *_comments(list(dict.fromkeys(sources)))]
    return "\n".join(lines) + "\n"


def bare_tabular(table: Table) -> str:
    """The size is left to the author, unless no page would hold the table at the normal one."""
    whole, setting = _whole_panel(table)
    caption = _caption(table.title, table.warning, setting, table.all_notes)
    panels = _fewest_panels(whole, NORMAL)
    body, width = tabular(panels, NORMAL), width_of(panels, NORMAL)
    if sum(panel.height(NORMAL) for panel in panels) > PAGE_HEIGHT or width > PAGE:
        layout = _layout(whole, caption)
        body, width = _fitted(layout.panels, layout.font), layout.room
    room = "one column" if width <= COLUMN else "both columns"
    lines = [
        rf"% Needs \usepackage{{booktabs,graphicx}}, and {room}. For its caption:",
        f"% {caption}",
        *body,
    ]
    return "\n".join(lines) + "%\n"


def figure_float(picture: Picture) -> str:
    lines = [
        r"% Needs \usepackage{graphicx}, and the PDF on the \graphicspath",
        r"\begin{figure}[tp]",
        r"\centering",
        rf"\includegraphics[width=\linewidth,height=0.65\textheight,keepaspectratio]{{{picture.name}.pdf}}",
        rf"\caption{{{_caption(picture.title, picture.warning, '', picture.notes)}}}",
        rf"\label{{fig:{picture.name}}}",
        r"\end{figure}",
    ]
    return "\n".join(lines) + "\n"
