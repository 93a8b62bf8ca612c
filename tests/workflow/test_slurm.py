"""Submitting through stand-ins for Slurm's commands, from a machine without a GPU."""

import os
import re
import sys

import pytest
from suite import command, config_file, overall, run_here, small

pytest.importorskip("snakemake_executor_plugin_slurm")

# Every job that is submitted runs out of time.
SLURM = """#!{python} -S
import fcntl, pathlib, sys
lock = open(pathlib.Path(sys.argv[0]).with_name("sbatch"))
fcntl.flock(lock, fcntl.LOCK_EX)  # jobs are submitted side by side
name, log = pathlib.Path(sys.argv[0]).name, pathlib.Path(sys.argv[0]).with_name("submitted")
jobs = log.read_text().splitlines() if log.exists() else []
if name == "sbatch":
    log.write_text("\\n".join([*jobs, " ".join(sys.argv[1:]).replace("\\n", " ")]))
    print(len(jobs) + 1)
elif name == "sacctmgr":
    print("4711")
elif name in ("sacct", "squeue"):
    for number in range(len(jobs)):
        print(f"{{number + 1}}|TIMEOUT")
"""


def test_jobs_name_their_account_partition_and_gpu_and_a_timeout_is_retried_and_reported(table, tmp_path):
    for name in ("sbatch", "sacct", "squeue", "sacctmgr", "sinfo", "scontrol", "scancel", "sshare"):
        (tmp_path / name).write_text(SLURM.format(python=sys.executable))
        (tmp_path / name).chmod(0o755)
    run_here(small(tmp_path / "out", table, ["hungarian"]))
    select = {"datasets": ["own", "digits"], "experiments": ["accuracy", "ari"]}
    layer = small(tmp_path / "out", table, ["hungarian", "infonce", "kmeans"], device="cuda", select=select)
    flags = "--profile=slurm --default-resources slurm_account=4711 slurm_partition=short"
    flags += " --set-resources train:slurm_partition=gpu-a100 --retries 1"
    flags += " --slurm-init-seconds-before-status-checks 1 --seconds-between-status-checks 1"
    path = {"PATH": f"{tmp_path}{os.pathsep}{os.environ['PATH']}"}
    done = command(
        "run", "--config", config_file(tmp_path, layer), "--", *flags.split(), cwd=tmp_path, env=path
    )

    submitted = (tmp_path / "submitted").read_text().splitlines()
    asked = [(*re.findall(r" -[Ap] (\S+)", job), "--gpus=1" in job) for job in submitted]
    assert sorted(asked) == 2 * [("4711", "gpu-a100", True)] + 2 * [("4711", "short", False)]
    assert done.returncode == 1
    assert "TIMEOUT" in done.stderr.partition("Not run:")[2]
    assert overall(tmp_path / "out")["method"].tolist() == ["hungarian"]
