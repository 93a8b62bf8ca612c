"""Paths in a results folder's records. They are relative to it, so a copied project uses its own files."""

import os
from dataclasses import dataclass
from pathlib import Path

from otgm.config.names import BUILT_IN_SOURCES

BUILT_IN = "built-in:"  # before a method's name, wherever otgm is installed
_BUILT_IN_NAMES = {path: name for name, path in BUILT_IN_SOURCES.items()}


def is_built_in(source: Path) -> bool:
    return source in _BUILT_IN_NAMES


def _joined(folder: Path, relative: str) -> Path:
    return Path(os.path.normpath(folder / relative))


@dataclass(frozen=True)
class Places:
    out: Path  # the results folder, resolved
    earlier: tuple[Path, ...] = ()  # where it lay at earlier calls, the latest first

    def stored(self, path: Path) -> str:
        """A path that shares no more than the root or the home folder is no part of the project."""
        if is_built_in(path):
            return BUILT_IN + _BUILT_IN_NAMES[path]
        shared = os.path.commonpath([self.out, path.absolute()])
        if shared in (path.absolute().anchor, os.path.expanduser("~")):  # noqa: PTH111 (it never raises)
            return str(path)
        return os.path.relpath(path, self.out)

    def found(self, stored: str) -> Path:
        if stored.startswith(BUILT_IN):
            return BUILT_IN_SOURCES.get(stored.removeprefix(BUILT_IN), Path(stored))
        moves = [place for place in self.earlier if place != self.out]
        if Path(stored).is_absolute():
            here = Path(stored)
            others = [_joined(self.out, os.path.relpath(stored, place)) for place in moves]
        else:
            here = _joined(self.out, stored)
            # The folder may have been moved without its project. A copy never looks at the original.
            others = [_joined(place, stored) for place in moves if not (here.exists() or place.exists())]
        return next((path for path in others if path.exists()), here)
