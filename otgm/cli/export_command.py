"""`otgm export`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from otgm.cli.arguments import add_config_flags, one_dataset

SUMMARY = "Write a data set's frozen test pairs, without labels, for other code to match."


def add_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("dataset", metavar="DATASET", help="a name, or your own annotation file")
    parser.add_argument("--out", dest="folder", type=Path, required=True, metavar="FOLDER")
    add_config_flags(parser)


def main(arguments: Namespace) -> int:
    from otgm.cli.in_process import prepared_folders
    from otgm.data.export import export_pairs

    export_pairs(prepared_folders(one_dataset(arguments), for_audit=False)["prepare"], arguments.folder)
    print(f"Wrote the frozen pairs and the training data to {arguments.folder}.")
    return 0
