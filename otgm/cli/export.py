"""`otgm export`: the frozen pairs, for code outside the suite."""

from pathlib import Path

from otgm.cli.in_process import prepared_folders
from otgm.config.schema import Config
from otgm.data.exchange import export_pairs


def export(config: Config, folder: Path) -> str:
    export_pairs(prepared_folders(config, with_features=False)["prepare"], folder)
    return f"Wrote the frozen pairs and the training data to {folder}."
