"""A table as Markdown, LaTeX and CSV."""

import math
from collections.abc import Sequence

from tabulate import tabulate

from otgm.reporting.exhibits.table import MARKS, Entry, Row, Table
from otgm.store.escaping import csv_rows, latex, markdown

LATEX_PANEL = 8  # columns of figures that stay legible on one page; more continue in a further table


def as_markdown(table: Table) -> str:
    def line(row: Row) -> list[str]:
        figures = [(f"**{entry}**" if entry.best else str(entry)) + entry.marks for entry in row.entries]
        return [*map(markdown, row.shown_labels), *figures]

    header = [markdown(name) for name in table.label_columns + table.columns]
    lines = []
    for heading, rows in table.blocks.items():
        lines += [[f"*{heading}*"] + [""] * (len(header) - 1)] * bool(heading) + list(map(line, rows))
    alignment = ["left"] * len(table.label_columns) + ["right"] * len(table.columns)
    parts = [
        f"### {markdown(table.title)}",
        f"**{markdown(table.warning)}**" if table.warning else "",
        tabulate(
            lines, header, tablefmt="pipe", disable_numparse=True, colalign=alignment if lines else None
        ),
        "\n".join(f"- {markdown(note)}" for note in table.all_notes),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _latex_entry(entry: Entry) -> str:
    text = rf"\textbf{{{latex(str(entry))}}}" if entry.best else latex(str(entry))
    return text + (rf"\rlap{{\textsuperscript{{{latex(entry.marks)}}}}}" if entry.marks else "")


def _latex_tabular(table: Table, panel: slice) -> list[str]:
    def line(row: Row) -> str:
        return " & ".join([*map(latex, row.shown_labels), *map(_latex_entry, row.entries[panel])]) + r" \\"

    header = table.label_columns + table.columns[panel]
    lines = [
        rf"\begin{{tabular}}{{{'l' * len(table.label_columns)}{'r' * len(table.columns[panel])}}}",
        r"\toprule",
        " & ".join(map(latex, header)) + r" \\",
    ]
    for heading, rows in table.blocks.items():
        titled = rf"\multicolumn{{{len(header)}}}{{l}}{{\emph{{{heading}}}}} \\"
        lines += [r"\midrule", *[titled] * bool(heading), *map(line, rows)]
    return [*lines, r"\bottomrule", r"\end{tabular}"]


def as_latex(table: Table) -> str:
    lines = [r"% Needs \usepackage{booktabs,graphicx}"]
    warning = rf" \textbf{{{latex(table.warning)}}}" if table.warning else ""
    width = math.ceil(len(table.columns) / math.ceil(len(table.columns) / LATEX_PANEL))  # even panels
    for start in range(0, len(table.columns), width):
        is_last = start + width >= len(table.columns)
        lines += [
            r"\begin{table}[htbp]",
            r"\centering",
            rf"\caption{{{latex(table.title)}{' (continued)' if start else ''}.{warning}}}",
            *([] if start else [rf"\label{{tab:{table.name}}}"]),
            r"\smallskip",
            r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
            *_latex_tabular(table, slice(start, start + width)),
            "}",
        ]
        if is_last:
            lines += [
                r"\par\smallskip\raggedright\scriptsize",
                *(latex(n) + r"\par" for n in table.all_notes),
            ]
        lines.append(r"\end{table}")
    return "\n".join(lines) + "\n"


def as_csv(table: Table) -> str:
    """A line an entry, so that figures stay numbers and nothing that the other forms show by type is lost."""

    def rounded(entry: Entry, number: float | None) -> float | None:
        return None if number is None else round(number, entry.digits + 2)

    def remarks(row: Row, entry: Entry) -> str:
        words = [
            entry.absent if entry.value is None else "",
            "best" if entry.best else "",
            row.remark,
            row.block.lower(),
        ]
        return "; ".join(filter(None, [*words, *(MARKS[mark] for mark in entry.marks)]))

    ours = "this run, on validation data" if table.warning else "this run"
    lines: list[Sequence[object]] = [
        [*map(str.lower, table.label_columns), "origin", "column", "value", "deviation", "remarks"]
    ]
    for origin, rows in ((ours, table.rows), ("published", table.published)):
        lines += [
            [*row.labels, origin, column, rounded(e, e.value), rounded(e, e.deviation), remarks(row, e)]
            for row in rows
            for column, e in zip(table.columns, row.entries, strict=True)
            if e != Entry()
        ]
    return csv_rows(lines)


FORMATS = {"md": as_markdown, "tex": as_latex, "csv": as_csv}
