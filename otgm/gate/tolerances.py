"""How far a score of an undamaged run may move from its reference. docs/ci.md gives the reasons.

    tolerance = t · spread · √(1 / reference's seeds + 1 / run's seeds) · pairing

That is the margin of a one-sided t-test, as if every seed were new: rounding on another CPU can move a
training that far. `pairing` takes back up to three quarters of it where the paired seeds show no drift.
"""

from collections import Counter
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from otgm.config.names import UNTRAINED
from otgm.gate.scores import Key, Scores, ScoresByKey
from otgm.helpers import grouped

FALSE_ALARMS = 0.01  # for a whole check: half for the `all` scores, and half for the many others
BORROWED_FREEDOM = 8  # the rivals' variance counts as much as this many more seeds
ERRATIC = 3  # times the rivals' median deviation, which is the most that one of them lends
ASSUMED_SPREAD = 2.0  # where the reference has one seed, and for a clustering that has left its optimum
SPREAD_OF_A_PAIR = 16  # over √pairs, the least spread: on few pairs, seeds agree by chance
MANY_PAIRS = 300
MOST_WIDENING = 2  # of the spread by the run's own seeds, which may be the damage
IN_STEP = 0.1  # of the scatter that new seeds would show
FLOOR_OF_ALL, FLOOR = 0.5, 1.0  # points; seeds that happen to agree must not make the check exact
MOST_WITHOUT_DRIFT = 5.0  # points
_HALF_RANGE = 50.5  # over 50, or a score of 100 could not move at all


@dataclass(frozen=True)
class Change:
    """Of a score's mean, in points."""

    expected: float
    found: float
    tolerance: float

    @property
    def drop(self) -> float:
        return self.expected - self.found

    @property
    def share(self) -> float:
        """Of the tolerance; negative for a rise."""
        return self.drop / self.tolerance


def _stretched(key: Key, points: np.ndarray) -> np.ndarray:
    """The arcsine scale: accuracies near 100 vary as much as those near 50, where a unit is a point."""
    return 50 * np.arcsin((points.clip(0) - 50) / _HALF_RANGE) if key.task.counts_pairs else points


def _points_below(key: Key, score: float, units: float) -> float:
    """How many points that many units of the stretched scale are, downwards from `score`."""
    if not key.task.counts_pairs:
        return units
    angle = (_stretched(key, np.array(score)) - units) / 50
    return float(score - 50 - _HALF_RANGE * np.sin(max(angle, -np.pi / 2)))


def _spreads(*runs: ScoresByKey) -> dict[Key, tuple[float, int]]:
    """Each score's deviation over seeds, drawn towards its rivals', and the degrees of freedom behind it."""
    squares, freedom = dict.fromkeys(runs[0], 0.0), dict.fromkeys(runs[0], 0)
    for scores in runs:
        for key, score in scores.items():
            if np.ptp(score.values) > 0:
                squares[key] += len(score.values) * _stretched(key, score.values).var()
            freedom[key] += len(score.values) - 1
    spreads = {}
    for rivals in grouped(squares, lambda key: key._replace(method="", beta="", affinity="")).values():
        variances = [squares[key] / freedom[key] for key in rivals if squares[key]]
        variances = variances or [0 if any(map(freedom.get, rivals)) else ASSUMED_SPREAD**2]
        typical = np.minimum(variances, ERRATIC**2 * np.median(variances)).mean()
        for key in rivals:
            total = BORROWED_FREEDOM + freedom[key]
            spreads[key] = float(np.sqrt((BORROWED_FREEDOM * typical + squares[key]) / total)), total
    return spreads


def _is_paired(expected: Scores, found: Scores) -> bool:
    return found.by_seed.keys() <= expected.by_seed.keys()


def _counterparts(expected: Scores, found: Scores) -> np.ndarray:
    """The reference's values for the same seeds, or all of them if the run has new seeds."""
    paired = _is_paired(expected, found)
    return np.array([expected.by_seed[seed] for seed in found.by_seed]) if paired else expected.values


