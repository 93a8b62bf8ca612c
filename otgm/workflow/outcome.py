"""What a call tells the user at its end."""

import sys
from pathlib import Path
from typing import Self

from otgm.errors import OtgmError
from otgm.files import write_text
from otgm.helpers import counted
from otgm.stored_runs.specs import Frozen
from otgm.workflow.plan import Plan
from otgm.workflow.result_files import printed_file

CALL_VARIABLE = "OTGM_CALL"  # tells the Snakefile that `otgm run` started it, and will show the outcome
_MOST_PROBLEMS = 4


class Outcome(Frozen):
    report: Path | None = None
    printout: str = ""
    problems: list[str] = []
    remark: str = ""

    def show(self) -> None:
        sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
        problems = self.problems
        if self.printout:
            print(self.printout)
            print(f"Report: {self.report}", flush=True)
        more = len(problems) - _MOST_PROBLEMS
        if self.printout and more > 0:
            problems = [*problems[:_MOST_PROBLEMS], f"{more} more, which the report lists."]
        if problems:
            print("\nNot run:", *problems, sep="\n- ", file=sys.stderr, flush=True)
        if self.remark:
            print(f"otgm: {self.remark}", file=sys.stderr, flush=True)

    def save(self, out: Path, call: str) -> None:
        write_text(out / "logs" / call / "outcome.json", self.model_dump_json())

    @classmethod
    def saved(cls, out: Path, call: str) -> Self | None:
        path = out / "logs" / call / "outcome.json"
        return cls.model_validate_json(path.read_bytes()) if path.exists() else None


def printing(plan: Plan, path: Path, problems: list[str]) -> Outcome:
    printout = path.read_text(encoding="utf-8")
    return Outcome(report=plan.config.out / "report.html", printout=printout, problems=problems)


def _published(plan: Plan, job_failures: dict[str, str] | None = None) -> Path:
    from otgm.workflow.report import publish  # seconds to import, and seldom needed here

    return publish(plan, job_failures)


def concluded(plan: Plan, failed: bool = False, job_failures: dict[str, str] | None = None) -> Outcome:
    """A failed job keeps Snakemake from the report, so the tables with their "not run" are written here."""
    problems = list(
        dict.fromkeys(filter(None, (recipe.cell.problem for recipe in plan.own_recipes(job_failures))))
    )
    try:
        if failed:
            return printing(plan, _published(plan, job_failures), problems)
        path = printed_file(plan, plan.folder_cells(plan.recipes))
        if not problems and path.is_file():
            return printing(plan, path, [])
        if plan.ledger.manifest:  # it stopped early, as with --until: no old table may pass for this call's
            printed = _published(plan)
            if not problems:
                return printing(plan, printed, [])
    except (OtgmError, OSError) as error:
        return Outcome(problems=problems, remark=f"The report could not be written: {error}")
    missing = counted(sum(bool(recipe.cell.problem) for recipe in plan.own_recipes()), "cell")
    return Outcome(
        remark=f"The call ended before the report, with {missing} unfinished, so it shows no table."
    )
