"""Jobs. Importing torch costs more than many a step, so a Snakemake job runs a bundle of steps."""

from collections.abc import Iterable
from dataclasses import replace
from graphlib import TopologicalSorter

from otgm.plan.receipts import jobs_before, jobs_by_folder
from otgm.store.ledger import Recipe
from otgm.store.steps import Step


def bundled(recipes: Iterable[Recipe]) -> dict[str, list[Step]]:
    """The steps of each job. Both come upstream first."""
    steps = {step.folder: step for recipe in recipes if not recipe.of_format_1 for step in recipe.steps}
    # A failed job blocks the jobs behind it, so weights that another job reads are trained apart.
    apart = {
        step.inputs["train"]
        for step in steps.values()
        if "train" in step.inputs and steps[step.inputs["train"]].job != step.job
    }
    jobs: dict[str, list[Step]] = {}
    for step in steps.values():
        if step.folder in apart or any(f in apart and steps[f].job == step.job for f in step.inputs.values()):
            apart.add(step.folder)
            step = replace(step, job=f"{step.job}.shared")
        jobs.setdefault(step.job, []).append(step)
    job_of = jobs_by_folder(jobs)
    order = TopologicalSorter({job: jobs_before(job, jobs, job_of) for job in jobs}).static_order()
    return {job: jobs[job] for job in order}
