"""`otgm tune`."""

from argparse import ArgumentParser, Namespace

from otgm.cli.arguments import add_config_flags, add_filters, add_workflow_flags, origin, user_layer

SUMMARY = "Compare settings of one method on validation folds. It writes only under <out>/tuning."


def add_arguments(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("method", metavar="METHOD", help="a name, or a .py file")
    add(
        "--grid",
        action="extend",
        nargs="*",
        default=[],
        metavar="KEY=A,B",
        help="an option of the method or a training key, such as learning_rate=1e-3,3e-3",
    )
    add("--folds", nargs="+", type=int, choices=range(4), metavar="K", help="of 0 to 3 (default: all)")
    add_config_flags(parser)
    add_filters(parser, ("datasets", "experiments"))
    add_workflow_flags(parser)


def main(arguments: Namespace) -> int:
    from otgm.cli.launch import run_workflow
    from otgm.config.layers import merged
    from otgm.config.loading import blaming, load_config
    from otgm.plan.grid import Grid
    from otgm.plan.plan import Plan

    user = merged(
        {"seeds": [0], "select": {"experiments": ["accuracy"]}},
        user_layer(arguments, methods=[arguments.method]),
    )
    with blaming(origin(arguments)):
        config = load_config([user])
    grid = Grid(config, user["select"]["methods"][0], arguments.grid)
    folds = arguments.folds or [fold for fold in config.folds if fold is not None] or [0, 1, 2, 3]
    user = merged(user, grid.layer() | {"validation_fold": folds, "out": str(config.out / "tuning")})
    with blaming(" or ".join(filter(None, [origin(arguments), "--grid"]))):
        plan = Plan(load_config([user]))
    status, outcome = run_workflow(plan, user, arguments.cores, arguments.dry_run, arguments.snakemake)
    if outcome.printout:
        from otgm.evaluation.results import results_of
        from otgm.evaluation.tuning import verdict
        from otgm.store.cells import Printout

        text = verdict(
            grid, results_of(plan.config.out, (each.cell for each in Plan(plan.config).own_recipes()))
        )
        outcome = outcome.model_copy(update={"printout": Printout(tables=text, headline=text)})
    outcome.show()
    return status
