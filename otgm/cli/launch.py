"""Start Snakemake on the shipped workflow, from any folder."""

import subprocess
import sys
import tempfile
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path

import yaml

from otgm.config.schema import Config
from otgm.plan.outcome import print_outcome
from otgm.plan.plan import Plan
from otgm.store.shipped import BUNDLE


def _working_folder(out: Path, dry_run: bool) -> AbstractContextManager[str]:
    """For the resolved config and Snakemake's own logs. Cluster workers read it, so it lies in `out`."""
    if dry_run:
        return tempfile.TemporaryDirectory()
    (out / "logs").mkdir(parents=True, exist_ok=True)
    return nullcontext(tempfile.mkdtemp(prefix="snakemake-", dir=out / "logs"))


def run_workflow(config: Config, cores: int | None, dry_run: bool, extra: list[str]) -> int:
    """Returns the exit status. `extra` goes to Snakemake; `--profile slurm` means the shipped profile."""
    plan = Plan(config)
    if not plan.jobs and not extra:
        print(plan.announcement(), "Nothing to be done.", sep="\n", file=sys.stderr)
        return 0 if dry_run else print_outcome(config.out)
    if "--profile" in extra[:-1] and extra[place := extra.index("--profile") + 1] == "slurm":
        extra[place] = str(BUNDLE / "workflow" / "profiles" / "slurm")
    with _working_folder(config.out, dry_run) as folder:
        resolved = Path(folder, "config.yaml")
        resolved.write_text(yaml.safe_dump(config.model_dump(mode="json"), sort_keys=False), encoding="utf-8")
        command = [sys.executable, "-P", "-m", "snakemake", "--snakefile", str(BUNDLE / "Snakefile")]
        command += ["--directory", folder, "--configfile", str(resolved)]
        command += ["--dry-run"] if dry_run else ["--quiet", "rules", "host"]
        command += ["--resources", "gpu=1"] if plan.uses_gpu and "--profile" not in extra else []
        return subprocess.run([*command, "--cores", str(cores or "all"), *extra], check=False).returncode