def _in_step(key: Key, expected: Scores, found: Scores, spread: float) -> bool:
    """Whether all seeds moved by one amount, which rounding doesn't do. A single seed must have stayed."""
    if not _is_paired(expected, found):
        return False
    if len(expected.by_seed) == 1 and key.task.counts_pairs:
        return True  # such a reference can serve its own machine only
    moves = found.values - _counterparts(expected, found)
    scatter = moves.std(ddof=1) if len(moves) > 1 else abs(moves[0])
    return bool(scatter <= IN_STEP * _points_below(key, expected.mean, np.sqrt(2) * spread) + 1e-3)


def _pairing(in_step: dict[Key, bool]) -> dict[Key, float]:
    """A half if the score's whole row is in step, and a half again if most scores of its method are."""
    out_of_step = {key.row for key in in_step if not in_step[key]}
    factors: dict[Key, float] = {}
    for keys in grouped(in_step, lambda key: (key.dataset, key.method)).values():
        method = 0.5 if np.mean([in_step[key] for key in keys]) > 0.5 else 1.0
        factors |= {key: method if key.row in out_of_step else method / 2 for key in keys}
    return factors


def _rows_that_vary(reference: ScoresByKey, found: ScoresByKey) -> set[Key]:
    """All but the matchers that ignore their seed.

    Seeds that agree show this on many pairs, or when several repeat their scores. On few pairs, and in a
    clustering, they often agree by chance.
    """
    rows = set()
    for scores in (reference, found):
        for key, score in scores.items():
            if not key.task.counts_pairs or len(reference[key].by_seed) == 1 or np.ptp(score.values):
                rows.add(key.row)
    for key, score in found.items():
        repeated = len(score.by_seed) > 1 and _is_paired(reference[key], score)
        if key.is_main and score.pairs < MANY_PAIRS and not repeated and key.method not in UNTRAINED:
            rows.add(key.row)
    return rows


def changes(found: ScoresByKey, reference: ScoresByKey) -> dict[Key, Change]:
    """For each found score, which must be finite and in the reference."""
    before, together = _spreads(reference), _spreads(reference, found)
    pairing = _pairing({key: _in_step(key, reference[key], found[key], before[key][0]) for key in found})
    varying, family = _rows_that_vary(reference, found), Counter(key.measure == "all" for key in found)
    result = {}
    for key, score in found.items():
        expected, (spread, freedom) = _counterparts(reference[key], score), together[key]
        spread = max(min(spread, MOST_WIDENING * before[key][0]), SPREAD_OF_A_PAIR / np.sqrt(score.pairs))
        if key.row not in varying:
            spread = 0
        elif not key.task.counts_pairs and pairing[key] >= 0.5:
            # Seeds that share an optimum say nothing of the others.
            spread = max(spread, ASSUMED_SPREAD)
        t = stdtrit(freedom, 1 - FALSE_ALARMS / 2 / family[key.measure == "all"])
        units = t * spread * np.sqrt(1 / len(expected) + 1 / len(score.values)) * pairing[key]
        floor = FLOOR_OF_ALL if key.measure == "all" else FLOOR
        mean = float(expected.mean())
        ceiling = MOST_WITHOUT_DRIFT if pairing[key] < 0.5 else np.inf
        result[key] = Change(mean, score.mean, min(max(floor, _points_below(key, mean, units)), ceiling))
    return result


def after_drift(reference: ScoresByKey) -> dict[Key, float]:
    """Each score's tolerance for a run that scatters like the reference, but is in step with it nowhere."""
    unpaired = {
        key: replace(score, by_seed={seed + 0.5: value for seed, value in score.by_seed.items()})
        for key, score in reference.items()
    }
    return {key: change.tolerance for key, change in changes(unpaired, reference).items()}
