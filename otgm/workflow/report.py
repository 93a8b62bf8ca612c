"""Record a call's cells in its results folder, and write the result files of all that the folder holds."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from otgm.evaluation import mention
from otgm.evaluation.notes import method_notes, standing_notes
from otgm.experiments import experiment_of, experiments, tasks
from otgm.files import replacing, write_text
from otgm.helpers import counted, grouped
from otgm.report.bibliography import BIBLIOGRAPHY, bibliography, citations_of
from otgm.report.formats import as_csv, as_markdown
from otgm.report.latex.floats import bare_tabular, figure_float, table_float
from otgm.report.page import Exhibit, PagePart, render_page
from otgm.report.pictures import Picture
from otgm.report.proper_names import proper_spelling
from otgm.report.ranking import in_table_order
from otgm.report.table import Table
from otgm.stored_runs.cells import Cell
from otgm.stored_runs.committed import committed_folder
from otgm.stored_runs.ledger import Ledger, Manifest, Titles
from otgm.stored_runs.records import FileState
from otgm.tasks import Experiment, Task
from otgm.workflow.baselines import borrowed_cells, refuse_other_data, with_committed_rivals
from otgm.workflow.plan import Plan
from otgm.workflow.result_files import basis_of, printed_cells, printed_file, titles_of

_HEADLINE_ROWS = 16


def _by_experiment(results: list[Any]) -> dict[Experiment, list[Any]]:
    """In the experiments' own order, whichever the folder got first."""
    found = grouped(results, lambda result: result.cell.experiment)
    names = [name for name in dict.fromkeys([*experiments(), *found]) if name in found]
    return {experiment_of(found[name][0].cell): found[name] for name in names}


def _sections(task: Task, results: list[Any]) -> list[tuple[str, Iterable[Exhibit]]]:
    by_experiment = _by_experiment(in_table_order(results))
    shown = {experiment: list(experiment.exhibits(own)) for experiment, own in by_experiment.items()}
    sections = [("At a glance", task.at_a_glance(shown, results))]
    sections += [(experiment.heading, exhibits) for experiment, exhibits in shown.items()]
    for experiment, own in by_experiment.items():
        sections += experiment.appendix([each for each in own if not each.cell.is_borrowed]).items()
    return sections


