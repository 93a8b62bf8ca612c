"""Tables of accuracy on clean data: across data sets, by class, by difficulty, and in transfer."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import pandas as pd

from otgm.data.prepared import DIFFICULTIES
from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.metrics import title_of
from otgm.evaluation.notes import Note, matching_notes, validation_warning
from otgm.evaluation.pair_lists import SUMMARY_GROUPS, Group
from otgm.evaluation.results import Result, pairs_of, summary_group
from otgm.helpers import grouped
from otgm.report.table import MEAN, METHOD_COLUMNS, Entry, Table
from otgm.tasks.matching.tables.published import headline_figures, with_published
from otgm.tasks.matching.tables.rows import method_rows, ranked, result_rows

_FURTHER_GROUPINGS = ("scale", "truncation", "occlusion")
_DIFFICULTY_NOTES = {
    "viewpoint": "Easy, medium and hard are the data set's own levels of viewpoint variation.",
    "warp level": "Easy, medium and hard are the three strengths of the warps.",
    "derived": "The groups are derived, as the data set has no viewpoint labels: they are the thirds of the "
    "pairs by the deformation that a similarity transform leaves.",
}
_DERIVED = "The levels are thirds of the pairs by deformation."


def _group_table(
    name: str, title: str, results: list[Result], groups: Sequence[tuple[str, Group | None]]
) -> Table:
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
        result_rows(results, columns),
        notes=matching_notes(results, with_averaging=name == "accuracy"),
        warning=validation_warning(results),
    )


def _overview(datasets: Mapping[str, list[Result]], published: pd.DataFrame) -> Table:
    results = [result for rivals in datasets.values() for result in rivals]
    table = Table(
        "overview",
        "Keypoint matching accuracy (%) on every data set",
        METHOD_COLUMNS,
        list(map(mention.dataset, datasets)),
        method_rows(results, list(datasets.values())),
        notes=matching_notes(results),
        warning=validation_warning(results),
    )
    return with_published(table, published[published["group"] == "all"], "dataset", list(datasets))


def _by_class(dataset: str, results: list[Result], published: pd.DataFrame) -> Table:
    pairs = pairs_of(results)
    published_classes = published[~published["group"].isin(SUMMARY_GROUPS)]["group"]
    classes: Mapping[str, Group | None] = pairs.classes if pairs else dict.fromkeys(published_classes)
    groups = [
        *((mention.category(name, dataset), group) for name, group in classes.items()),
        (MEAN, summary_group(results)),
    ]
    table = _group_table(
        "accuracy", f"Keypoint matching accuracy (%) on {mention.dataset(dataset)}, by class", results, groups
    )
    return with_published(table, published, "group", [*classes, "all"])


def _by_difficulty(dataset: str, results: list[Result], published: pd.DataFrame) -> Table:
    pairs = pairs_of(results)
    names = [*DIFFICULTIES, "all"]
    kind = pairs.summary["difficulty"] if pairs else None
    derived = kind == "derived"
    title = (
        f"Accuracy (%) on {mention.dataset(dataset)}, by {'derived difficulty' if derived else 'difficulty'}"
    )
    groups = [(name.capitalize(), summary_group(results, name)) for name in names]
    table = _group_table("difficulty", title, results, groups)
    if kind:
        reading = "Each column is a mean over the classes present in it, as in the OTGM paper's Table 4."
        table.notes = [Note(_DIFFICULTY_NOTES[kind], _DERIVED if derived else ""), reading, *table.notes]
    with_levels = published[published["group"].isin(DIFFICULTIES)]["method"]
    return with_published(table, published[published["method"].isin(with_levels)], "group", names)


def _by_further_groups(dataset: str, results: list[Result]) -> Iterator[Table]:
    pairs = pairs_of(results)
    groupings = [column for column in _FURTHER_GROUPINGS if pairs and column in pairs.table]
    if pairs and groupings:
        groups = [
            (f"{column.capitalize()} {level}", group)
            for column in groupings
            for level, group in sorted(pairs.groups_by(column).items())
        ]
        yield _group_table(
            "groups",
            f"Accuracy (%) on {mention.dataset(dataset)}, by {', '.join(groupings)}",
            results,
            groups,
        )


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


def transfer_tables(results: list[Result]) -> Iterator[Table]:
    tested = list(grouped(results, lambda result: result.cell.tested_on))
    rows = []
    for trained_on, own in grouped(results, lambda result: result.cell.trained_on).items():
        columns = [[result for result in own if result.cell.tested_on == name] for name in tested]
        rows += [
            replace(row, labels=[mention.dataset(trained_on), *row.labels])
            for row in method_rows(own, columns)
        ]
    reading = "Methods are compared with those trained on the same set, with the accuracy tables' weights."
    yield Table(
        results[0].cell.experiment,
        "Accuracy (%) of a method trained on one data set and tested on another",
        ["Trained on", *METHOD_COLUMNS],
        [f"On {mention.dataset(name)}" for name in tested],
        rows,
        notes=[
            Note(reading, "Methods are compared with those trained on the same set."),
            *matching_notes(results),
        ],
        warning=validation_warning(results),
    )


def plain_tables(results: list[Result]) -> Iterator[Table]:
    """For an experiment that has no exhibits of its own: a column for each data set and setting."""
    columns = grouped(
        results,
        lambda result: ", ".join(filter(None, [mention.dataset_of(result.cell), result.cell.setting])),
    )
    experiment = results[0].cell.experiment
    yield Table(
        experiment,
        f"{title_of(results[0].metric)} (%) in the experiment {experiment}",
        METHOD_COLUMNS,
        list(columns),
        method_rows(results, list(columns.values())),
        notes=matching_notes(results),
        warning=validation_warning(results),
    )
