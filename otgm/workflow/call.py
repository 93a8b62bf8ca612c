"""A call of `otgm run`, from its plan to its outcome."""

import sys
from contextlib import suppress

from otgm.config.layers import Layer
from otgm.workflow.announcement import announcement
from otgm.workflow.arguments import snakemake_arguments
from otgm.workflow.outcome import Outcome, printing
from otgm.workflow.plan import Plan
from otgm.workflow.result_files import current_printout, refuse_before_work


def run_workflow(
    plan: Plan, user: Layer, cores: int | None, dry_run: bool, extra: list[str]
) -> tuple[int, Outcome]:
    """The exit status, and what to show. `user` is the config less its preset; `extra` is for Snakemake."""
    arguments = snakemake_arguments(plan.config, cores, extra)
    refuse_before_work(plan)
    printed = None if extra or dry_run else current_printout(plan)
    if printed:
        with suppress(OSError):  # a finished folder may be read-only
            plan.settle()
        print(announcement(plan), "Nothing to be done.", sep="\n", file=sys.stderr)
        return 0, printing(plan, printed, [])

    # Only now, since a call with nothing to do needs none of their libraries.
    from otgm.workflow.launch import launch
    from otgm.workflow.preflight import preflight

    if not dry_run:
        preflight(plan)
    if not extra:
        print(announcement(plan), file=sys.stderr, flush=True)
    return launch(plan, user, arguments, dry_run, quiet=not extra)
