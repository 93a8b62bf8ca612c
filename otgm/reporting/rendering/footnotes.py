"""The page says each note once: at its top if it holds for every table, or else where it first applies."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from otgm.evaluation.notes import METHODS, Note, lines_of
from otgm.reporting.exhibits.table import KEY, SOURCES

_GENERAL = (KEY, METHODS)


class Below(NamedTuple):
    new: dict[int, str]  # by number
    earlier: list[int]
    sources: list[str]


def general_lines(notes: Iterable[Note]) -> list[str]:
    return lines_of(note for note in notes if note.topic in _GENERAL)


@dataclass
class Footnotes:
    _numbers: dict[str, int] = field(default_factory=dict)

    def below(self, notes: list[Note]) -> Below:
        """For the page's next table or figure."""
        lines = lines_of(note for note in notes if note.topic not in (*_GENERAL, SOURCES))
        earlier = sorted(self._numbers[line] for line in lines if line in self._numbers)
        new = dict(enumerate((line for line in lines if line not in self._numbers), len(self._numbers) + 1))
        self._numbers |= {line: number for number, line in new.items()}
        return Below(new, earlier, lines_of(note for note in notes if note.topic == SOURCES))
