"""Tables and figures of the `ari` and `gwdr` experiments."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.notes import Note, seeds_note, standing_notes
from otgm.files import read_json
from otgm.helpers import grouped
from otgm.report.pictures import Picture
from otgm.report.prototypes import draw_prototypes
from otgm.report.ranking import rows_from_columns
from otgm.report.table import Entry, Row, Table, sources_of
from otgm.shipped import PUBLISHED
from otgm.stored_runs.cells import Cell
from otgm.stored_runs.records import Record
from otgm.tasks.clustering import CLUSTERING
from otgm.tasks.clustering.notes import (
    ADDITIONS_NOTE,
    DIFFERENCES_NOTE,
    GWDR_NOTE,
    LEIDEN_NOTE,
    POSTER_NOTE,
    PROTOTYPES_NOTE,
    VARIANT_NOTES,
)
from otgm.tasks.seed_scores import SeedScores, frame_of, ranked

_ARI_ROWS = [
    ("srgwi", "mds"),
    ("srgwb", "mds"),
    ("kmeans", "none"),
    ("spectral", "knn"),
    ("srgwb", "heat"),
    ("kmeans", "heat"),
    ("leiden", "knn"),
]
_TITLES = {
    "ari": "Clustering: adjusted Rand index × 100",
    "silhouette": "Clustering of data without labels: silhouette × 100",
}
_METRICS = {"homogeneity": "Homogeneity", "silhouette": "Silhouette", "nmi": "NMI", "ari": "ARI"}


def _where(frame: pd.DataFrame, **values: object) -> pd.DataFrame:
    return frame[
        np.logical_and.reduce([frame[column].to_numpy() == value for column, value in values.items()])
    ]


def _published_entry(lines: pd.DataFrame) -> Entry:
    if lines.empty:
        return Entry()
    deviation = lines["deviation"].iloc[0]
    return Entry(float(lines["value"].iloc[0]), None if pd.isna(deviation) else float(deviation))


def _data_note(out: Path, cells: list[Cell]) -> Note:
    folders = {cell.dataset: cell.folders["matrix"] for cell in cells if cell.problem is None}
    sizes = []
    for name, folder in folders.items():
        summary = read_json(out / folder / "summary.json")
        size = f"{mention.dataset(name)} {summary['points']:,} × {summary['dimensions']:,}"
        if "left_out" in summary:
            size += f", without the columns of words ({', '.join(summary['left_out'])})"
        sizes.append(size)
    seeds = seeds_note(cells)
    return Note(
        f"Points × dimensions: {'; '.join(sizes)}. {seeds.text}" if sizes else "", seeds.brief, seeds.topic
    )


def _leiden_note(out: Path, cells: list[Cell], wins: list[str]) -> Note:
    def clusters_found(cell: Cell) -> int:
        return next(iter(Record.load(out / cell.folders["cluster"]).facts["clusters_used"].values()))

    runs = [cell for cell in cells if cell.method == "leiden" and cell.problem is None]
    found = []
    for dataset, own in grouped(runs, mention.dataset_of).items():
        counts = sorted(map(clusters_found, own))
        found.append(f"{dataset} {counts[0]}" + (f" to {counts[-1]}" if counts[-1] > counts[0] else ""))
    verdict = f" It has the best mean of this run on {', '.join(wins)}." if wins else ""
    text = f"{LEIDEN_NOTE.text} Clusters that it found: {'; '.join(found)}.{verdict}"
    return Note(text, LEIDEN_NOTE.brief) if found else Note("")


def _differences(datasets: list[str], ours: Row, theirs: Row) -> str:
    return ", ".join(
        f"{dataset} {own.value - published.value:+z.1f} ({published.deviation:.1f})"
        for dataset, own, published in zip(datasets, ours.entries, theirs.entries, strict=True)
        if own.value is not None and published.value is not None
    )


def _labels(method: str, affinity: str) -> list[str]:
    return [mention.method(method), mention.affinity(affinity)]


def _clustering_table(
    out: Path, metric: str, cells: list[Cell], scores: pd.DataFrame, published: pd.DataFrame
) -> Table:
    scores, published = (_where(lines, metric=metric) for lines in (scores, published))
    datasets = list(grouped(cells, lambda cell: cell.dataset))
    planned = grouped(cells, lambda cell: (cell.dataset, cell.method))
    scores = scores[scores["dataset"].isin(datasets)]
    scored = list(zip(scores["method"], scores["affinity"], strict=True))
    failed = {cell.method for cell in cells if cell.problem}
    keys = list(dict.fromkeys([key for key in _ARI_ROWS if key in scored or key[0] in failed] + scored))
    columns = [
        ranked([(_where(scores, dataset=d, method=m, affinity=a), planned.get((d, m), [])) for m, a in keys])
        for d in datasets
    ]
    rows = dict(zip(keys, rows_from_columns([_labels(*key) for key in keys], columns), strict=True))

    poster, differences, headings = [], [], list(map(mention.dataset, datasets))
    for (method, affinity), lines in published[published["dataset"].isin(datasets)].groupby(
        ["method", "affinity"], sort=False
    ):
        entries = [_published_entry(_where(lines, dataset=dataset)) for dataset in datasets]
        poster.append(Row(_labels(str(method), str(affinity)), entries, sources=sources_of(lines)))
        ours = rows.get((method, affinity))
        listed = _differences(headings, ours, poster[-1]) if ours else ""
        if listed:
            differences.append(f"{mention.method(str(method))}: {listed}.")
    leiden = rows["leiden", "knn"].entries if ("leiden", "knn") in rows else []
    notes: list[str | Note] = [
        POSTER_NOTE,
        ADDITIONS_NOTE,
        _leiden_note(out, cells, [headings[i] for i, entry in enumerate(leiden) if entry.best]),
        _data_note(out, cells),
        *standing_notes(cells),
        Note(" ".join([DIFFERENCES_NOTE, *differences]) if differences else "", on_published=True),
    ]
    return Table(
        metric, _TITLES[metric], ["Method", "Affinity"], headings, list(rows.values()), poster, notes
    )


def _gwdr_table(out: Path, cells: list[Cell], scores: pd.DataFrame, published: pd.DataFrame) -> Table:
    methods = grouped(cells, lambda cell: cell.method)
    rows = []
    for n in sorted(set(scores["n"])) or ["–"]:
        columns = [
            ranked(
                [(_where(scores, n=n, method=method, metric=metric), own) for method, own in methods.items()]
            )
            for metric in _METRICS
        ]
        rows += rows_from_columns([(mention.method(method), str(n)) for method in methods], columns)
    paper = [
        Row(
            [mention.method(str(method)), str(n)],
            [_published_entry(_where(lines, metric=metric)) for metric in _METRICS],
            sources=sources_of(lines),
        )
        for (method, n), lines in published.groupby(["method", "n"])
    ]
    return Table(
        f"gwdr-{file_name(cells[0].dataset)}",
        f"Joint clustering and dimension reduction of {mention.dataset(cells[0].dataset)}: scores × 100",
        ["Method", "Prototypes"],
        list(_METRICS.values()),
        rows,
        paper,
        [
            Note.in_full("Methods are compared at equal numbers of prototypes."),
            GWDR_NOTE,
            " ".join(note for method, note in VARIANT_NOTES.items() if method in methods),
            _data_note(out, cells),
            *standing_notes(cells),
        ],
    )


def _prototypes(out: Path, cells: list[Cell]) -> Iterator[Picture]:
    for cell in cells:
        path = out / cell.folders["cluster"] / "prototypes.npz"
        if cell.problem is None and path.is_file():
            title = f"GWDR prototypes of {mention.dataset(cell.dataset)} (seed {cell.seed})"
            name = f"prototypes-{file_name(cell.dataset)}"
            yield Picture(name, title, lambda _, path=path: draw_prototypes(path), [PROTOTYPES_NOTE])  # type: ignore[misc]
            return


def _scores(results: list[SeedScores]) -> tuple[list[Cell], pd.DataFrame, pd.DataFrame]:
    """One experiment's cells, its scores, and the published ones."""
    cells = [cell for result in results for cell in result.planned]
    published = _where(pd.read_csv(PUBLISHED / "published-clustering.csv"), experiment=cells[0].experiment)
    return cells, frame_of(CLUSTERING, results), published


def cluster_tables(results: list[SeedScores]) -> Iterator[Table]:
    cells, scores, published = _scores(results)
    unlabelled = set(scores["dataset"]) - set(_where(scores, metric="ari")["dataset"])
    by_metric = grouped(cells, lambda cell: "silhouette" if cell.dataset in unlabelled else "ari")
    for metric, own in by_metric.items():
        yield _clustering_table(results[0].out, metric, own, scores, published)


def prototype_exhibits(results: list[SeedScores]) -> Iterator[Table | Picture]:
    out, (cells, scores, published) = results[0].out, _scores(results)
    for dataset, own in grouped(cells, lambda cell: cell.dataset).items():
        yield _gwdr_table(out, own, _where(scores, dataset=dataset), _where(published, dataset=dataset))
        yield from _prototypes(out, [cell for cell in own if cell.method == "gwdr"])
