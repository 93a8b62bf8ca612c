"""The LaTeX files of tables and figures, with their captions."""

from collections.abc import Mapping, Sequence

from otgm.escaping import latex
from otgm.evaluation.notes import SETTING, Note, lines_of
from otgm.report.bibliography import Citation
from otgm.report.latex.layouts import (
    COLUMN,
    NORMAL,
    PAGE,
    PAGE_HEIGHT,
    fewest_panels,
    layout_of,
    pages_of,
    whole_panel,
)
from otgm.report.latex.tabular import Font, Panel, ems_of, tabular, width_of
from otgm.report.pictures import Picture
from otgm.report.table import Table

_LONGEST_WORD_EMS = 12


def _words(text: str) -> str:
    """As LaTeX in which even a long name can end a line."""
    words = (
        r"\allowbreak{}".join(map(latex, word)) if ems_of(word) > _LONGEST_WORD_EMS else latex(word)
        for word in text.split()
    )
    return " ".join(words)


def _caption(title: str, warning: str, facts: Sequence[str], notes: Sequence[Note]) -> str:
    """The title, and one sentence on the setting."""
    briefs = [*facts, *(note.brief for note in notes if note.topic == SETTING)]
    clauses = [brief.removesuffix(".") for brief in dict.fromkeys(briefs) if brief]
    # Each begins with a word of the suite's own, and never with a name.
    clauses[1:] = [clause[0].lower() + clause[1:] for clause in clauses[1:]]
    setting = "; ".join(clauses).replace(". Training", "; training")
    parts = [
        _words(f"{title}."),
        warning and rf"\textbf{{{_words(warning)}}}",
        setting and _words(f"{setting}."),
    ]
    return " ".join(filter(None, parts))


def _key(notes: Sequence[Note], *more: str) -> str:
    """What the marks mean, and where a method departs from its paper."""
    briefs = dict.fromkeys([*(note.brief for note in notes if note.topic != SETTING), *more])
    return " ".join(_words(brief) for brief in briefs if brief)


def _in_small_print(key: str) -> list[str]:
    return [rf"\par\smallskip\parbox{{\linewidth}}{{\scriptsize {key}}}"] if key else []


def _comments(lines: Sequence[str]) -> list[str]:
    return [f"% {latex(line)}" for line in lines]


def _fitted(panels: list[Panel], font: Font) -> list[str]:
    """At its own size, and shrunk if it is still wider than the line."""
    shrunk = r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}"
    return [f"{shrunk}{{{font.command}", *tabular(panels, font), r"\unskip}"]


def _panel_and_texts(table: Table) -> tuple[Panel, str, str]:
    whole, left_out = whole_panel(table)
    caption = _caption(table.title, table.warning, left_out.constants, table.all_notes)
    return whole, caption, _key(table.all_notes, *left_out.absences)


def table_float(table: Table, citations: Mapping[str, Sequence[Citation]]) -> str:
    """One float, or several where the table is taller than a page."""
    whole, caption, key = _panel_and_texts(table)
    layout = layout_of(whole, caption + key)
    environment, title = "table*" if layout.room == PAGE else "table", _words(table.title)
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    for number, panels in enumerate(pages_of(layout, caption + key)):
        lines += [rf"\begin{{{environment}}}[tp]", r"\centering"]
        if number == 0:
            lines += [rf"\caption{{{caption}}}", rf"\label{{tab:{table.name}}}"]
        else:
            lines.append(rf"\caption{{{title} (continued).}}")
        lines += [
            r"\medskip",
            *_fitted(panels, layout.font),
            *_in_small_print(key),
            rf"\end{{{environment}}}",
        ]
    lines += ["% The notes in full, for the paper's text:", *_comments(lines_of(table.all_notes))]
    if sources := [f"{row.labels[table.method_column]}: {'; '.join(row.sources)}" for row in table.published]:
        lines += ["% The sources of the published rows:", *_comments(list(dict.fromkeys(sources)))]
    if citations:
        lines.append("% To cite from references.bib:")
        lines += [
            rf"% {name}: \cite{{{','.join(each.key for each in own)}}}" for name, own in citations.items()
        ]
    return "\n".join(lines) + "\n"


def bare_tabular(table: Table) -> str:
    """The size is left to the author, unless no page would hold the table at the normal one."""
    whole, caption, key = _panel_and_texts(table)
    panels = fewest_panels(whole, NORMAL)
    body, width = tabular(panels, NORMAL), width_of(panels, NORMAL)
    if sum(panel.height(NORMAL) for panel in panels) > PAGE_HEIGHT or width > PAGE:
        layout = layout_of(whole, caption + key)
        body, width = _fitted(layout.panels, layout.font), layout.room
    room = "one column" if width <= COLUMN else "both columns"
    lines = [
        rf"% Needs \usepackage{{booktabs,graphicx}}, and {room}. For its caption:",
        f"% {caption} {key}",
        *body,
    ]
    return "\n".join(lines) + "%\n"


def figure_float(picture: Picture) -> str:
    environment = "figure*" if picture.wide else "figure"
    lines = [
        r"% Needs \usepackage{graphicx}, and the PDF on the \graphicspath",
        rf"\begin{{{environment}}}[tp]",
        r"\centering",
        rf"\includegraphics[width=\linewidth,height=0.65\textheight,keepaspectratio]{{{picture.name}.pdf}}",
        rf"\caption{{{_caption(picture.title, picture.warning, [], picture.notes)}}}",
        rf"\label{{fig:{picture.name}}}",
        *_in_small_print(_key(picture.notes)),
        rf"\end{{{environment}}}",
    ]
    return "\n".join(lines) + "\n"
