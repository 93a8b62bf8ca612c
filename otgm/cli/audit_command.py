"""`otgm audit`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from otgm.cli.arguments import add_config_flags, one_dataset

SUMMARY = "Rank a data set's annotations by suspicion, and find pictures in both train and test."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("dataset", metavar="DATASET", help="a name, or your own annotation file")
    add(
        "--out",
        dest="file",
        type=Path,
        default=Path("audit.csv"),
        metavar="FILE.csv",
        help="default: audit.csv",
    )
    add_config_flags(parser)


def main(arguments: Namespace) -> int:
    from otgm.cli.audit import audit

    print(audit(one_dataset(arguments), arguments.file))
    return 0
