# A job runs a bundle of steps, each of which keeps its files in a keyed folder under runs/. The job's output is a
# receipt. docs/architecture.md says why. Cluster workers parse this file too, so parsing writes nothing.
import sys

from otgm.cli.snakefile import Call
from otgm.errors import OtgmError

try:
    CALL = Call(workflow, config)
except OtgmError as error:
    sys.exit(f"otgm: {error}")

CONFIG = CALL.config
RESULT_FILES = CALL.result_files
GPUS = int(CONFIG.device != "cpu")  # a login node can't tell what the workers have
FINETUNES = CONFIG.backbone.finetune or any(method.backbone.finetune for method in CONFIG.methods.values())
RUN = "{params.command} 2>&1 >>{log:q} | tee -a {log:q} >&2"


def before(rule_name):
    """Runs count by their content, so a receipt's age says nothing."""
    return ancient(CALL.receipts_before(rule_name))


onsuccess:
    CALL.conclude(failed=False)


onerror:
    CALL.conclude(failed=True)
