"""The metrics. Each is a module of this package, with a `TITLE` and a function `ratio(counts)`.

`ratio` gives each pair's numerator and denominator, since one protocol averages the pairs' own ratios, and
the other pools a class. A metric becomes a column of matching.csv, and a choice of `otgm compare --metric`.
"""

from importlib import import_module

_NAMES = ("precision", "recall", "f1")
METRICS = {name: import_module(f"{__name__}.{name}_metric") for name in _NAMES}
ACCURACY = "accuracy"  # another name for the recall


def title_of(metric: str) -> str:
    return "Accuracy" if metric == ACCURACY else METRICS[metric].TITLE
