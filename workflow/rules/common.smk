# Results lie in keyed folders, and the plan holds only the jobs whose results are missing, damaged or stale.
# A job's output for Snakemake is its log, in a folder of this call's own. So neither a lost .snakemake/ nor
# one left by a killed call can hide or block work. Cluster workers parse this file too: parsing writes nothing.
import os
import shlex
import sys
import time
from pathlib import Path

from otgm.errors import OtgmError
from otgm.config.loading import load_config
from otgm.config.layers import as_layer, read_layer
from otgm.plan.outcome import print_outcome
from otgm.plan.plan import Plan

try:
    files = [Path(path) for path in workflow.config_settings.configfiles]
    layers = [*map(read_layer, files), as_layer(workflow.config_settings.config, Path.cwd())]
    PLAN = Plan(load_config(layers, ", ".join(map(str, files))))
except OtgmError as error:
    sys.exit(f"otgm: {error}")

CONFIG = PLAN.config
CALL = f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
LOGS = str(CONFIG.out / "logs")
GPUS = int(CONFIG.device == "cuda" or CONFIG.device == "auto" and (PLAN.uses_gpu or not workflow.local_exec))
RUN = "{params.runner} 2>&1 | tee {output:q} >&2"
# The report says which results a crashed job left missing, so the other jobs go on.
RUN_TO_THE_END = RUN + " || true"

if workflow.is_main_process:
    print(PLAN.announcement(), file=sys.stderr)


wildcard_constraints:
    call=r"[\d-]+",
    job=r"[\w.-]+",


def log_of(job_id, call=CALL):
    return f"{LOGS}/{call}/{job_id}.log"


def job_log(rule_name):
    return log_of(rule_name + "/{job}", "{call}")


def upstream(rule_name):
    return lambda wildcards: [
        log_of(job, wildcards.call) for job in PLAN.waits_for(f"{rule_name}/{wildcards.job}")
    ]


def runner(wildcards, output):
    log = Path(output[0])
    job_id = f"{log.parent.name}/{wildcards.job}"
    return shlex.join([sys.executable, "-m", "otgm.stages.runner", str(log.parents[1] / "plan.json"), job_id])


onstart:
    PLAN.save(Path(LOGS, CALL, "plan.json"))


onsuccess:
    sys.stdout.reconfigure(errors="replace")
    if status := print_outcome(CONFIG.out):
        sys.exit(status)
