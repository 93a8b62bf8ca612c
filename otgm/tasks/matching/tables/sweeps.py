"""Tables and plots of the experiments that vary the noise, β, or one part of a method."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.metrics import title_of
from otgm.evaluation.notes import Note, figure_notes, matching_notes, validation_warning
from otgm.evaluation.results import Result, pairs_of, summary_group
from otgm.helpers import grouped
from otgm.report.pictures import Picture, in_figures
from otgm.report.plots import Series, noise_plot
from otgm.report.table import METHOD_COLUMNS, Entry, Row, Table, sources_of
from otgm.tasks.matching.tables.published import matching_figures
from otgm.tasks.matching.tables.rows import block_of, method_rows, ranked

_BARS = Note.in_full("Bars: one standard deviation over seeds.")


def _series(row: Row) -> Series:
    mean = np.array([entry.value for entry in row.entries], float)
    return Series(
        mention.spelled(row.labels[0]), row.labels[0], mean, np.array([e.deviation or 0 for e in row.entries])
    )


def _noise_plots(
    table: Table, rates: list[float], rate_name: str, results: list[Result]
) -> Iterator[Picture]:
    axis_labels = (
        f"{rate_name.capitalize()} η in training",
        "Validation accuracy (%)" if table.warning else "Accuracy (%)",
    )
    ran = [row for row in table.rows if any(entry.value is not None for entry in row.entries)]
    for name, title, rows in in_figures(table.name, table.title, ran):
        shown = [r for r in results if mention.label_of(r.cell) in {row.labels[0] for row in rows}]
        notes = figure_notes(shown)
        if any(len(result.done) > 1 for result in shown):
            notes.insert(0, _BARS)
        yield Picture(
            name,
            title,
            partial(noise_plot, rates, list(map(_series, rows)), axis_labels),
            notes,
            table.warning,
        )


def noise_exhibits(results: list[Result], rate_name: str) -> Iterator[Table | Picture]:
    for dataset, own in grouped(results, lambda result: result.cell.dataset).items():
        rates = dict(sorted(grouped(own, lambda result: result.cell.noise).items()))
        ran = pairs_of(own) is not None
        table = Table(
            f"{own[0].cell.experiment}-{file_name(dataset)}",
            f"Accuracy (%) on {mention.dataset(dataset)} against the {rate_name}",
            METHOD_COLUMNS,
            [f"η = {rate:g}" for rate in rates],
            method_rows(own, list(rates.values())),
            notes=matching_notes(own),
            warning=validation_warning(own),
            printed=ran,
        )
        yield table
        if ran:
            yield from _noise_plots(table, list(rates), rate_name, own)


def beta_tables(results: list[Result]) -> Iterator[Table]:
    betas = sorted({result.cell.beta for result in results if result.cell.beta is not None})
    rows = []
    sweeps = grouped(
        results, lambda r: (r.cell.dataset, mention.label_of(r.cell), r.cell.backbone, f"{r.cell.noise:g}")
    )
    for labels, sweep in sorted(sweeps.items(), key=lambda item: item[0][0] == "voc"):  # last: by the paper's
        by_beta = {result.cell.beta: result for result in sweep}
        entries = ranked([by_beta.get(beta) for beta in betas], summary_group(sweep))
        rows.append(Row([mention.dataset(labels[0]), *labels[1:]], entries, block_of(sweep)))

    paper = matching_figures().dropna(subset="beta")
    accuracy = dict(zip(paper["beta"], paper["accuracy"], strict=True))
    names = [mention.dataset(paper["dataset"].iloc[0]), "OTGM", paper["backbone"].iloc[0], "0"]
    yield Table(
        results[0].cell.experiment,
        "Accuracy (%) against the distillation weight β",
        ["Data set", *METHOD_COLUMNS, "η"],
        [f"β = {beta:g}" for beta in betas],
        rows,
        published=[
            Row(names, [Entry(accuracy.get(round(beta, 6))) for beta in betas], sources=sources_of(paper))
        ],
        notes=[
            Note(
                "Values of β are compared within a row, as in the OTGM paper's Table 5.",
                "Values of β are compared within a row.",
            ),
            *matching_notes(results),
        ],
        warning=validation_warning(results),
    )


def ablation_tables(results: list[Result]) -> Iterator[Table]:
    columns = grouped(results, lambda result: (result.cell.dataset, result.cell.noise))
    cell, rows = results[0].cell, []
    for variants in grouped(results, lambda result: result.cell.method).values():
        own = [[r for r in column if r.cell.method == variants[0].cell.method] for column in columns.values()]
        rows += method_rows(variants, own)
    score = f"{title_of(results[0].metric)} (%)" + (" on whole graphs," if cell.whole else "")
    if rows:
        yield Table(
            cell.experiment,
            f"{score} with one part of a method changed",
            METHOD_COLUMNS,
            [
                mention.dataset(dataset) + ("" if cell.whole else f", η = {noise:g}")
                for dataset, noise in columns
            ],
            rows,
            notes=[
                Note.in_full("Each method is compared with its own variants only."),
                *matching_notes(results),
            ],
            warning=validation_warning(results),
        )


def budget_exhibits(results: list[Result]) -> Iterator[Table]:
    yield from ()
