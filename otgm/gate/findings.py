"""What `otgm check` finds wrong, and how it is shown."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path
from statistics import fmean
from tempfile import NamedTemporaryFile
from textwrap import shorten

from tabulate import tabulate

from otgm.gate.scores import Key
from otgm.helpers import counted, grouped

MOST_SHOWN = 12  # findings, so that the verdict fits on a screen


class Damage(Enum):
    """Each kind's name, and what a reader should do about it."""

    MISSING = "missing", "To check a part on purpose, name it with --datasets, --methods or --experiments."
    NOT_A_NUMBER = "not a number, or missing, for a seed", "Look for a lost or edited line."
    LOST_SEEDS = "lost seeds", "Every method needs the same seeds. The report says why a run has no result."
    OTHER_PAIRS = "other test pairs", "The data, its protocol or the split has changed."
    OTHER_BACKBONE = "another backbone", "Each backbone needs a reference of its own."
    OTHER_BUDGET = "another budget", "Each training budget needs a reference of its own."
    OTHER_NOISE = "another kind of noise", "Each kind of noise needs a reference of its own."
    STALE = "stale", "These scores are not of today's code and data. Run their methods again."
    UNVERIFIED = "conditions not stated", "Keep the columns pairs_hash and backbone of matching.csv."
    REGRESSED = "regressed", "If the change is wanted, use --update."
    METHODS_FELL = "methods fell together", "Look at what they share: the data, the features or the trainer."
    METHOD_FELL = "fell across its settings", "Look at that method's code and options."
    LEAK = "likely leak", "Test labels may be reaching the methods. If the rise is real, use --update."

    def __init__(self, label: str, advice: str) -> None:
        self.label, self.advice = label, advice


@dataclass(frozen=True)
class Finding:
    keys: list[Key]  # one score, or a group that fails as a whole
    damage: Damage
    detail: str
    expected: float
    found: float | None = None
    tolerance: float | None = None


@dataclass
class Verdict:
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def _described(keys: list[Key]) -> list[str]:
    """The experiment, data set, method, setting and score that the scores share."""
    shared = Key(*(texts[0] if len(set(texts)) == 1 else "" for texts in zip(*keys, strict=True)))
    settings = [
        f"{name} {getattr(shared, name)}"
        for name in ("noise", "beta", "affinity", "n")
        if getattr(shared, name)
    ]
    measure = shared.measure if len(keys) == 1 else f"mean of {len(keys):,}"
    return [
        shared.experiment or "several",
        shared.dataset,
        shared.method or "several",
        ", ".join(settings),
        measure,
    ]


def in_words(key: Key) -> str:
    return ", ".join(filter(None, _described([key])))


def _line(finding: Finding) -> list[str]:
    numbers = [
        "" if number is None else "NaN" if math.isnan(number) else f"{number:.2f}"
        for number in (finding.expected, finding.found, finding.tolerance)
    ]
    return [*_described(finding.keys), *numbers, f"{finding.damage.label} {finding.detail}"]


def _score_count(findings: Iterable[Finding]) -> int:
    return len({key for finding in findings for key in finding.keys})


def _table(findings: Iterable[Finding]) -> str:
    header = ["Experiment", "Data set", "Method", "Setting", "Score", "Reference", "Result", "Tolerance"]
    return tabulate(map(_line, findings), [*header, "Problem"], disable_numparse=True)


def _in_brief(findings: list[Finding]) -> list[Finding]:
    """Some of each kind, overall scores first. Missing scores share a line, which names their data sets."""
    kinds, brief = grouped(findings, lambda finding: finding.damage), []
    for damage, own in kinds.items():
        if damage is Damage.MISSING and len(own) > 1:
            keys = [finding.keys[0] for finding in own]
            datasets = shorten(", ".join(dict.fromkeys(key.dataset for key in keys)), 60, placeholder=" …")
            brief.append(Finding(keys, damage, f"on {datasets}", fmean(finding.expected for finding in own)))
        else:
            own.sort(key=lambda finding: not finding.keys[0].is_main)
            brief += own[: max(MOST_SHOWN // len(kinds), 1)]
    return brief


def shown(verdict: Verdict, checked: int, path: Path) -> str:
    total = f"{counted(checked, 'score')} of {path}."
    if not verdict.findings:
        return "\n".join([f"Passed: {total}", *verdict.notes])
    table = _table(verdict.findings)
    if len(verdict.findings) > MOST_SHOWN:
        with NamedTemporaryFile(
            "w", encoding="utf-8", prefix="otgm-check-", suffix=".txt", delete=False
        ) as file:
            print(table, file=file)
        table = _table(_in_brief(verdict.findings))
        table += f"\nAll {len(verdict.findings):,} findings are in {file.name}"
    kinds = [
        f"- {damage.label.capitalize()}: {counted(_score_count(own), 'score')}. {damage.advice}"
        for damage, own in grouped(verdict.findings, lambda finding: finding.damage).items()
    ]
    return "\n".join(
        [table, "", f"FAILED: {_score_count(verdict.findings):,} of {total}", *kinds, *verdict.notes]
    )
