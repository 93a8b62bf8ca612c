"""`otgm clean`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

SUMMARY = "List the runs of a results folder that no table uses. With --delete, remove them."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results",
        type=Path,
        nargs="?",
        default=Path("results/full"),
        metavar="RESULTS",
        help="default: results/full",
    )
    add(
        "runs",
        type=Path,
        nargs="*",
        metavar="RUN",
        help="only these; a run of format 1 goes only if it is named",
    )
    add(
        "--delete",
        "--yes",
        action="store_true",
        help="remove the listed runs, and the cells without a result",
    )


def main(arguments: Namespace) -> int:
    from otgm.stages.cleaning import clean

    print(clean(arguments.results, arguments.runs, arguments.delete))
    return 0
