"""`otgm compare`."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

SUMMARY = "The paired difference between two methods, with a confidence interval."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    for side in "ab":
        add(side, metavar=side.upper(), help="a method, FOLDER:method, or a results folder")
    add("--results", type=Path, default=Path("results/full"), metavar="FOLDER", help="default: results/full")
    add("--dataset", help="default: all that both were run on")
    add("--experiment", default="accuracy", help="default: accuracy")
    add("--noise", type=float, metavar="RATE", help="the noise rate, in an experiment that has several")
    add("--metric", help="accuracy, precision, recall or f1 (default: f1 on whole graphs, else accuracy)")


def main(arguments: Namespace) -> int:
    from otgm.evaluation.comparison import compare

    names = ("a", "b", "results", "dataset", "experiment", "noise", "metric")
    print(compare(*(getattr(arguments, name) for name in names)))
    return 0
