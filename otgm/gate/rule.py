"""The rule: current results, equal conditions and seeds, then each score, then groups of scores."""

import math
from collections.abc import Iterable, Iterator, Sequence
from statistics import fmean, median_low
from unicodedata import normalize

import numpy as np
from scipy.special import bdtrc

from otgm.config.names import IN_BFLOAT16
from otgm.data.user_csv import name_key
from otgm.experiments import experiments
from otgm.gate.findings import Damage, Finding, Verdict, in_words
from otgm.gate.scores import Key, Scores, ScoresByKey, spelled
from otgm.gate.tolerances import FALSE_ALARMS, FLOOR_OF_ALL, Change, changes
from otgm.helpers import counted, grouped
from otgm.stored_runs.cells import Cell

GROUP_SHARE = 0.5  # of their tolerances, which a group's scores may use on average
LARGE_RISE = 5.0  # points; halving the errors is large too
BAD_TRAININGS = 0.003  # the share that end further below the other seeds than the tolerance foresees
_MUST_AGREE = {
    "backbone": Damage.OTHER_BACKBONE,
    "budget": Damage.OTHER_BUDGET,
    "noise_kind": Damage.OTHER_NOISE,
}


def cells_behind(keys: Iterable[Key], cells: Iterable[Cell]) -> dict[Key, list[Cell]]:
    by_row = grouped(cells, lambda cell: (cell.experiment, cell.dataset, normalize("NFC", cell.label)))
    behind = {}
    for key in keys:
        own = by_row.get((key.experiment, key.dataset, key.method), [])
        behind[key] = [
            c for c in own if (key.noise, key.beta) in (("", ""), (spelled(c.noise), spelled(c.beta)))
        ]
    return behind


def stale_scores(found: ScoresByKey, keys: Iterable[Key], cells: Iterable[Cell]) -> dict[Key, str]:
    """Why each is stale. Stale seeds that the result file has already left out are merely fewer seeds."""
    reasons = {}
    for key, own in cells_behind(keys, [cell for cell in cells if cell.stale]).items():
        for cell in own:
            if key not in found or cell.seed in found[key].by_seed:
                reasons[key] = cell.problem or ""
    return reasons


def _seed_group(key: Key) -> object:
    """Scores that should have the same seeds. Some experiments have their own."""
    return key.experiment if "seeds" in experiments()[key.experiment].Settings.model_fields else key.task


def lost_seeds(
    found: ScoresByKey, reference: ScoresByKey, failed: Iterable[Cell] = ()
) -> dict[Key, list[float]]:
    """The seeds that a score lacks though they were tried, or though other methods have them."""
    tried = cells_behind(found, failed)
    lost = {}
    for keys in grouped(found, _seed_group).values():
        run = {seed for key in keys for seed in found[key].by_seed}
        known = {key: reference.get(key, Scores({})).by_seed.keys() for key in keys}
        anywhere = {seed for seeds in known.values() for seed in seeds}
        for key in keys:
            due = run - (anywhere - known[key])  # the reference's own scores may differ in their seeds
            due |= {cell.seed for cell in tried[key]}
            if absent := sorted(due - found[key].by_seed.keys()):
                lost[key] = absent
    return lost


def _incomparable(key: Key, expected: Scores, found: Scores, lost: list[float]) -> Finding | None:
    def finding(damage: Damage, detail: str) -> Finding:
        return Finding([key], damage, detail, expected.mean, found.mean)

    if math.isnan(found.mean):
        return finding(Damage.NOT_A_NUMBER, "")
    if expected.pairs_hash and found.pairs_hash and expected.pairs_hash != found.pairs_hash:
        return finding(Damage.OTHER_PAIRS, f"(hash {found.pairs_hash}, not {expected.pairs_hash})")
    if lost:
        return finding(Damage.LOST_SEEDS, f"({', '.join(f'{seed:.0f}' for seed in lost)})")
    for name in ("pairs_hash", "backbone", "noise_kind"):  # a result file need not state the budget
        if getattr(expected, name) and not getattr(found, name):
            return finding(Damage.UNVERIFIED, f"(no {name})")
    for name, damage in _MUST_AGREE.items():
        old, new = getattr(expected, name), getattr(found, name)
        # bfloat16 is meant to change nothing, so it is held to the reference of float32.
        if old and new and name_key(old.replace(IN_BFLOAT16, "")) != name_key(new.replace(IN_BFLOAT16, "")):
            return finding(damage, f"({new}, not {old})")
    return None


def _mean(moved: dict[Key, Change], keys: list[Key]) -> Change:
    own = [moved[key] for key in keys]
    return Change(
        *(fmean(getattr(each, name) for each in own) for name in ("expected", "found", "tolerance"))
    )


def _group_finding(moved: dict[Key, Change], keys: list[Key], damage: Damage) -> Finding:
    mean = _mean(moved, keys)
    detail = f"by {mean.drop:.2f}" if mean.drop > 0 else f"(up by {-mean.drop:.2f})"
    return Finding(keys, damage, detail, mean.expected, mean.found)


