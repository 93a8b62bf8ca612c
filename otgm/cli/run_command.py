"""`otgm run`."""

from argparse import ArgumentParser, Namespace

from otgm.cli.arguments import (
    add_config_flags,
    add_filters,
    add_workflow_flags,
    origin,
    user_layer,
)

SUMMARY = "Run the workflow. A method may be a .py or .csv file. Arguments after -- go to Snakemake."


def add_arguments(parser: ArgumentParser) -> None:
    add_config_flags(parser)
    add_filters(parser)
    add_workflow_flags(parser)


def main(arguments: Namespace) -> int:
    from otgm.cli.launch import run_workflow
    from otgm.config.loading import blaming, load_config
    from otgm.plan.plan import Plan

    user = user_layer(arguments)
    with blaming(origin(arguments)):
        plan = Plan(load_config([user]))
    status, outcome = run_workflow(plan, user, arguments.cores, arguments.dry_run, arguments.snakemake)
    outcome.show()
    return status
