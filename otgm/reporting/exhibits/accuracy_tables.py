"""Tables of the `accuracy` experiment: across data sets, by class, and by difficulty."""

from collections.abc import Iterator, Mapping, Sequence

import pandas as pd

from otgm.data.prepared import DIFFICULTIES
from otgm.evaluation.notes import matching_notes, validation_warning
from otgm.evaluation.results import SUMMARY_GROUPS, Group, Result, pairs_of, summary_group
from otgm.reporting.exhibits.published import headline_figures, published_rows
from otgm.reporting.exhibits.table import Entry, Row, Table, ranked, rows_from_columns
from otgm.store.cells import grouped
from otgm.store.escaping import file_name

METHOD_COLUMNS = ["Method", "Backbone"]
_FURTHER_GROUPINGS = ("scale", "truncation", "occlusion")
_DIFFICULTY_NOTES = {
    "viewpoint": "Easy, medium and hard are the data set's own levels of viewpoint variation.",
    "warp level": "Easy, medium and hard are the three strengths of the warps.",
    "derived": "The groups are derived, as the data set has no viewpoint labels: they are the thirds of the "
    "pairs by the deformation that a similarity transform leaves.",
}
_OTHER_SETTING = "Published rows have their own backbones, training budgets and test pairs."


def method_rows(results: Sequence[Result], columns: Sequence[Sequence[Result]]) -> list[Row]:
    """A row a method; each column holds rivals on one data set, scored on all its pairs."""
    labels = list(grouped(results, lambda result: (result.cell.label, result.cell.backbone)))
    entries = []
    for rivals in columns:
        by_label = {(result.cell.label, result.cell.backbone): result for result in rivals}
        entries.append(ranked([by_label.get(label) for label in labels], summary_group(rivals)))
    return rows_from_columns(labels, entries)


def _group_table(
    name: str, title: str, results: list[Result], groups: Sequence[tuple[str, Group | None]]
) -> Table:
    labels = [(result.cell.label, result.cell.backbone) for result in results]
    ran = pairs_of(results) is not None
    columns = [
        ranked(results, group) if group or not ran else [Entry() for _ in results] for _, group in groups
    ]
    dataset = results[0].cell.dataset
    return Table(
        f"{name}-{file_name(dataset)}",
        title,
        METHOD_COLUMNS,
        [heading for heading, _ in groups],
        rows_from_columns(labels, columns),
        notes=matching_notes(results, with_averaging=name == "accuracy"),
        warning=validation_warning(results),
        printed=ran,
    )


def _add_published(table: Table, figures: pd.DataFrame, by: str, columns: Sequence[str]) -> Table:
    table.published, sources = published_rows(figures, by, columns)
    if table.published:
        table.notes.append(f"{_OTHER_SETTING} {sources}")
    return table


def _overview(datasets: Mapping[str, list[Result]], published: pd.DataFrame) -> Table:
    results = [result for rivals in datasets.values() for result in rivals]
    table = Table(
        "overview",
        "Keypoint matching accuracy (%) on every data set",
        METHOD_COLUMNS,
        list(datasets),
        method_rows(results, list(datasets.values())),
        notes=matching_notes(results),
        warning=validation_warning(results),
        printed=len(datasets) > 1 or pairs_of(results) is None,
    )
    return _add_published(table, published[published["group"] == "all"], "dataset", list(datasets))


def _by_class(dataset: str, results: list[Result], published: pd.DataFrame) -> Table:
    pairs = pairs_of(results)
    published_classes = published[~published["group"].isin(SUMMARY_GROUPS)]["group"]
    classes: Mapping[str, Group | None] = pairs.classes if pairs else dict.fromkeys(published_classes)
    groups = [*classes.items(), ("Mean", summary_group(results))]
    table = _group_table(
        "accuracy", f"Keypoint matching accuracy (%) on {dataset}, by class", results, groups
    )
    return _add_published(table, published, "group", [*classes, "all"])


def _by_difficulty(dataset: str, results: list[Result], published: pd.DataFrame) -> Table:
    pairs = pairs_of(results)
    names = [*DIFFICULTIES, "all"]
    kind = pairs.summary["difficulty"] if pairs else None
    title = (
        f"Accuracy (%) on {dataset}, by {'derived ' * (kind == 'derived')}difficulty (the paper's Table 4)"
    )
    groups = [(name.capitalize(), summary_group(results, name)) for name in names]
    table = _group_table("difficulty", title, results, groups)
    if kind:
        table.notes.insert(
            0, f"{_DIFFICULTY_NOTES[kind]} Each column is a mean over the classes present in it."
        )
    with_levels = published[published["group"].isin(DIFFICULTIES)]["method"]
    return _add_published(table, published[published["method"].isin(with_levels)], "group", names)


def _by_further_groups(dataset: str, results: list[Result]) -> Iterator[Table]:
    pairs = pairs_of(results)
    groupings = [column for column in _FURTHER_GROUPINGS if pairs and column in pairs.table]
    if pairs and groupings:
        groups = [
            (f"{column.capitalize()} {level}", group)
            for column in groupings
            for level, group in sorted(pairs.groups_by(column).items())
        ]
        yield _group_table("groups", f"Accuracy (%) on {dataset}, by {', '.join(groupings)}", results, groups)


def accuracy_tables(results: list[Result]) -> Iterator[Table]:
    datasets = grouped(results, lambda result: result.cell.dataset)
    published = headline_figures()
    if datasets:
        yield _overview(datasets, published)
    for dataset, rivals in datasets.items():
        figures = published[published["dataset"] == dataset]
        yield _by_class(dataset, rivals, figures)
        yield _by_difficulty(dataset, rivals, figures)
        yield from _by_further_groups(dataset, rivals)
