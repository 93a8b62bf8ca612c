"""What each method cost, as its runs recorded it."""

from collections.abc import Iterator

from otgm.evaluation import mention
from otgm.evaluation.notes import Note, method_notes, setting_notes, validation_warning
from otgm.evaluation.results import Result
from otgm.helpers import counted
from otgm.report.table import METHOD_COLUMNS, NOT_RUN, Entry, Row, Table
from otgm.stored_runs.records import Record
from otgm.tasks.matching.tables.published import GPU_HOURS, GPU_HOURS_SOURCE
from otgm.tasks.matching.tables.rows import block_of

_COLUMNS = ["Training (s)", "Test pairs a second", "Parameters (M)", "Peak memory (MB)"]
_ON_A_GPU = Note("", "The published times are on one RTX 3090.", on_published=True)


def _records(result: Result, role: str) -> list[Record]:
    return [Record.load(result.out / cell.folders[role]) for cell in result.done if role in cell.folders]


def _entries(trainings: list[Record], predictions: list[Record]) -> list[Entry]:
    if not predictions:
        return [Entry(absent=NOT_RUN) for _ in _COLUMNS]
    if not trainings:  # predicted by other code, whose costs are unknown
        return [Entry() for _ in _COLUMNS]
    return [
        Entry.over_seeds([record.facts["training_seconds"] for record in trainings]),
        Entry.over_seeds([record.facts["pairs_per_second"] for record in predictions], digits=0),
        Entry(trainings[0].facts["parameters"] / 1e6, digits=2),
        Entry(max(record.peak_memory_mb for record in trainings + predictions), digits=0),
    ]


def running_time_tables(results: list[Result]) -> Iterator[Table]:
    rows, machines = [], set()
    for result in results:
        trainings, predictions = _records(result, "train"), _records(result, "predict")
        machines |= {f"{r.device} ({r.cpu}, {counted(r.threads, 'thread')})" for r in trainings}
        cell = result.cell
        rows.append(
            Row(
                [mention.dataset(cell.dataset), mention.label_of(cell), cell.backbone],
                _entries(trainings, predictions),
                block_of([result]),
            )
        )

    cells = [cell for result in results for cell in result.planned]
    where = f"Measured on {'; '.join(sorted(machines))}."
    measured = Note(
        f"{where} Memory is the peak of the job, as a whole. "
        "A frozen backbone runs once for all methods, and is in none of these figures.",
        f"{where} A frozen backbone's cost is left out.",
    )
    yield Table(
        "running-time",
        "Running time",
        ["Data set", *METHOD_COLUMNS],
        _COLUMNS,
        rows,
        published=[
            Row(
                [mention.dataset(dataset), "OTGM", "VGG16"],
                [Entry(3600 * hours, digits=0), Entry(), Entry(), Entry()],
                sources=[GPU_HOURS_SOURCE],
            )
            for dataset, hours in GPU_HOURS.items()
        ],
        notes=[measured if machines else "", *setting_notes(cells), *method_notes(cells), _ON_A_GPU],
        warning=validation_warning(results),
    )
