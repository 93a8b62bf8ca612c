"""What `otgm run` finds out before it starts any job."""

import io
import sys
from contextlib import redirect_stderr, redirect_stdout

from otgm.config.hardware import uses_gpu
from otgm.config.names import BACKBONE_TITLES
from otgm.stored_runs.committed import DATA_ROLES
from otgm.stored_runs.specs import FeaturesSpec, TrainSpec
from otgm.workflow.baselines import refuse_other_data, with_committed_rivals
from otgm.workflow.plan import Plan
from otgm.workflow.runner import run_steps


def _try_backbones(plan: Plan) -> None:
    """Only loading tells whether a model of the hub exists and gives a feature map."""
    wanted = {
        (step.spec.backbone, step.context.weights, step.spec.resolution)
        for step in plan.unfinished
        if isinstance(step.spec, FeaturesSpec) or (isinstance(step.spec, TrainSpec) and step.spec.finetune)
    }
    for name, weights, resolution in wanted:
        if name not in BACKBONE_TITLES or resolution:
            from otgm.nn.backbones import load_backbone

            load_backbone(name, weights, resolution)


def _warn_of_slow_bfloat16(plan: Plan) -> None:
    if uses_gpu(plan.config) or not any(
        isinstance(step.spec, FeaturesSpec) and step.spec.precision == "bfloat16" for step in plan.unfinished
    ):
        return
    from otgm.nn.device import cpu_has_bfloat16

    if cpu_has_bfloat16() is False:
        print(
            "otgm: warning: this machine's CPU lacks instructions for bfloat16, so `precision: bfloat16` "
            "is likely to be slower than float32.",
            file=sys.stderr,
        )


def _check_data_of_baselines(plan: Plan) -> None:
    """Preparing takes seconds, and tells before any training whether the data are the committed run's."""
    cells = with_committed_rivals(plan.config, (recipe.cell for recipe in plan.recipes))
    if not cells:
        return
    plan.settle()
    # The jobs report any failure again. Only a terminal is shown a download's progress.
    progress = sys.stderr if sys.stderr.isatty() else io.StringIO()
    with redirect_stdout(io.StringIO()), redirect_stderr(progress):
        run_steps([step for step in plan.unfinished if step.stage in ("fetch", *DATA_ROLES)], plan.runs)
    prepared = [
        cell
        for cell in cells
        if all(plan.runs.finished(cell.folders[r]) for r in DATA_ROLES if r in cell.folders)
    ]
    plan.reread()
    refuse_other_data(plan.config.out, prepared)


def preflight(plan: Plan) -> None:
    _try_backbones(plan)
    _warn_of_slow_bfloat16(plan)
    _check_data_of_baselines(plan)
