"""Write the result files, tables, figures and page of a results folder, which is this step's folder."""

from otgm.reporting.build import write_report
from otgm.reporting.exhibits.published import CLUSTERING_FILE, MATCHING_FILE
from otgm.reporting.rendering.page import TEMPLATE
from otgm.store.cells import Cell
from otgm.store.steps import Step


def run(step: Step) -> dict[str, list[str]]:
    """Return every file written, and the Markdown tables to print, relative to the folder."""
    step.watched += [MATCHING_FILE, CLUSTERING_FILE, TEMPLATE]
    cells = [Cell.from_dict(cell) for cell in step.options["cells"]]
    return write_report(step.folder, step.options["preset"], cells)
