"""What training under noise did: similarities (the paper's Figure 5), the denoiser, trust, and W₁."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from scipy.stats import spearmanr
from sklearn.metrics import roc_auc_score

from otgm.escaping import file_name
from otgm.evaluation import mention
from otgm.evaluation.notes import Note, figure_notes, matching_notes, validation_warning
from otgm.evaluation.results import Result
from otgm.helpers import grouped
from otgm.report.curves import BANDS, Curve, Panel, curve_panels
from otgm.report.histograms import Similarities, similarity_histograms
from otgm.report.pictures import Picture, in_figures
from otgm.report.table import METHOD_COLUMNS, Entry, Row, Table
from otgm.tasks.matching.tables.rows import block_of

_NOT_A_BOUND = "A diagnostic, not a verified bound: the other terms of the theorem can't be computed."
_MOST_ROWS = 11  # methods in a figure of histograms
_PARTS = 5
_MOMENTS = {"raw": "Backbone features", "before": "Before training", "after": "After training"}
_HISTOGRAMS = (
    "A method's panel shows it after training. Seeds are pooled. Each histogram has area 1, and each panel "
    "its own scale."
)

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Diagnosed:
    result: Result
    seeds: list[Arrays]  # each seed's diagnosis.npz, and `error`: the percentage wrong in each frozen pair


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive scores above a negative, ties counting half. NaN without both kinds."""
    if positive.all() or not positive.any() or not np.isfinite(scores).all():
        return np.nan
    return float(roc_auc_score(positive, scores))


def _rank_correlation(seed: Arrays) -> float:
    varies = np.ptp(seed["w1"]) > 0 and np.ptp(seed["error"]) > 0
    return float(spearmanr(seed["w1"], seed["error"]).statistic) if varies else np.nan


def _moments(runs: Sequence[_Diagnosed]) -> list[str]:
    """A method with an encoder of its own has no record of the backbone's features."""
    return [moment for moment in _MOMENTS if all(moment in seed for run in runs for seed in run.seeds)]


def _separation(moment: str, seed: Arrays) -> float:
    return auroc(seed[moment], ~seed["noisy"])


def _dropped(noisy: Sequence[bool], seed: Arrays) -> float:
    chosen = np.isin(seed["edge_noisy"], noisy)
    return float(seed["edge_dropped"][chosen].mean()) if chosen.any() else np.nan


def _load(result: Result) -> _Diagnosed:
    seeds = []
    for cell, accuracy in zip(result.done, result.accuracy, strict=True):
        path = result.out / cell.folders.get("diagnose", "") / "diagnosis.npz"
        if path.is_file():
            with np.load(path) as arrays:
                seeds.append({**arrays, "error": 100 - accuracy})
    return _Diagnosed(result, seeds)


def _table(
    name: str,
    title: str,
    note: str,
    runs: Sequence[_Diagnosed],
    columns: dict[str, Callable[[Arrays], float]],
) -> Table:
    rows = []
    for run in runs:
        cell, planned = run.result.cell, len(run.result.planned)
        entries = [
            Entry.over_seeds(list(map(measure, run.seeds)), planned, 3) for measure in columns.values()
        ]
        rows.append(
            Row(
                [mention.dataset(cell.dataset), mention.label_of(cell), cell.backbone, f"{cell.noise:g}"],
                entries,
                block_of([run.result]),
            )
        )
    results = [run.result for run in runs]
    notes, warning = [Note.in_full(note), *matching_notes(results)], validation_warning(results)
    labels = ["Data set", *METHOD_COLUMNS, "η"]
    return Table(name, title, labels, list(columns), rows, notes=notes, warning=warning)


def _similarities(run: _Diagnosed, moment: str, title: str) -> Similarities:
    return Similarities(
        title,
        np.concatenate([seed[moment] for seed in run.seeds], dtype=float),
        np.concatenate([seed["noisy"] for seed in run.seeds]),
        float(np.mean([_separation(moment, seed) for seed in run.seeds])),
    )


def _error_curve(run: _Diagnosed) -> Curve:
    """The mean error in each fifth of the pairs, from the least W₁ to the greatest."""
    parts = min(_PARTS, len(run.seeds[0]["w1"]))
    errors = np.array(
        [
            [part.mean() for part in np.array_split(seed["error"][seed["w1"].argsort()], parts)]
            for seed in run.seeds
        ]
    )
    deviations = errors.std(0, ddof=int(len(errors) > 1))
    return Curve(mention.label_of(run.result.cell), range(1, parts + 1), errors.mean(0), deviations)


