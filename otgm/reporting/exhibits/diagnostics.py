"""What training under noise did: similarities (the paper's Figure 5), the denoiser, trust, and W₁."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.stats import mannwhitneyu, spearmanr

from otgm.evaluation.notes import matching_notes, method_note, validation_warning
from otgm.evaluation.results import Result
from otgm.reporting.exhibits.accuracy_tables import METHOD_COLUMNS
from otgm.reporting.exhibits.table import Entry, Row, Table, block_of
from otgm.reporting.rendering.pictures import Picture, titled_figure
from otgm.store.cells import grouped
from otgm.store.escaping import file_name

_TRUE_COLOUR, _NOISY_COLOUR = "#0072b2", "#d55e00"
_MOST_DOTS = 1500
_NOT_A_BOUND = "A diagnostic, not a verified bound: the other terms of the theorem can't be computed."
_MOMENTS = {"raw": "Backbone features", "before": "Before training", "after": "After training"}

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class _Diagnosed:
    result: Result
    seeds: list[Arrays]  # each seed's diagnosis.npz, and `error`: the percentage wrong in each frozen pair


def auroc(scores: np.ndarray, positive: np.ndarray) -> float:
    """The chance that a positive scores above a negative, ties counting half. NaN without both kinds."""
    high, low = scores[positive].astype(float), scores[~positive].astype(float)
    if not len(high) or not len(low):
        return np.nan
    return float(mannwhitneyu(high, low, method="asymptotic").statistic / (len(high) * len(low)))


def _rank_correlation(seed: Arrays) -> float:
    varies = np.ptp(seed["w1"]) > 0 and np.ptp(seed["error"]) > 0
    return float(spearmanr(seed["w1"], seed["error"]).statistic) if varies else np.nan


def _moments(runs: Sequence[_Diagnosed]) -> list[str]:
    """Runs of format 1 did not record the backbone's features."""
    return [moment for moment in _MOMENTS if all(moment in seed for run in runs for seed in run.seeds)]


def _separation(moment: str, seed: Arrays) -> float:
    return auroc(seed[moment], ~seed["noisy"])


def _dropped(noisy: Sequence[bool], seed: Arrays) -> float:
    chosen = np.isin(seed["edge_noisy"], noisy)
    return float(seed["edge_dropped"][chosen].mean()) if chosen.any() else np.nan


def _load(result: Result) -> _Diagnosed:
    seeds = []
    for cell, accuracy in zip(result.done, result.accuracy, strict=True):
        if (
            "diagnose" in cell.folders
            and (path := result.out / cell.folders["diagnose"] / "diagnosis.npz").is_file()
        ):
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
            Row([cell.dataset, cell.label, cell.backbone, f"{cell.noise:g}"], entries, block_of([run.result]))
        )
    results = [run.result for run in runs]
    notes, warning = [note, *matching_notes(results)], validation_warning(results)
    labels = ["Data set", *METHOD_COLUMNS, "η"]
    return Table(name, title, labels, list(columns), rows, notes=notes, warning=warning)


def _panels(runs: Sequence[_Diagnosed], height: float, title: str, note: str) -> Figure:
    results = [run.result for run in runs]
    footnote = f"{note} {method_note(result.cell for result in results)}"
    return titled_figure((max(6.0, 1.9 * len(runs)), height), title, validation_warning(results), footnote)


def _histograms(runs: Sequence[_Diagnosed], name: str, where: str) -> Picture:
    title = f"Similarity of true and noisy training correspondences on {where}"
    moments = _moments(runs)
    note = "All seeds together; each histogram has area 1, and each panel its own scale."
    figure = _panels(runs, 1 + 1.7 * len(moments), title, note)
    grid = figure.subplots(len(moments), len(runs), squeeze=False)
    for run, column in zip(runs, grid.T, strict=True):
        noisy = np.concatenate([seed["noisy"] for seed in run.seeds])
        for moment, axes in zip(moments, column, strict=True):
            similarity = np.concatenate([seed[moment] for seed in run.seeds], dtype=float)
            edges = np.histogram_bin_edges(similarity[np.isfinite(similarity)], 30)
            for chosen, label, colour in ((~noisy, "true", _TRUE_COLOUR), (noisy, "noisy", _NOISY_COLOUR)):
                counts = np.histogram(similarity[chosen], edges)[0]
                density = counts / max(counts.sum(), 1) / np.diff(edges)
                axes.stairs(density, edges, fill=True, color=colour, alpha=0.5, label=label)
            separation = np.mean([_separation(moment, seed) for seed in run.seeds])
            axes.set(title=f"{run.result.cell.label}\nAUROC {separation:.3f}", yticks=[])
            axes.locator_params("x", nbins=3)
        column[-1].set_xlabel("Cosine similarity")
    for moment, axes in zip(moments, grid[:, 0], strict=True):
        axes.set_ylabel(_MOMENTS[moment])
    grid[0, 0].legend(loc="upper left", handlelength=1)
    return Picture.of(figure, f"similarity-{name}", f"{title} (the paper's Figure 5).")


def _scatter(runs: Sequence[_Diagnosed], name: str, where: str) -> Picture:
    title = f"Error of a test pair against W₁ between its embedded graphs, on {where}"
    figure = _panels(runs, 3.0, title, f"First seed. {_NOT_A_BOUND}")
    row = figure.subplots(1, len(runs), sharey=True, squeeze=False)[0]
    for run, axes in zip(runs, row, strict=True):
        seed = run.seeds[0]
        shown = slice(None, None, len(seed["w1"]) // _MOST_DOTS + 1)
        axes.plot(seed["w1"][shown], seed["error"][shown], ".", color=_TRUE_COLOUR, alpha=0.3, markersize=4)
        axes.set(title=f"{run.result.cell.label}\nSpearman {_rank_correlation(seed):.2f}", xlabel="W₁")
    row[0].set_ylabel("Error (%)")
    return Picture.of(figure, f"theorem1-{name}", f"{title}. {_NOT_A_BOUND}")


def diagnostic_exhibits(results: list[Result]) -> Iterator[Table | Picture]:
    loaded = [_load(r) for r in results if any("diagnose" in cell.folders for cell in r.planned)]
    runs = [run for run in loaded if run.seeds or not run.result.done]  # the rest have no embedding
    if not runs:
        return
    places = grouped(
        (run for run in runs if run.seeds), lambda r: (r.result.cell.dataset, r.result.cell.noise)
    )
    panels = [
        (members, f"{file_name(dataset)}-{100 * noise:g}".replace(".", "-"), f"{dataset}, η = {noise:g}")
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
    yield from (_histograms(*panel) for panel in panels)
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
    yield from (_scatter(*panel) for panel in panels)
