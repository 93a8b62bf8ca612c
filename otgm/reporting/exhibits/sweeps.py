"""Tables and plots of the `noise`, `noise-swap`, `beta` and `ablation` experiments."""

from collections.abc import Iterator

import numpy as np

from otgm.evaluation.notes import matching_notes, method_note, validation_warning
from otgm.evaluation.results import Result, pairs_of, summary_group
from otgm.reporting.exhibits.accuracy_tables import METHOD_COLUMNS, method_rows
from otgm.reporting.exhibits.published import Sources, matching_figures
from otgm.reporting.exhibits.table import Entry, Row, Table, block_of, ranked
from otgm.reporting.rendering.pictures import Picture, colours, titled_figure
from otgm.store.cells import grouped
from otgm.store.escaping import file_name


def _noise_plot(table: Table, rates: list[float], footnote: str) -> Picture:
    figure = titled_figure((6.6, 4.0), table.title, table.warning, footnote)
    axes = figure.subplots()
    rows = [row for row in table.rows if any(entry.value is not None for entry in row.entries)]
    lines = []
    for row, colour in zip(rows, colours(row.labels[0] for row in rows), strict=True):
        mean = np.array([entry.value for entry in row.entries], float)
        deviation = np.array([entry.deviation or 0 for entry in row.entries])
        lines += axes.plot(rates, mean, "o-", color=colour, markersize=3.5)
        axes.fill_between(rates, mean - deviation, mean + deviation, color=colour, alpha=0.15, linewidth=0)
    axes.set(xlabel="Noise rate η in training", ylabel="Accuracy (%)", xticks=rates)
    axes.grid(axis="y", color="#e5e5e5")
    axes.set_axisbelow(True)
    legend = axes.legend(lines, [""] * len(lines), loc="upper left", bbox_to_anchor=(1, 1))
    for text, row in zip(legend.get_texts(), rows, strict=True):
        text.set_text(row.labels[0])  # set afterwards, as legend() may skip a name that starts with "_"
    return Picture.of(figure, table.name, f"{table.title}.")


def noise_exhibits(results: list[Result]) -> Iterator[Table | Picture]:
    for dataset, own in grouped(results, lambda result: result.cell.dataset).items():
        rates = dict(sorted(grouped(own, lambda result: result.cell.noise).items()))
        ran = pairs_of(own) is not None
        rate_name = "rate of swaps" if own[0].cell.experiment == "noise-swap" else "noise rate"
        table = Table(
            f"{own[0].cell.experiment}-{file_name(dataset)}",
            f"Accuracy (%) on {dataset} against the {rate_name}",
            METHOD_COLUMNS,
            [f"η = {rate:g}" for rate in rates],
            method_rows(own, list(rates.values())),
            notes=matching_notes(own),
            warning=validation_warning(own),
            printed=ran,
        )
        yield table
        if ran:
            caveats = method_note(cell for result in own for cell in result.done)
            several = any(len(result.done) > 1 for result in own)
            bands = "Bands: one standard deviation over seeds." if several else "One seed."
            yield _noise_plot(table, list(rates), f"{bands} {caveats}")


def beta_tables(results: list[Result]) -> Iterator[Table]:
    betas = sorted({result.cell.beta for result in results if result.cell.beta is not None})
    rows = []
    sweeps = grouped(results, lambda r: (r.cell.dataset, r.cell.label, r.cell.backbone, f"{r.cell.noise:g}"))
    for labels, sweep in sorted(sweeps.items(), key=lambda item: item[0][0] == "voc"):  # last: by the paper's
        by_beta = {result.cell.beta: result for result in sweep}
        entries = ranked([by_beta.get(beta) for beta in betas], summary_group(sweep))
        rows.append(Row(list(labels), entries, block_of(sweep)))

    paper, sources = matching_figures().dropna(subset="beta"), Sources()
    accuracy = dict(zip(paper["beta"], paper["accuracy"], strict=True))
    names = [paper["dataset"].iloc[0], sources.cite("OTGM", paper["source"]), paper["backbone"].iloc[0], "0"]
    yield Table(
        "beta",
        "Accuracy (%) against the distillation weight β (the paper's Table 5)",
        ["Data set", *METHOD_COLUMNS, "η"],
        [f"β = {beta:g}" for beta in betas],
        rows,
        published=[Row(names, [Entry(accuracy.get(round(beta, 6))) for beta in betas])],
        notes=["Values of β are compared within a row.", *matching_notes(results), sources.note],
        warning=validation_warning(results),
    )


def ablation_tables(results: list[Result]) -> Iterator[Table]:
    columns = grouped(results, lambda result: (result.cell.dataset, result.cell.noise))
    rows = []
    for variants in grouped(results, lambda result: result.cell.method).values():
        own = [[r for r in column if r.cell.method == variants[0].cell.method] for column in columns.values()]
        rows += method_rows(variants, own)
    if rows:
        yield Table(
            "ablation",
            "Accuracy (%) with one part of a method changed",
            METHOD_COLUMNS,
            [f"{dataset}, η = {noise:g}" for dataset, noise in columns],
            rows,
            notes=["Each method is compared with its own variants only.", *matching_notes(results)],
            warning=validation_warning(results),
        )
