"""What every rule runs: `python -m otgm.workflow.job OUTPUT SETTINGS`.

OUTPUT is the job's first output, from the results folder, and says what to do. SETTINGS is the user's
config as JSON. The job plans again from it, and so needs no file from the call that started it.
"""

import json
import sys
from pathlib import PurePosixPath

from otgm.config.loading import load_config
from otgm.config.schema import Config
from otgm.errors import OtgmError
from otgm.stored_runs.freshness import Runs
from otgm.stored_runs.ledger import Manifest
from otgm.workflow.jobs import REDO, write_receipt
from otgm.workflow.plan import Plan
from otgm.workflow.selection import narrowed_to
from otgm.workflow.supervisor import supervise


def _run_bundle(config: Config, job: str, call: str) -> None:
    plan = Plan(narrowed_to(job, config))
    jobs = plan.jobs
    steps, every_step = jobs.get(job, []), [step for steps in jobs.values() for step in steps]
    supervise(steps, Runs(plan.ledger, every_step), call, redo=call.endswith(REDO))
    runs = Runs(plan.ledger, every_step)
    problems = dict.fromkeys(filter(None, (runs.problem(step.folder) for step in steps)))
    if problems:
        raise OtgmError("\n".join(problems))
    write_receipt(config.out, job, call, jobs)


def _confirm_written(config: Config, name: str) -> None:
    """The report has written every table and figure that there is."""
    files = Manifest.read(config.out).files
    if name not in files:
        folder = PurePosixPath(name).parts[0]
        stems = dict.fromkeys(PurePosixPath(file).stem for file in files if file.startswith(f"{folder}/"))
        sys.exit(f"otgm: {config.out} has no {name}. Its {folder} are: {', '.join(stems)}.")


def _report(config: Config) -> None:
    from otgm.workflow.report import publish

    plan = Plan(config)
    publish(plan)
    if plan.unfinished:
        raise OtgmError("Code or data changed while the workflow ran. Run it again.")


def main(output: str, settings: str) -> int:
    parts = PurePosixPath(output).parts
    try:
        config = load_config([json.loads(settings)])
        if parts[0] == "runs":
            _run_bundle(config, "/".join(parts[2:4]), PurePosixPath(output).stem)
        elif parts[0] in ("tables", "figures"):
            _confirm_written(config, output)
        else:
            _report(config)
    except (OtgmError, OSError) as error:
        print(error)  # into the job's log: the end of the call tells the user
        return 1
    except KeyboardInterrupt:
        return 130
    return 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
