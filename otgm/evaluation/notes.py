"""What a reader must know: how the figures were made, and where the methods depart from the papers.

The texts hold mentions, so `mention.spelled` comes before they are shown.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from otgm.evaluation import mention
from otgm.evaluation.pair_lists import PairList
from otgm.evaluation.results import Result
from otgm.helpers import counted, grouped
from otgm.stored_runs.cells import Cell, rates_in_words

METHODS = "methods"
SETTING = "setting"  # the topic of what a caption holds; the other briefs stand below the table or figure


class Note(NamedTuple):
    text: str
    brief: str = ""  # what a paper says of it, if anything
    topic: str = ""  # notes on one topic share a line
    on_published: bool = False  # it goes with the published rows

    @classmethod
    def in_full(cls, text: str, topic: str = "") -> "Note":
        """A note that a paper says word for word."""
        return cls(text, text, topic)

    def worded(self, spelling: mention.Spelling) -> "Note":
        return self._replace(
            text=mention.spelled(self.text, spelling), brief=mention.spelled(self.brief, spelling)
        )


_ADDITION = "{} is the otgm suite's addition."
_NOT_THE_PAPERS = "{} is the otgm suite's addition, not the paper's."
# Each method's note, and its brief form. `{}` stands for the method. In a paper, "our" would be the user's.
_METHOD_NOTES = {
    "otgm": ("OTGM is a reconstruction from the paper's appendix.", "{} is a reconstruction."),
    "otgm-fused": (_NOT_THE_PAPERS, _ADDITION),
    "otgm-trust": (_NOT_THE_PAPERS, _ADDITION),
    "otgm-atlas": (f"{_NOT_THE_PAPERS} Learning from keypoint names is URL's idea.", _ADDITION),
    "otgm-place": (_NOT_THE_PAPERS, _ADDITION),
    "lightglue": ("{} is LightGlue's architecture, trained here on the shared encoder.", ""),
    "rrwm": ("{} is not trained.", ""),
    "bbgm": ("BBGM has its own QAP solver here, not the authors'.", "{} has its own QAP solver."),
    "hungarian": ("{} is not trained.", ""),
}
_FROZEN_ASAR = ("With a frozen backbone, ASAR attacks keypoints only.", "{} attacks keypoints only.")
_PUBLISHED_SIZES = {"cub": ("category", "species", 200), "animal-pose": ("image", "images", 4608)}
_AVERAGING = {
    "pairs": "the mean of its pairs' scores",
    "keypoints": "on the counts of all its pairs together",
}


def lines_of(notes: Iterable[Note]) -> list[str]:
    topics = grouped(dict.fromkeys(note for note in notes if note.text), lambda note: note.topic or note.text)
    return [" ".join(note.text for note in own) for own in topics.values()]


def _method_caveat(cell: Cell) -> tuple[str, str]:
    if cell.own:
        outside = cell.problem is None and cell.main == "predict"
        return "Method {} is the user's own" + (", predicted by other code." if outside else "."), ""
    if cell.method == "asar" and cell.backbone.endswith("frozen"):
        return _FROZEN_ASAR
    return _METHOD_NOTES.get(cell.method, ("", ""))


def method_notes(cells: Iterable[Cell]) -> list[Note]:
    """A caption names all the suite's additions in one sentence."""
    caveats = dict.fromkeys((mention.method(cell.method), *_method_caveat(cell)) for cell in cells)
    additions = [name for name, _, brief in caveats if brief == _ADDITION]
    notes = []
    for name, text, brief in caveats:
        if brief == _ADDITION and len(additions) > 1:
            brief = f"{', '.join(additions)} are the otgm suite's additions." if name == additions[0] else ""
        else:
            brief = brief.format(name)
        if text:
            notes.append(Note(text.format(name), brief, METHODS))
    return notes


def method_note(cells: Iterable[Cell]) -> str:
    return " ".join(lines_of(method_notes(cells)))


def seeds_note(cells: Iterable[Cell]) -> Note:
    seeds = sorted({cell.seed for cell in cells if cell.problem is None})
    if len(seeds) == 1:
        return Note(f"One seed ({seeds[0]}), so the spread over seeds is unknown.", "One seed.", SETTING)
    if not seeds:
        return Note("")
    return Note(f"Seeds {', '.join(map(str, seeds))}.", f"{len(seeds)} seeds.", SETTING)


def budget_note(cells: Iterable[Cell]) -> str:
    trained = [cell for cell in cells if cell.problem is None and cell.is_trained]
    budgets = grouped(trained, lambda cell: cell.budget)
    if len(budgets) == 1:
        return f"Training: {next(iter(budgets))}."
    rows = grouped(trained, lambda cell: cell.row).values()
    shapes = {(cell.training.batch, cell.training.width) for cell in trained if cell.training}
    if len(shapes) == 1 and any(len(grouped(own, lambda cell: cell.budget)) > 1 for own in rows):
        batch, width = shapes.pop()  # the steps are what the table varies
        return f"Training: {counted(batch, 'pair')} a step at width {width}."
    sentences = []
    for budget, members in budgets.items():
        datasets, methods = grouped(members, mention.dataset_of), grouped(members, lambda c: c.method)
        everyone = methods.keys() == {cell.method for cell in trained if mention.dataset_of(cell) in datasets}
        who = "" if everyone else f" of {', '.join(map(mention.method, methods))}"
        sentences.append(f"Training{who} on {', '.join(datasets)}: {budget}.")
    return " ".join(sentences)


