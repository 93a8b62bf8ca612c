"""The papers' figures, which stand apart from the measured ones in every table."""

from collections.abc import Sequence

import pandas as pd

from otgm.evaluation.notes import Note
from otgm.report.table import KEY, OWN_BACKBONE, Entry, Row, Table, sources_of
from otgm.shipped import PUBLISHED

MATCHING_FILE = PUBLISHED / "published.csv"
PARTIAL_FILE = PUBLISHED / "published-partial.csv"
PUBLISHED_OUTLIERS = {"willow": 10}
GPU_HOURS = {"willow": 2, "voc": 4, "spair71k": 14}
GPU_HOURS_SOURCE = "OTGM appendix, section C: 2, 4 and 14 hours on one RTX 3090"
_OTHER_SETTING = Note(
    "Published rows have their own backbones, training budgets and test pairs.",
    "Published rows have their own budgets and test pairs.",
    KEY,
    on_published=True,
)


def matching_figures() -> pd.DataFrame:
    """published.csv with the mean over classes called `all`, and OTGM's `beta` (else NaN) in a column."""
    figures = pd.read_csv(MATCHING_FILE, keep_default_na=False)
    figures["group"] = figures["group"].replace("mean", "all")
    figures["beta"] = figures["method"].str.extract(r"\(beta=([\d.]+)\)")[0].astype(float)
    return figures


def headline_figures() -> pd.DataFrame:
    """No ablations or side settings, and of OTGM's β sweep only the best."""
    figures = matching_figures()
    best_beta = figures.index == figures[figures["beta"].notna()]["accuracy"].idxmax()
    figures.loc[best_beta, "method"] = "OTGM (best β)"
    later = _with_protocols()
    later = later[later["protocol"].str.startswith("intersection")].assign(group="all")
    later = later[~later["method"].isin(figures["method"])]
    return pd.concat([figures[~figures["method"].str.contains("beta=|ablation|config|baseline")], later])


def _with_protocols() -> pd.DataFrame:
    """published-partial.csv in the columns of published.csv. Each source names its figure's protocol."""
    figures = pd.read_csv(PARTIAL_FILE, keep_default_na=False).rename(columns={"value": "accuracy"})
    return figures.assign(backbone=OWN_BACKBONE, source=figures["source"] + "; " + figures["protocol"])


def partial_figures() -> pd.DataFrame:
    figures = _with_protocols()
    return figures[figures["metric"] == "f1"]


def _published_rows(figures: pd.DataFrame, by: str, columns: Sequence[str]) -> list[Row]:
    """A row for each method with a figure in `columns`, which are values of `by`."""
    rows, wanted = [], [column.casefold() for column in columns]
    for (method, backbone), own in figures[figures[by].isin(wanted)].groupby(
        ["method", "backbone"], sort=False
    ):
        own = own.drop_duplicates(by, keep="last")
        values = dict(zip(own[by], own["accuracy"], strict=True))
        entries = [Entry(values.get(column)) for column in wanted]
        rows.append(Row([str(method), str(backbone)], entries, sources=sources_of(own)))
    return rows


def with_published(table: Table, figures: pd.DataFrame, by: str, columns: Sequence[str]) -> Table:
    table.published = _published_rows(figures, by, columns)
    if table.published:
        table.notes = [*table.notes, _OTHER_SETTING]
    return table
