"""`otgm check`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from otgm.cli.arguments import FILTERS, add_filters

SUMMARY = "Compare results with a reference. Exits with 1 if they regressed, leaked or can't be compared."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a results folder")
    add(
        "--reference", type=Path, metavar="FILE", help="default: the shipped reference of the results' preset"
    )
    add("--update", action="store_true", help="rewrite the reference from the results")
    add_filters(parser)


def main(arguments: Namespace) -> int:
    from otgm.evaluation.gate import check

    filters = {name: getattr(arguments, name) for name in FILTERS}
    passed, text = check(arguments.results, arguments.reference, arguments.update, **filters)
    print(text)
    return 0 if passed else 1
