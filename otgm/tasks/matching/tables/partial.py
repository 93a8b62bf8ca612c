"""Tables of the experiments on whole graphs."""

from collections.abc import Iterator

import numpy as np

from otgm.data.prepared import DIFFICULTIES
from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.intervals import LEVEL, margin_of
from otgm.evaluation.metrics import METRICS, title_of
from otgm.evaluation.notes import Note, matching_notes, validation_warning
from otgm.evaluation.results import Result, summary_group
from otgm.helpers import grouped
from otgm.report.table import METHOD_COLUMNS, Entry, Table
from otgm.tasks.matching.tables.published import PUBLISHED_OUTLIERS, partial_figures, with_published
from otgm.tasks.matching.tables.rows import method_rows, ranked, result_rows

CANNOT_REJECT, SHARED_ONLY = "cannot reject", "trained on shared keypoints only"
_REJECTION = Note(
    "A method that gives scores rejects matches below a threshold, chosen on held-out training objects.",
    "Rejection thresholds are fitted on training data.",
)


def _cannot_reject(result: Result) -> bool:
    """It has no threshold, and never left a point single of its own accord."""
    record = result.record("reject")
    if not (result.pairs and record) or record.facts["rejects"]:
        return False
    frozen = result.pairs.frozen
    return bool(
        (result.counts.predicted == np.minimum(np.diff(frozen.offsets), np.diff(frozen.target_offsets))).all()
    )


def _remark(result: Result) -> str:
    remarks = [CANNOT_REJECT] if _cannot_reject(result) else []
    training = result.record("train")
    if training and training.facts.get("shared_keypoints_only"):
        remarks.append(SHARED_ONLY)
    return ", ".join(remarks)


def _finished(table: Table, results: list[Result]) -> Table:
    remarks: dict[str, str] = {}
    for result in results:
        label = mention.label_of(result.cell)
        remarks[label] = remarks.get(label) or _remark(result)
    for row in table.rows:
        row.remark = remarks.get(row.labels[0], "")
    table.notes = [_REJECTION, *matching_notes(results, with_averaging=True)]
    table.warning = validation_warning(results)
    return table


def _as_published(results: list[Result]) -> bool:
    """Published figures belong beside these only if the outliers are as many."""
    record = next(filter(None, (result.record("prepare") for result in results)), None)
    return not record or record.options.get("outliers", 0) == PUBLISHED_OUTLIERS.get(
        results[0].cell.dataset, 0
    )


def _by_metric(name: str, title: str, results: list[Result]) -> Table:
    everything = summary_group(results)
    columns = {title_of(metric): ranked(results, everything, metric) for metric in METRICS}
    columns[f"F1's {LEVEL:.0%} interval (±)"] = [
        Entry.over_seeds([margin_of(result, everything)]) if everything and result.done else Entry()
        for result in results
    ]
    for level in DIFFICULTIES:
        if group := summary_group(results, level):
            columns[f"F1, {level}"] = ranked(results, group)
    rows = result_rows(results, list(columns.values()))
    return Table(name, title, METHOD_COLUMNS, list(columns), rows)


def partial_tables(results: list[Result], subject: str, published_protocol: bool = False) -> Iterator[Table]:
    experiment = results[0].cell.experiment
    datasets = grouped(results, lambda result: result.cell.dataset)
    published = partial_figures()
    comparable = [name for name, own in datasets.items() if published_protocol and _as_published(own)]
    published = published[published["dataset"].isin(comparable)]

    rows = method_rows(results, list(datasets.values()))
    overview = Table(
        experiment, f"F1 (%) {subject}", METHOD_COLUMNS, list(map(mention.dataset, datasets)), rows
    )
    yield with_published(_finished(overview, results), published, "dataset", list(datasets))
    for dataset, own in datasets.items():
        table = _by_metric(
            f"{experiment}-{file_name(dataset)}", f"Scores (%) on {mention.dataset(dataset)}, {subject}", own
        )
        figures = published[published["dataset"] == dataset]
        yield with_published(_finished(table, own), figures, "metric", table.columns)
