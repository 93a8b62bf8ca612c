"""From the runs of a results folder to its tables, figures and page."""

from pathlib import Path

from otgm.errors import OtgmError
from otgm.reporting.accuracy_tables import accuracy_tables
from otgm.reporting.cells import MANIFEST, Cell, Manifest
from otgm.reporting.formats import FORMATS
from otgm.reporting.long_form import clustering_csv, clustering_scores, matching_csv
from otgm.reporting.scores import load_results
from otgm.storage import replacing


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
    results = load_results(out, cells)
    tables = list(accuracy_tables([r for r in results if r.cell.experiment == "accuracy"]))
    files = {
        "matching.csv": matching_csv(results),
        "clustering.csv": clustering_csv(clustering_scores(out, cells)),
    }
    files |= {f"tables/{t.name}.{suffix}": write(t) for t in tables for suffix, write in FORMATS.items()}
    _remove_stale(out, list(files))
    Manifest(preset, cells, list(files)).save(out)
    for name, content in files.items():
        with replacing(out / name) as partial:
            partial.write_bytes(content.encode())
    return {"files": [*files, MANIFEST], "tables": [f"tables/{t.name}.md" for t in tables if t.printed]}