def setting_notes(cells: Sequence[Cell]) -> list[Note]:
    rates = rates_in_words((cell for cell in cells if cell.problem is None), mention.method)
    return [
        Note.in_full(budget_note(cells), SETTING),
        seeds_note(cells),
        Note(f"Learning rates: {rates}." if rates else ""),
    ]


def _noise_note(cells: Iterable[Cell]) -> Note:
    kinds = ", ".join(dict.fromkeys(cell.noise_kind for cell in cells if cell.noise))
    if not kinds:
        return Note("")
    meaning = f"η is the share of training keypoints with noise ({kinds})"
    return Note(f"{meaning}; test pairs are clean.", f"{meaning}.")


def _subset(dataset: str, pairs: PairList) -> str:
    """Some images of a whole set are never usable, so it takes a gap of a half to call one a subset."""
    if dataset not in _PUBLISHED_SIZES:
        return ""
    column, noun, published = _PUBLISHED_SIZES[dataset]
    found = pairs.objects[column].nunique()
    return (
        f"{mention.dataset(dataset)} is a subset: {found:,} of its {published:,} {noun}."
        if found < published / 2
        else ""
    )


def _data_note(dataset: str, pairs: PairList) -> Note:
    summary = pairs.summary
    dropped = "; ".join(f"{reason}: {count:,}" for reason, count in summary["dropped"].items() if count)
    sentences = [
        f"Data set {mention.dataset(dataset)}: {counted(len(pairs.classes), 'class', 'classes')}, "
        f"{counted(len(pairs.table), summary['split'] + ' pair')}, protocol {summary['protocol']}.",
        f"Dropped: {dropped}." if dropped else "Nothing was dropped.",
        *summary["notes"],
    ]
    subset = _subset(dataset, pairs)
    return Note(" ".join(filter(None, [*sentences, subset])), subset)


def _averaging_notes(datasets: dict[str, PairList]) -> list[Note]:
    ways = grouped(datasets, lambda name: _AVERAGING[datasets[name].summary["averaging"]])
    notes = []
    for way, names in ways.items():
        subject = f"On {', '.join(map(mention.dataset, names))}, a class" if len(ways) > 1 else "A class"
        notes.append(Note(f"{subject} scores {way}, and classes count equally."))
    return notes


def standing_notes(cells: Iterable[Cell]) -> list[Note]:
    """Which results are stale, and what must be known of those that earlier calls made."""

    def words(cell: Cell) -> str:
        return f"stale, and so not shown, as {cell.problem}" if cell.stale and cell.problem else cell.remark

    notes = []
    for said, members in grouped(filter(words, cells), words).items():
        if members[0].is_borrowed:
            notes.append(
                Note.in_full(
                    f"{mention.BORROWED_MARK} Not trained here: from the otgm suite's committed run."
                )
            )
            continue
        methods, datasets = (
            ", ".join(grouped(members, key)) for key in (mention.label_of, mention.dataset_of)
        )
        brief = f"{methods}: run with other settings." if "other settings" in members[0].remark else ""
        notes.append(Note(f"{methods} on {datasets}: {said}.", brief, "standing"))
    return notes


def matching_notes(results: Sequence[Result], with_averaging: bool = False) -> list[Note]:
    cells = [cell for result in results for cell in result.planned]
    datasets = {
        result.cell.tested_on or result.cell.dataset: result.pairs for result in results if result.pairs
    }
    return [
        *setting_notes(cells),
        _noise_note(cells),
        *(_data_note(dataset, pairs) for dataset, pairs in datasets.items()),
        *(_averaging_notes(datasets) if with_averaging else []),
        *method_notes(cells),
        *standing_notes(cells),
    ]


def figure_notes(results: Sequence[Result]) -> list[Note]:
    """A figure has no column for the backbone, and no block for the methods that learn from names."""
    backbones = grouped((result.cell for result in results), lambda cell: cell.backbone)
    usual = max(backbones, key=lambda name: len(backbones[name]))
    others = "".join(
        f"; for {', '.join(grouped(own, mention.label_of))}: {name}"
        for name, own in backbones.items()
        if name != usual
    )
    learners = ", ".join(dict.fromkeys(mention.label_of(r.cell) for r in results if r.learns_from_names))
    return [
        Note.in_full(f"Backbone: {usual}{others}.", SETTING),
        Note.in_full(learners and f"Trained with keypoint names: {learners}."),
        *matching_notes(results),
    ]


def validation_warning(results: Iterable[Result]) -> str:
    names = dict.fromkeys(
        mention.dataset(r.cell.tested_on or r.cell.dataset)
        for r in results
        if r.pairs and r.pairs.summary["split"] == "validation"
    )
    return (
        f"VALIDATION DATA ({', '.join(names)}): for tuning only, these are not test results." if names else ""
    )