class Report:
    def __init__(
        self,
        out: Path,
        cells: list[Cell],
        titles: Titles | None = None,
        borrowed: Sequence[Cell] = (),
        published_rows: bool = True,
    ) -> None:
        """The `borrowed` cells of the committed run join the tables and figures, and no result file."""
        self.out, self.cells, self.titles = out, cells, titles or Titles()
        self.borrowed = borrowed
        self.results = {
            task: task.results(out, [cell for cell in cells if cell.task == name])
            for name, task in tasks().items()
        }
        self.sections: dict[str, list[Exhibit]] = {}
        for task, results in self.results.items():
            tested = [result for result in results if result.cell.fold is None]
            theirs = [cell for cell in borrowed if cell.task == task.name]
            tested += task.results(committed_folder(), theirs) if theirs else []
            validated = [result for result in results if result.cell.fold is not None]
            for heading, exhibits in _sections(task, tested or validated):
                for exhibit in exhibits:
                    self.sections.setdefault(heading, []).append(exhibit)
            # A table for a paper never shares its file with validation scores.
            for _, exhibits in _sections(task, validated if tested else []):
                for exhibit in exhibits:
                    apart = replace(exhibit, name=f"{exhibit.name}--validation")
                    self.sections.setdefault("On validation data", []).append(apart)
        if not published_rows:
            for section in self.sections.values():
                section[:] = [
                    each.without_published() if isinstance(each, Table) else each for each in section
                ]
        every = [exhibit for section in self.sections.values() for exhibit in section]
        self.tables = [exhibit for exhibit in every if isinstance(exhibit, Table)]
        self.pictures = [exhibit for exhibit in every if isinstance(exhibit, Picture)]

    def files(self, preset: str) -> dict[str, bytes]:
        """By their paths in the results folder."""
        texts = {task.result_file: task.result_lines(results) for task, results in self.results.items()}
        spelling, pngs = proper_spelling(self.titles), {}
        images: dict[str, bytes] = {}
        for table in self.tables:
            stem, proper = f"tables/{table.name}", table.worded(spelling)
            texts |= {f"{stem}.md": as_markdown(table), f"{stem}.csv": as_csv(table)}
            texts |= {
                f"{stem}.tex": table_float(proper, citations_of(table)),
                f"{stem}.tabular.tex": bare_tabular(proper),
            }
        if self.tables:
            texts[BIBLIOGRAPHY] = bibliography(self.tables)
        for picture in self.pictures:
            stem, (png, pdf) = f"figures/{picture.name}", picture.files(spelling)
            images |= {f"{stem}.png": png, f"{stem}.pdf": pdf}
            texts[f"{stem}.tex"], pngs[picture.name] = figure_float(picture.worded(spelling)), png
        parts: list[PagePart] = []
        for task, results in self.results.items():
            parts += task.page_parts(_by_experiment(results), spelling) if results else []
        texts["report.html"] = render_page(self.out, preset, self.cells, self.sections, parts, pngs, spelling)
        return {name: text.encode() for name, text in texts.items()} | images

    def headline(self) -> str:
        """The first table with figures, cut down to fit a terminal."""
        table = next((table for table in self.tables if table.has_figures), self.tables[0])
        rows = table.rows[:_HEADLINE_ROWS]
        shown = {label for row in rows for label in row.labels}
        cells = [cell for cell in (*self.cells, *self.borrowed) if mention.label_of(cell) in shown]
        notes = [*standing_notes(cells), *method_notes(cells)]
        more = f"{len(table.rows) - len(rows)} more rows, and " if len(table.rows) > len(rows) else ""
        where = f"{more}{counted(len(self.tables), 'table')} in all: {self.out / 'tables'}"
        return as_markdown(replace(table, rows=rows, published=[], notes=notes)) + where


def _set_aside(path: Path, written: FileState | None, out: Path) -> None:
    """Keep a copy of a file that someone else has written or edited."""
    if path.is_file() and not (written and written.describes(path)):
        copy = out / "logs" / "replaced" / f"{path.stat().st_mtime_ns}-{path.name}"
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy2(path, copy)


def write_report(report: Report, preset: str, basis: str = "") -> None:
    """Everything is made before anything is written, so a failure leaves the last report whole."""
    out = report.out
    files, last = report.files(preset), Manifest.if_readable(out)
    written = last.files if last else {}
    for path in [*out.glob("tables/*"), *out.glob("figures/*")]:
        name = path.relative_to(out).as_posix()
        if name in written and name not in files:
            _set_aside(path, written[name], out)
            path.unlink()
    for name, content in files.items():
        _set_aside(out / name, written.get(name), out)
        with replacing(out / name) as partial:
            partial.write_bytes(content)
    states: dict[str, FileState | None] = {name: FileState.of(out / name) for name in files}
    Manifest(preset=preset, basis=basis, titles=report.titles, cells=report.cells, files=states).save(out)


def _report_on(plan: Plan, cells: list[Cell]) -> Report:
    config = plan.config
    return Report(config.out, cells, titles_of(plan), borrowed_cells(config, cells), config.published_rows)


def publish(plan: Plan, job_failures: dict[str, str] | None = None) -> Path:
    """Returns the file that holds the table to print."""
    out = plan.config.out
    with plan.ledger.locked():
        Ledger(out, plan.ledger.code).settle()
        plan.reread()
        own = plan.own_recipes(job_failures)
        cells = plan.folder_cells(own)
        plan.ledger.record(own)
        done = (recipe.cell for recipe in own if recipe.cell.problem is None)
        refuse_other_data(out, with_committed_rivals(plan.config, done))
        report = _report_on(plan, cells)
        write_report(report, plan.config.preset, basis_of(plan, cells))
    printed, path = printed_cells(plan, cells), printed_file(plan, cells)
    write_text(path, (report if printed == cells else _report_on(plan, printed)).headline())
    return path
