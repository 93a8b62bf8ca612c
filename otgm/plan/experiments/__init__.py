"""The experiments, in the order of their tables. Each is a module of this package, and has:

- `Settings`: its keys under `experiments.<name>` in the config;
- `cells(planner, settings)`, which yields its cells' recipes;
- `TABLES`: the tables that it always gives, with `{}` for a data set's name;
- for clustering, `METHODS`.

An experiment for which `otgm.reporting.sections` names no exhibits gets one table, under its own name.
"""

from importlib import import_module

_NAMES = (
    "accuracy",
    "partial",
    "partial-missing",
    "transfer",
    "noise",
    "noise-swap",
    "beta",
    "ablation",
    "partial-ablation",
    "ari",
    "gwdr",
)
EXPERIMENTS = {name: import_module(f"{__name__}.{name.replace('-', '_')}_experiment") for name in _NAMES}
