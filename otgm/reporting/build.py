"""From the runs of a results folder to its tables, figures and page."""

from collections import defaultdict
from pathlib import Path

import matplotlib
import pandas as pd

from otgm.errors import OtgmError
from otgm.evaluation.long_form import clustering_csv, clustering_scores, matching_csv
from otgm.evaluation.results import Result, load_results
from otgm.reporting.exhibits.accuracy_tables import accuracy_tables
from otgm.reporting.exhibits.clustering_tables import clustering_exhibits
from otgm.reporting.exhibits.diagnostics import diagnostic_exhibits
from otgm.reporting.exhibits.running_time import running_time_tables
from otgm.reporting.exhibits.sweeps import ablation_tables, beta_tables, noise_exhibits
from otgm.reporting.exhibits.table import Table
from otgm.reporting.rendering.formats import FORMATS
from otgm.reporting.rendering.page import render_page
from otgm.reporting.rendering.pictures import STYLE, Picture
from otgm.store.cells import MANIFEST, Cell, Manifest, grouped
from otgm.store.files import replacing


def _sections(
    out: Path, cells: list[Cell], results: list[Result], clustering: pd.DataFrame
) -> dict[str, list[Table | Picture]]:
    experiments = defaultdict(list, grouped(results, lambda result: result.cell.experiment))
    with matplotlib.rc_context(STYLE):
        return {
            "Accuracy": [*accuracy_tables(experiments["accuracy"])],
            "Noisy annotations": [*noise_exhibits(experiments["noise"])],
            "Distillation and ablations": [
                *beta_tables(experiments["beta"]),
                *ablation_tables(experiments["ablation"]),
            ],
            "Diagnostics": [*diagnostic_exhibits(out, experiments["noise"])],
            "Running time": [*running_time_tables(out, experiments["accuracy"])],
            "Clustering": [*clustering_exhibits(out, cells, clustering)],
        }


def _remove_stale(out: Path, current: list[str]) -> None:
    """Remove the tables and figures that the last report wrote and this one doesn't, and nobody else's."""
    try:
        stale = set(Manifest.load(out).files) - set(current)
    except OtgmError:
        return
    for path in [*out.glob("tables/*"), *out.glob("figures/*")]:
        if path.relative_to(out).as_posix() in stale:
            path.unlink()


def write_report(out: Path, preset: str, cells: list[Cell]) -> dict[str, list[str]]:
    """Everything is made before anything is written, so a failure leaves the last report whole."""
    results, clustering = load_results(out, cells), clustering_scores(out, cells)
    sections = _sections(out, cells, results, clustering)
    exhibits = [exhibit for section in sections.values() for exhibit in section]
    tables = [exhibit for exhibit in exhibits if isinstance(exhibit, Table)]

    texts = {"matching.csv": matching_csv(results), "clustering.csv": clustering_csv(clustering)}
    texts |= {f"tables/{t.name}.{suffix}": write(t) for t in tables for suffix, write in FORMATS.items()}
    texts["report.html"] = render_page(out, preset, cells, results, sections)
    files = {name: text.encode() for name, text in texts.items()}
    files |= {
        f"figures/{picture.name}.png": picture.png for picture in exhibits if isinstance(picture, Picture)
    }

    _remove_stale(out, list(files))
    Manifest(preset, cells, list(files)).save(out)
    for name, content in files.items():
        with replacing(out / name) as partial:
            partial.write_bytes(content)
    return {"files": [*files, MANIFEST], "tables": [f"tables/{t.name}.md" for t in tables if t.printed]}
