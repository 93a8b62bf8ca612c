"""Call the data stages directly, as the workflow's runner does."""

from importlib import import_module

from otgm.store.steps import Step


def run_stage(stage, folder, options=None, inputs=None, **context):
    folder.mkdir(parents=True, exist_ok=True)
    step = Step(stage, folder, options or {}, inputs or {}, context)
    import_module(f"otgm.stages.{stage}").run(step)
    return step


def fetch(dataset, data_dir, out, mirrors=None):
    """Downloads are on only where mirrors replace the published addresses."""
    context = {"data_dir": str(data_dir), "spare_dir": str(out / "spare"), "mirrors": mirrors}
    return run_stage("fetch", out / "fetch", {"dataset": dataset}, download=bool(mirrors), **context)


def prepare(kind, out, data_dir=None, table=None, **options):
    """The folder of the prepared set."""
    defaults = {"protocol": "thinkmatch", "layout": "large", "test_pairs": None, "validation_fold": None}
    inputs = {"fetch": fetch(kind, data_dir, out).folder} if data_dir else {}
    options = {"dataset": kind, "kind": kind} | defaults | options
    return run_stage("prepare", out / "prepare", options, inputs, table=table).folder
