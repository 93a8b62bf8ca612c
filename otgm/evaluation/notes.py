"""What a reader must know: how the figures were made, and where our methods depart from the papers."""

from collections.abc import Iterable, Sequence
from operator import attrgetter

from otgm.evaluation.pair_lists import PairList
from otgm.evaluation.results import Result
from otgm.store.cells import Cell, grouped
from otgm.store.wording import counted

_METHOD_NOTES = {
    "otgm": "Our OTGM is a reconstruction from the paper's appendix.",
    "otgm-trust": "otgm-trust is our addition, not the paper's.",
    "otgm-atlas": "otgm-atlas is our addition, not the paper's; learning from keypoint names is URL's idea.",
    "lightglue": "lightglue is LightGlue's architecture, trained here on our encoder.",
    "rrwm": "rrwm is not trained.",
    "bbgm": "Our BBGM has its own QAP solver.",
    "hungarian": "hungarian is not trained.",
}
_UNTRAINED = ("hungarian", "rrwm")
_FROZEN_ASAR = "With a frozen backbone, ASAR attacks keypoints only."
_AVERAGING = {
    "pairs": "the mean of its pairs' scores",
    "keypoints": "on the counts of all its pairs together",
}


def method_note(cells: Iterable[Cell]) -> str:
    sentences = []
    for cell in cells:
        if cell.own:
            outside = cell.problem is None and "train" not in cell.folders
            sentences.append(
                f"Method {cell.method} is the user's own{', predicted by other code' * outside}."
            )
        elif cell.method == "asar" and cell.backbone.endswith("frozen"):
            sentences.append(_FROZEN_ASAR)
        elif cell.method in _METHOD_NOTES:
            sentences.append(_METHOD_NOTES[cell.method])
    return " ".join(dict.fromkeys(sentences))


def seeds_note(cells: Iterable[Cell]) -> str:
    seeds = sorted({cell.seed for cell in cells if cell.problem is None})
    if len(seeds) == 1:
        return f"One seed ({seeds[0]}), so the spread over seeds is unknown."
    return f"Seeds {', '.join(map(str, seeds))}." if seeds else ""


def budget_note(cells: Iterable[Cell]) -> str:
    trained = [c for c in cells if c.problem is None and c.training and (c.own or c.method not in _UNTRAINED)]
    budgets = grouped(trained, lambda cell: cell.budget)
    if len(budgets) == 1:
        return f"Training: {next(iter(budgets))}."
    sentences = []
    for budget, members in budgets.items():
        datasets, methods = grouped(members, lambda c: c.dataset), grouped(members, lambda c: c.method)
        everyone = methods.keys() == {cell.method for cell in trained if cell.dataset in datasets}
        who = "" if everyone else f" of {', '.join(methods)}"
        sentences.append(f"Training{who} on {', '.join(datasets)}: {budget}.")
    return " ".join(sentences)


def _noise_note(cells: Iterable[Cell]) -> str:
    kinds = ", ".join(dict.fromkeys(cell.noise_kind for cell in cells if cell.noise))
    return (
        f"η is the share of training keypoints with noise ({kinds}); test pairs are clean." if kinds else ""
    )


def _data_note(dataset: str, pairs: PairList, with_averaging: bool) -> str:
    summary = pairs.summary
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in summary["dropped"].items() if count)
    sentences = [
        f"Data set {dataset}: {counted(len(pairs.classes), 'class', 'classes')}, "
        f"{counted(len(pairs.table), summary['split'] + ' pair')}, protocol {summary['protocol']}.",
        f"Dropped: {dropped}." if dropped else "Nothing was dropped.",
        *summary["notes"],
    ]
    if with_averaging:
        averaging = _AVERAGING[summary["averaging"]]
        sentences.append(f"A class scores {averaging}, and classes count equally.")
    return " ".join(sentences)


def standing_note(cells: Iterable[Cell]) -> str:
    """Which results are stale, and what must be known of those that earlier calls made."""

    def words(cell: Cell) -> str:
        return f"stale, and so not shown, as {cell.problem}" if cell.stale and cell.problem else cell.remark

    sentences = []
    for said, members in grouped(filter(words, cells), words).items():
        methods, datasets = (
            ", ".join(grouped(members, key)) for key in (attrgetter("label"), attrgetter("dataset"))
        )
        sentences.append(f"{methods} on {datasets}: {said}.")
    return " ".join(sentences)


def matching_notes(results: Sequence[Result], with_averaging: bool = False) -> list[str]:
    cells = [cell for result in results for cell in result.planned]
    datasets = {
        result.cell.tested_on or result.cell.dataset: result.pairs for result in results if result.pairs
    }
    notes = [
        f"{budget_note(cells)} {seeds_note(cells)}".strip(),
        _noise_note(cells),
        *(_data_note(dataset, pairs, with_averaging) for dataset, pairs in datasets.items()),
        method_note(cells),
        standing_note(cells),
    ]
    return [note for note in notes if note]


def validation_warning(results: Iterable[Result]) -> str:
    names = dict.fromkeys(
        r.cell.tested_on or r.cell.dataset
        for r in results
        if r.pairs and r.pairs.summary["split"] == "validation"
    )
    return (
        f"VALIDATION DATA ({', '.join(names)}): for tuning only, these are not test results." if names else ""
    )
