"""Tables and plots of the experiments that vary the noise, β, the budget, or one part of a method."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.metrics import title_of
from otgm.evaluation.notes import Note, figure_notes, matching_notes, validation_warning
from otgm.evaluation.results import Result, summary_group
from otgm.helpers import counted, grouped
from otgm.report.curves import BANDS, Curve, Panel, curve_panels
from otgm.report.pictures import Picture, in_figures
from otgm.report.table import METHOD_COLUMNS, Entry, Row, Table, sources_of
from otgm.tasks.matching.tables.published import matching_figures
from otgm.tasks.matching.tables.rows import block_of, method_rows, ranked

_RATES_OF_ONE_BUDGET = Note.in_full("Each method keeps the learning rate of its usual budget.")
_PanelRows = tuple[str, Sequence[tuple[str, Row]]]  # a panel's title, and the label and row of each curve


def _curve(label: str, x: Sequence[float], row: Row) -> Curve:
    measured = [
        (at, e.value, e.deviation or 0.0) for at, e in zip(x, row.entries, strict=True) if e.value is not None
    ]
    places, means, deviations = zip(*measured, strict=True)
    return Curve(label, places, means, deviations)


def _curve_pictures(
    table: Table,
    panels: Sequence[_PanelRows],
    x: Sequence[float],
    x_label: str,
    results: list[Result],
    logarithmic: str = "",
) -> Iterator[Picture]:
    """The table's rows as curves over its columns, whose values are `x`."""
    ran = [
        Panel(
            title,
            [_curve(label, x, row) for label, row in rows if any(e.value is not None for e in row.entries)],
        )
        for title, rows in panels
    ]
    labels = list(dict.fromkeys(curve.label for panel in ran for curve in panel.curves))
    axis_labels = x_label, "Validation accuracy (%)" if table.warning else "Accuracy (%)"
    notes = figure_notes(results)
    if any(len(result.done) > 1 for result in results):
        notes.insert(0, BANDS)
    for name, title, shown in in_figures(table.name, table.title, labels) if labels else ():
        parts = [Panel(panel.title, [each for each in panel.curves if each.label in shown]) for panel in ran]
        parts = [panel for panel in parts if panel.curves]
        draw = partial(curve_panels, parts, axis_labels, logarithmic=logarithmic)
        yield Picture(name, title, draw, notes, table.warning, wide=len(parts) > 1)


def _by_method(table: Table) -> list[_PanelRows]:
    return [("", [(row.labels[0], row) for row in table.rows])]


def noise_exhibits(results: list[Result], rate_name: str) -> Iterator[Table | Picture]:
    for dataset, own in grouped(results, lambda result: result.cell.dataset).items():
        rates = dict(sorted(grouped(own, lambda result: result.cell.noise).items()))
        table = Table(
            f"{own[0].cell.experiment}-{file_name(dataset)}",
            f"Accuracy (%) on {mention.dataset(dataset)} against the {rate_name}",
            METHOD_COLUMNS,
            [f"η = {rate:g}" for rate in rates],
            method_rows(own, list(rates.values())),
            notes=matching_notes(own),
            warning=validation_warning(own),
        )
        yield table
        x_label = f"{rate_name.capitalize()} η in training"
        yield from _curve_pictures(table, _by_method(table), list(rates), x_label, own)


def beta_exhibits(results: list[Result]) -> Iterator[Table | Picture]:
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
    table = Table(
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
    yield table
    panels = [
        (dataset, [(f"{row.labels[1]}, η = {row.labels[3]}", row) for row in own])
        for dataset, own in grouped(rows, lambda row: row.labels[0]).items()
    ]
    yield from _curve_pictures(table, panels, betas, "Distillation weight β", results)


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


def _without_variant(result: Result) -> Result:
    planned, done = ([replace(cell, variant="") for cell in cells] for cells in (result.planned, result.done))
    return replace(result, planned=planned, done=done)


def budget_exhibits(results: list[Result]) -> Iterator[Table | Picture]:
    for dataset, own in grouped(map(_without_variant, results), lambda result: result.cell.dataset).items():
        by_steps = grouped(own, lambda result: result.cell.training.steps if result.cell.training else 0)
        steps = sorted(by_steps)
        table = Table(
            f"{own[0].cell.experiment}-{file_name(dataset)}",
            f"Accuracy (%) on {mention.dataset(dataset)} against the training budget",
            METHOD_COLUMNS,
            [counted(count, "step") for count in steps],
            method_rows(own, [by_steps[count] for count in steps]),
            notes=[_RATES_OF_ONE_BUDGET, *matching_notes(own)],
            warning=validation_warning(own),
        )
        yield table
        yield from _curve_pictures(table, _by_method(table), steps, "Training steps", own, logarithmic="x")
