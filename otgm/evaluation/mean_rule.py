"""The rule for references of format 1, as it was released: each score's mean is tested alone."""

import math
from statistics import median

from otgm.evaluation.findings import Damage, Finding, Verdict, count_notes, unusable
from otgm.evaluation.reference import Summaries
from otgm.evaluation.seed_scores import Key, ScoresByKey
from otgm.store.cells import grouped

FLOOR = 1.0  # points; seeds that happen to agree must not make the check exact
STANDARD_ERRORS = 3
UPGRADE = (
    "This reference has format 1, so its older and weaker rule was used. To upgrade it, run this check "
    "on a whole folder of results that you trust, with --update and no filters."
)


def _spreads(reference: Summaries) -> dict[Key, float]:
    """A few seeds can understate a score's deviation, so take at least the median over the methods."""
    spreads: dict[Key, float] = {}
    for keys in grouped(reference, lambda key: key._replace(method="", beta="", affinity="")).values():
        known = {key: reference[key].deviation for key in keys if not math.isnan(reference[key].deviation)}
        typical = median(known.values()) if known else 0.0
        spreads |= {key: max(known.get(key, 0.0), typical) for key in keys}
    return spreads


def judge_means(found: ScoresByKey, reference: Summaries, keys: list[Key]) -> Verdict:
    spreads, findings, higher = _spreads(reference), [], 0
    for key in keys:
        expected = reference[key]
        if finding := unusable(key, expected.mean, expected.pairs_hash, found.get(key)):
            findings.append(finding)
            continue
        mean, seeds = found[key].mean, len(found[key].by_seed)
        tolerance = max(FLOOR, STANDARD_ERRORS * spreads[key] * math.sqrt(1 / expected.seeds + 1 / seeds))
        if (drop := expected.mean - mean) > tolerance:
            findings.append(
                Finding([key], Damage.REGRESSED, f"by {drop:.2f}", expected.mean, mean, tolerance)
            )
        higher += -drop > tolerance
    fewer = sum(key in found and len(found[key].by_seed) < reference[key].seeds for key in keys)
    return Verdict(findings, [*count_notes(higher, fewer), UPGRADE])
