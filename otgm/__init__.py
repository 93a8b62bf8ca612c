"""A reproducible benchmark suite for graph matching by optimal transport."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from otgm.tools.analysis import load_results
    from otgm.tools.place.placer import Placer

__all__ = ["Placer", "load_results"]
_MODULES = {"Placer": "otgm.tools.place.placer", "load_results": "otgm.tools.analysis"}


def __getattr__(name: str) -> object:
    """Import on first use, since every command imports this package and few need pandas or torch."""
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_MODULES[name]), name)
