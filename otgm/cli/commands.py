"""The benchmark's commands and their flags. Libraries are imported late, so that `--help` answers at once."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from otgm.cli.arguments import (
    FILTERS,
    add_config_flags,
    add_filters,
    add_workflow_flags,
    origin,
    user_layer,
)
from otgm.helpers import lasting_imports

_DEFAULT_RESULTS = Path("results/full")


def run_flags(parser: ArgumentParser) -> None:
    add_config_flags(parser)
    add_filters(parser)
    add_workflow_flags(parser)


def run(arguments: Namespace) -> int:
    with lasting_imports():
        from otgm.config.loading import blaming, load_config
        from otgm.workflow.call import run_workflow
        from otgm.workflow.plan import Plan
    user = user_layer(arguments)
    with blaming(origin(arguments)):
        plan = Plan(load_config([user]))
    status, outcome = run_workflow(plan, user, arguments.cores, arguments.dry_run, arguments.snakemake)
    outcome.show()
    return status


def tune_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("method", metavar="METHOD", help="a name, or a .py file")
    grid = "an option of the method or a training key, such as learning_rate=1e-3,3e-3"
    add("--grid", action="extend", nargs="*", default=[], metavar="KEY=A,B", help=grid)
    add("--folds", nargs="+", type=int, choices=range(4), metavar="K", help="of 0 to 3 (default: all)")
    add_config_flags(parser)
    add_filters(parser, ("datasets", "experiments"))
    add_workflow_flags(parser)


def tune(arguments: Namespace) -> int:
    from otgm.tools.tune import tuning_plan, with_verdict
    from otgm.workflow.call import run_workflow

    user = user_layer(arguments, methods=[arguments.method])
    grid, plan, user = tuning_plan(user, arguments.grid, arguments.folds, origin(arguments))
    status, outcome = run_workflow(plan, user, arguments.cores, arguments.dry_run, arguments.snakemake)
    with_verdict(outcome, grid, plan).show()
    return status


def compare_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    for side in "ab":
        add(side, metavar=side.upper(), help="a method, FOLDER:method, or a results folder")
    add("--results", type=Path, default=_DEFAULT_RESULTS, metavar="FOLDER", help="default: results/full")
    add("--dataset", help="default: all that both were run on")
    add("--experiment", help="default: the first that both have, such as accuracy")
    add("--noise", type=float, metavar="RATE", help="the noise rate, in an experiment that has several")
    add("--metric", help="such as accuracy, precision, recall or f1 (default: the experiment's own)")


def compare(arguments: Namespace) -> int:
    from otgm.tools import compare

    names = ("a", "b", "results", "dataset", "experiment", "noise", "metric")
    print(compare.compare(*(getattr(arguments, name) for name in names)))
    return 0


def check_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("results", type=Path, metavar="RESULTS", help="a results folder")
    add(
        "--reference", type=Path, metavar="FILE", help="default: the shipped reference of the results' preset"
    )
    add("--update", action="store_true", help="rewrite the file that --reference names from the results")
    add_filters(parser)


def check(arguments: Namespace) -> int:
    from otgm.gate import check

    filters = {name: getattr(arguments, name) for name in FILTERS}
    passed, text = check.check(arguments.results, arguments.reference, arguments.update, **filters)
    print(text)
    return 0 if passed else 1


def clean_flags(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "results",
        type=Path,
        nargs="?",
        default=_DEFAULT_RESULTS,
        metavar="RESULTS",
        help="default: results/full",
    )
    add("runs", type=Path, nargs="*", metavar="RUN", help="only these, even if nothing has replaced them")
    add("--delete", action="store_true", help="remove the listed runs, and their rows")


def clean(arguments: Namespace) -> int:
    from otgm.tools import clean

    print(clean.clean(arguments.results, arguments.runs, arguments.delete))
    return 0


COMMANDS = [
    (
        run,
        run_flags,
        "Run the workflow. A method may be a .py or .csv file. Arguments after -- go to Snakemake.",
    ),
    (
        tune,
        tune_flags,
        "Compare settings of one method on validation folds. It writes only under <out>/tuning.",
    ),
    (compare, compare_flags, "The paired difference between two methods, with a confidence interval."),
    (
        check,
        check_flags,
        "Hold results to a reference. Exits with 1 if they regressed, leaked or can't be compared.",
    ),
    (
        clean,
        clean_flags,
        "List the runs of a results folder that have been replaced. With --delete, remove them.",
    ),
]
