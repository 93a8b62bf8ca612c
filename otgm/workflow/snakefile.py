"""What the Snakefile needs from a plan: the names of receipts, and the command of each job."""

import json
import logging
import os
import shlex
import sys
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, reduce
from pathlib import Path
from typing import Any

from otgm.config.layers import Layer, as_layer, merged, read_layer
from otgm.config.loading import blaming, load_config
from otgm.experiments import tasks
from otgm.tasks import Rule
from otgm.workflow.announcement import announcement
from otgm.workflow.jobs import REDO, jobs_before, jobs_by_folder, latest_receipt, new_call, receipt
from otgm.workflow.outcome import CALL_VARIABLE, Outcome, concluded
from otgm.workflow.plan import Plan
from otgm.workflow.result_files import current_printout, promised_files, refuse_before_work, result_files


def _layers(workflow: Any, config: Mapping[str, Any]) -> tuple[list[Layer], str]:
    """Files are read again, since their paths are relative to them. A module has only its `config`."""
    if not workflow.modifier.is_main_snakefile():
        return [as_layer(config, Path.cwd())], ""
    on_command_line = [Path(path) for path in workflow.config_settings.configfiles]
    included = [
        path for path in map(Path, workflow.configfiles) if path not in on_command_line and path.exists()
    ]
    files = [*included, *on_command_line]
    return [*map(read_layer, files), as_layer(workflow.config_settings.config, Path.cwd())], ", ".join(
        map(str, files)
    )


def _spelling(written: object, out: Path) -> Path:
    """The results folder as the user wrote it, since Snakemake compares targets as text."""
    path = Path(str(written))
    if path.resolve() == out:
        return path
    return out if path.expanduser().is_absolute() else Path(os.path.relpath(out))


class _ExecutorMessages(logging.Handler):
    """Why a job failed is known only to the executor, if the cluster ended it."""

    def __init__(self) -> None:
        super().__init__(logging.ERROR)
        self.by_job: dict[str, str] = {}

    def emit(self, record: logging.LogRecord) -> None:
        outputs, message = getattr(record, "output", None), getattr(record, "rule_msg", None)
        if outputs and message and "exited with non-zero exit code" not in message:
            job = "/".join(Path(outputs[0]).parts[-3:-1])
            self.by_job[job] = " ".join(message.partition("For further error details")[0].split())


class Call:
    """One parse of the Snakefile. It writes nothing, and on a cluster's worker reads no data and no run."""

    def __init__(self, workflow: Any, config: Mapping[str, Any]) -> None:
        self._workflow, self._rule_name = workflow, workflow.modifier.modify_rulename
        self._launched_as, _, announced = os.environ.pop(CALL_VARIABLE, "").partition(" ")
        self.id = self._launched_as or new_call()
        layers, origin = _layers(workflow, config)
        user: Layer = reduce(merged, layers, {})
        with blaming(origin):
            self.config = load_config([user])
            self.out = _spelling(config.get("out") or f"results/{self.config.preset}", self.config.out)
            self.config.out = Path(
                workflow.modifier.modify_path(str(self.out), "output")
            ).resolve()  # a module's prefix
            self.plan = Plan(self.config) if workflow.is_main_process else None
        places = {"out": self.config.out, "data_dir": self.config.data_dir}
        self._settings = json.dumps(user | places, default=str)
        self._messages = _ExecutorMessages()
        if self.plan:
            refuse_before_work(self.plan)
            logging.getLogger("snakemake.logging").addHandler(self._messages)
            if not announced:
                print(announcement(self.plan), file=sys.stderr)

    def _is_forced(self, job: str) -> bool:
        settings = self._workflow.dag_settings
        files = [*settings.forcerun, *(settings.targets if settings.forcetargets else ())]
        return (
            settings.forceall
            or self._rule_name(job.partition("/")[0]) in settings.forcerun
            or any(f"/done/{job}/" in str(name) for name in files)
        )

    @cached_property
    def _plan_with_forced(self) -> Plan:
        """Snakemake tells what is forced only after it has parsed the Snakefile."""
        assert self.plan
        forcing = any(map(self._is_forced, self.plan.jobs))
        return Plan(self.config, self._is_forced) if forcing else self.plan

    @property
    def rules(self) -> list[Rule]:
        return list(
            {rule.name: rule for task in tasks().values() for rule in task.rules(self.config)}.values()
        )

    def start(self) -> None:
        """Snakemake calls this unless the run is dry."""
        if self.plan:
            self.plan.settle()

    def path(self, name: str) -> str:
        return str(self.out / name)

    def receipt_of(self, rule: str) -> str:
        return self.path(receipt(rule + "/{job,[^/]+}", "{call,[^/]+}"))

    def log_of(self, rule: str) -> str:
        return self.path(f"logs/{{call}}/{rule}/{{job}}.log")

    @property
    def result_files(self) -> list[str]:
        return list(map(self.path, promised_files(self.plan) if self.plan else result_files()))

    @cached_property
    def _receipts(self) -> dict[str, str]:
        unfinished = {step.job for step in self._plan_with_forced.unfinished}
        return {
            job: (job not in unfinished and latest_receipt(self.config.out, job))
            or receipt(job, self.id + REDO if self._is_forced(job) else self.id)
            for job in self._plan_with_forced.jobs
        }

    @cached_property
    def _job_of(self) -> dict[str, str]:
        return jobs_by_folder(self.plan.jobs) if self.plan else {}

    def receipts_before(self, rule: str) -> Callable[[Any], list[str]]:
        def receipts(wildcards: Any) -> list[str]:
            job = f"{rule}/{wildcards.job}"
            if self.plan is None:
                return []
            if (made := self.config.out / receipt(job, wildcards.call)).exists():
                names: Iterable[str] = (
                    name for name in made.read_text().split() if (self.config.out / name).exists()
                )
            else:
                before = jobs_before(job, self.plan.jobs, self._job_of) if job in self.plan.jobs else []
                names = map(self._receipts.__getitem__, before)
            return list(map(self.path, names))

        return receipts

    def all_receipts(self, _: Any) -> list[str]:
        if self.plan is None:
            return []
        if not current_printout(self._plan_with_forced):
            # Snakemake takes any existing result file for current once its own records are lost.
            self._workflow.dag.forcerules.add(self._workflow.get_rule(self._rule_name("report")))
        return list(map(self.path, self._receipts.values()))

    def command(self, wildcards: Any, output: list[str]) -> str:
        """As a function of `output`, it is no parameter whose change would repeat a job."""
        name = Path(output[0]).absolute()
        depth = 5 if "job" in wildcards.keys() else 2 if "name" in wildcards.keys() else 1  # noqa: SIM118
        return shlex.join(
            [sys.executable, "-m", "otgm.workflow.job", "/".join(name.parts[-depth:]), self._settings]
        )

    def conclude(self, failed: bool) -> None:
        outcome: Outcome = concluded(Plan(self.config), failed, self._messages.by_job)
        if self._launched_as:
            outcome.save(self.config.out, self.id)
        else:
            outcome.show()
