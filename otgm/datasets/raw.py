"""What a data set's `load` is given."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from otgm.data.collection import THINKMATCH, Protocol


@dataclass(frozen=True)
class Raw:
    path: Path = Path()  # a built-in set's folder, or a user's file; an embedded set has neither
    protocol: Protocol = THINKMATCH
    layout: str = "large"
    # To be called before reading a file outside a built-in set's folder, so that an edit to it is noticed.
    watch: Callable[[Path], None] = lambda _: None
    origin: str = "top"  # where y starts in a user's wide table
