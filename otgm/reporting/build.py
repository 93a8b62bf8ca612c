"""From the cells of a results folder to its result files, tables, figures and page."""

from dataclasses import replace
from pathlib import Path

from otgm.evaluation import mention
from otgm.evaluation.long_form import clustering_csv, clustering_scores, matching_csv
from otgm.evaluation.notes import method_note
from otgm.evaluation.results import results_of
from otgm.reporting.exhibits.table import Table
from otgm.reporting.proper_names import proper_spelling
from otgm.reporting.rendering.floats import bare_tabular, figure_float, table_float
from otgm.reporting.rendering.formats import as_csv, as_markdown
from otgm.reporting.rendering.page import render_page
from otgm.reporting.rendering.pictures import Picture
from otgm.reporting.sections import sections
from otgm.store.cells import Cell, Printout, Titles

_HEADLINE_ROWS = 16


class Report:
    def __init__(self, out: Path, cells: list[Cell], titles: Titles | None = None) -> None:
        self.out, self.cells, self.titles = out, cells, titles or Titles()
        self.results, self.clustering = results_of(out, cells), clustering_scores(out, cells)
        self.sections = sections(out, cells, self.results, self.clustering)
        exhibits = [exhibit for section in self.sections.values() for exhibit in section]
        self.tables = [exhibit for exhibit in exhibits if isinstance(exhibit, Table)]
        self.pictures = [exhibit for exhibit in exhibits if isinstance(exhibit, Picture)]

    def files(self, preset: str) -> dict[str, bytes]:
        """By their paths in the results folder."""
        texts = {
            "matching.csv": matching_csv(self.results),
            "clustering.csv": clustering_csv(self.clustering),
        }
        spelling, pngs = proper_spelling(self.titles), {}
        images: dict[str, bytes] = {}
        for table in self.tables:
            stem, proper = f"tables/{table.name}", table.worded(spelling)
            texts |= {f"{stem}.md": as_markdown(table), f"{stem}.csv": as_csv(table)}
            texts |= {f"{stem}.tex": table_float(proper), f"{stem}.tabular.tex": bare_tabular(proper)}
        for picture in self.pictures:
            stem, (png, pdf) = f"figures/{picture.name}", picture.files(spelling)
            images |= {f"{stem}.png": png, f"{stem}.pdf": pdf}
            texts[f"{stem}.tex"], pngs[picture.name] = figure_float(picture.worded(spelling)), png
        page = render_page(self.out, preset, self.cells, self.results, self.sections, pngs, spelling)
        return {name: text.encode() for name, text in (texts | {"report.html": page}).items()} | images

    def _headline(self) -> str:
        """The first table with figures, cut down to fit a terminal."""
        table = next((table for table in self.tables if table.has_figures), self.tables[0])
        left_out = max(0, len(table.rows) - _HEADLINE_ROWS)
        shown = {label for row in table.rows for label in row.labels}
        notes = [
            f"{left_out} more rows are in tables/{table.name}.md." * bool(left_out),
            method_note(cell for cell in self.cells if mention.label_of(cell) in shown),
        ]
        return as_markdown(replace(table, rows=table.rows[:_HEADLINE_ROWS], published=[], notes=notes))

    def printout(self) -> Printout:
        tables = "\n".join(as_markdown(table) for table in self.tables if table.printed)
        return Printout(tables=tables, headline=self._headline())