def _fell(moved: dict[Key, Change], keys: list[Key]) -> bool:
    """Shares are cut at one, and most rows must take part, so that one broken row is not blamed on all."""
    rows = grouped(keys, lambda key: key.row).values()
    shares = [fmean(min(max(moved[key].share, -1), 1) for key in row) for row in rows]
    return len(shares) > 1 and fmean(shares) > GROUP_SHARE and median_low(shares) > GROUP_SHARE / 2


def _leaked(moved: dict[Key, Change], keys: list[Key]) -> bool:
    """Most methods rose far. A lone method may really have improved, unless it has become perfect."""
    methods = [_mean(moved, own) for own in grouped(keys, lambda key: key.method).values()]
    large = [-mean.drop > max(FLOOR_OF_ALL, min(LARGE_RISE, (100 - mean.expected) / 2)) for mean in methods]
    if all(mean.found == 100 for mean in methods):
        return any(large)
    return sum(large) > max(1, len(methods) / 2) and fmean(-moved[key].share for key in keys) > GROUP_SHARE


def _group_findings(moved: dict[Key, Change]) -> Iterator[Finding]:
    fallen = set()
    for (dataset, _), keys in grouped(moved, lambda key: (key.dataset, key.experiment)).items():
        if _leaked(moved, keys):
            yield _group_finding(moved, keys, Damage.LEAK)
        elif len({key.method for key in keys}) > 1 and _fell(moved, keys):
            fallen.add(dataset)
            yield _group_finding(moved, keys, Damage.METHODS_FELL)
    for (dataset, _), keys in grouped(moved, lambda key: (key.dataset, key.method)).items():
        if dataset not in fallen and _fell(moved, keys):
            yield _group_finding(moved, keys, Damage.METHOD_FELL)


def _unlucky_rows(moved: dict[Key, Change], found: ScoresByKey, reference: ScoresByKey) -> list[Key]:
    """Rows of one new seed that fell by under twice their tolerance, if chance can make so many."""
    alone = []
    for key in moved:
        seeds, known = found[key].by_seed.keys(), reference[key]
        if len(seeds) == 1 and seeds.isdisjoint(known.by_seed) and np.ptp(known.values) > 0:
            alone.append(key)
    falls = {
        row: max(moved[key].share for key in keys)
        for row, keys in grouped(alone, lambda key: key.row).items()
    }
    low = [row for row, share in falls.items() if 1 < share <= 2]
    chance_of_so_many = bdtrc(len(low) - 1, len(falls), BAD_TRAININGS) if low else 0
    return low if chance_of_so_many > FALSE_ALARMS / 2 else []


def _notes(moved: dict[Key, Change], pairs: list[tuple[Scores, Scores]]) -> list[str]:
    """`pairs` has the reference's and the run's side of each score that was compared."""
    counts = {
        "Above the reference by more than the tolerance: {:,}. If that is real, use --update.": sum(
            each.share < -1 for each in moved.values()
        ),
        "With fewer seeds than the reference, and so a wider tolerance: {:,}.": sum(
            len(new.by_seed) < len(old.by_seed) for old, new in pairs
        ),
        "With seeds that the reference lacks, and so a wider tolerance: {:,}.": sum(
            bool(new.by_seed.keys() - old.by_seed.keys()) for old, new in pairs
        ),
    }
    notes = [note.format(count) for note, count in counts.items() if count]
    for name in ("budget", "noise_kind"):
        unstated = sum(bool(getattr(old, name)) != bool(getattr(new, name)) for old, new in pairs)
        if unstated:
            notes.append(
                f"One side states no {name}, so that was not compared: {counted(unstated, 'score')}."
            )
    return notes


def judge_seeds(
    found: ScoresByKey, reference: ScoresByKey, keys: list[Key], without_result: Sequence[Cell] = ()
) -> Verdict:
    """Hold `keys` to the reference. The cells `without_result` have failed, or are stale."""
    present = {key: found[key] for key in keys if key in found}
    lost = lost_seeds(present, reference, [cell for cell in without_result if not cell.stale])
    stale = stale_scores(found, keys, without_result)
    findings, comparable = [], {}
    for key in keys:
        expected = reference[key]
        if key in stale:
            findings.append(Finding([key], Damage.STALE, f"({stale[key]})", expected.mean))
        elif key not in present:
            findings.append(Finding([key], Damage.MISSING, "", expected.mean))
        elif finding := _incomparable(key, expected, present[key], lost.get(key, [])):
            findings.append(finding)
        else:
            comparable[key] = present[key]

    moved = changes(comparable, reference)
    unlucky = _unlucky_rows(moved, comparable, reference)
    findings += [
        Finding([key], Damage.REGRESSED, f"by {each.drop:.2f}", each.expected, each.found, each.tolerance)
        for key, each in moved.items()
        if each.share > 1 and key.row not in unlucky
    ]
    findings += _group_findings(moved)
    notes = _notes(moved, [(reference[key], score) for key, score in comparable.items()])
    if unlucky:
        rows = "; ".join(map(in_words, unlucky))
        notes.append(f"Low, as a few trainings of a new seed are. Another seed would tell: {rows}.")
    return Verdict(findings, notes)