def _histograms(runs: Sequence[_Diagnosed], place: str, where: str) -> Iterator[Picture]:
    subject = f"Similarity of true and noisy training correspondences on {where}"
    for name, title, own in in_figures(f"similarity-{place}", subject, runs, _MOST_ROWS):
        results = [run.result for run in own]
        notes = [
            Note(f"{_HISTOGRAMS} It follows the OTGM paper's Figure 5.", _HISTOGRAMS),
            *figure_notes(results),
        ]
        start = _moments(runs)[0]  # it is alike for all methods, so it is drawn once
        panels = [_similarities(own[0], start, _MOMENTS[start])]
        panels += [_similarities(run, "after", mention.label_of(run.result.cell)) for run in own]
        draw = partial(similarity_histograms, panels)
        yield Picture(name, title, draw, notes, validation_warning(results))


def _error_curves(runs: Sequence[_Diagnosed], place: str, where: str) -> Iterator[Picture]:
    subject = f"Error of a test pair against W₁ between its embedded graphs, on {where}"
    for name, title, own in in_figures(f"theorem1-{place}", subject, runs):
        results = [run.result for run in own]
        warning = validation_warning(results)
        axis_labels = "Fifth of the pairs, by rising W₁", "Validation error (%)" if warning else "Error (%)"
        draw = partial(curve_panels, [Panel("", list(map(_error_curve, own)))], axis_labels)
        yield Picture(name, title, draw, [BANDS, Note.in_full(_NOT_A_BOUND), *figure_notes(results)], warning)


def diagnostic_exhibits(results: list[Result]) -> Iterator[Table | Picture]:
    loaded = [_load(r) for r in results if any("diagnose" in cell.folders for cell in r.planned)]
    runs = [run for run in loaded if run.seeds or not run.result.done]  # the rest have no embedding
    if not runs:
        return
    places = grouped(
        (run for run in runs if run.seeds), lambda r: (r.result.cell.dataset, r.result.cell.noise)
    )
    panels = [
        (
            members,
            f"{file_name(dataset)}-{100 * noise:g}".replace(".", "-"),
            f"{mention.dataset(dataset)}, η = {noise:g}",
        )
        for (dataset, noise), members in places.items()
    ]
    yield _table(
        "similarity",
        "How well similarity tells true from noisy training correspondences (AUROC)",
        "The similarity is the cosine of two keypoints that are annotated as corresponding; 0.5 is chance. "
        "Before training, a method's layers are a random projection of the backbone's features.",
        runs,
        {_MOMENTS[moment]: partial(_separation, moment) for moment in _moments(runs)},
    )
    yield from (picture for panel in panels for picture in _histograms(*panel))
    if denoising := [run for run in runs if run.seeds and all("edge_score" in seed for seed in run.seeds)]:
        yield _table(
            "denoiser",
            "The share of the training edges that the denoiser drops, and how well it finds the noisy ones",
            "An edge is noisy if it touches a disturbed keypoint. An AUROC of 0.5 is chance.",
            denoising,
            {
                "Dropped": partial(_dropped, [True, False]),
                "Of the noisy": partial(_dropped, [True]),
                "Of the clean": partial(_dropped, [False]),
                "AUROC": lambda seed: auroc(seed["edge_score"], ~seed["edge_noisy"]),
            },
        )
    if trusting := [run for run in runs if run.seeds and "trust" in run.seeds[0]]:
        yield _table(
            "trust",
            "How well low trust finds the noisy training keypoints",
            "0.5 is chance.",
            trusting,
            {"AUROC": lambda seed: auroc(seed["trust"], ~seed["displaced"])},
        )
    yield _table(
        "theorem1",
        "Theorem 1: W₁ between the two embedded graphs of a test pair, and the pair's error",
        _NOT_A_BOUND,
        runs,
        {"Mean W₁": lambda seed: float(seed["w1"].mean()), "Rank correlation with error": _rank_correlation},
    )
    yield from (picture for panel in panels for picture in _error_curves(*panel))
