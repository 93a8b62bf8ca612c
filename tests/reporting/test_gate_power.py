"""What a reference of format 2 catches, and what it lets pass.

`real_scores.csv` is cut from real runs: Willow's accuracy with three seeds, and the demo's noise with two.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from otgm.gate.check import check
from otgm.gate.rule import judge_seeds
from otgm.gate.scores import Key, Scores, read_results
from otgm.gate.tolerances import changes

REAL = Path(__file__).with_name("real_scores.csv")
COMMON = "dataset == 'willow' and method == 'common'"
ASAR = "dataset == 'warps' and method == 'asar' and noise == 0.3"
CELL = ["dataset", "method", "noise", "group"]


@pytest.fixture
def gate(tmp_path):
    check(REAL, tmp_path / "reference.csv", update=True)

    def run(lines, **filters):
        lines.to_csv(tmp_path / "matching.csv", index=False)
        return check(tmp_path / "matching.csv", tmp_path / "reference.csv", update=False, **filters)

    return run


@pytest.fixture
def real():
    return pd.read_csv(REAL)


def moved(lines, where, by):
    return lines.assign(accuracy=(lines["accuracy"] + by * lines.eval(where)).clip(0, 100))


def drifted(lines):
    """Each seed takes the next one's scores: as far from its own as a new seed's are."""
    return lines.assign(accuracy=lines.groupby(CELL)["accuracy"].transform(np.roll, 1))


def problems(outcome):
    passed, report = outcome
    assert not passed
    return [line[2:].split(":")[0] for line in report.splitlines() if line.startswith("- ")]


def test_undamaged_runs_pass(gate, real):
    for lines in (real, drifted(real), drifted(real).query("seed == 0")):
        assert gate(lines.assign(seed=lines["seed"] + 10), datasets=["willow"])[0]
        assert gate(lines)[0]


@pytest.mark.parametrize("first_seed", [0, 10])
def test_a_method_that_lost_two_of_three_seeds_fails(gate, real, first_seed):
    lines = real.query(f"not ({COMMON} and seed > 0)").assign(seed=lambda lines: lines["seed"] + first_seed)
    assert problems(gate(lines)) == ["Lost seeds"]


@pytest.mark.parametrize(("cell", "drop"), [(COMMON, 99.06 - 98.2), (ASAR, 68.9 - 55.9)])
@pytest.mark.parametrize("groups", ["group == 'all'", "seed >= 0"])
def test_one_method_that_fell_fails_whether_or_not_its_seeds_fell_alike(gate, real, cell, drop, groups):
    where = f"{cell} and {groups}"
    assert problems(gate(moved(real, where, -drop)))[0] == "Regressed"
    level = real.mask(
        real.eval(where), real.assign(accuracy=real.groupby(CELL)["accuracy"].transform("mean"))
    )
    assert (
        problems(gate(moved(level, where, -drop), datasets=list(real.query(where)["dataset"])))[0]
        == "Regressed"
    )


def test_all_cells_down_by_under_a_point_fail_even_with_drift(gate, real):
    for lines in (real, drifted(real)):
        assert "Methods fell together" in problems(gate(moved(lines, "dataset == 'willow'", -0.99)))


def test_cells_fail_together_where_none_fails_alone(gate, real):
    assert problems(gate(moved(real, "dataset == 'willow'", -0.49))) == ["Methods fell together"]
    otgm = moved(real, "dataset == 'warps' and method == 'otgm'", -0.8)
    assert problems(gate(otgm)) == ["Fell across its settings"]


def test_one_broken_method_is_not_blamed_on_the_others(gate, real):
    assert problems(gate(moved(real, COMMON, -50), methods=["common", "otgm"])) == ["Regressed"]


def test_one_collapsed_seed_cannot_hide_in_its_own_spread(gate, real):
    assert problems(gate(moved(real, f"{COMMON} and seed == 1", -10))) == ["Regressed"]


def test_without_drift_no_tolerance_is_above_five_points():
    cells = read_results(REAL)
    assert max(change.tolerance for change in changes(cells, cells).values()) <= 5


def test_leaks_fail_but_one_better_method_and_a_small_gain_pass(gate, real):
    for filters in ({}, {"datasets": ["willow"]}, {"methods": ["common"], "datasets": ["willow"]}):
        assert problems(gate(real.assign(accuracy=100), **filters)) == ["Likely leak"]
    assert problems(gate(moved(real, "dataset == 'warps' and method != 'hungarian'", 8))) == ["Likely leak"]
    assert gate(moved(real, "method == 'otgm'", 8))[0]
    assert gate(moved(real, "dataset == 'warps'", 1.5))[0]


def test_another_backbone_and_a_removed_hash_fail(gate, real):
    assert problems(gate(real.assign(backbone="DINOv2-base, frozen"))) == ["Another backbone"]
    assert problems(gate(real.drop(columns="pairs_hash"))) == ["Conditions not stated"]


@pytest.mark.parametrize(("before", "after"), [(2, 2), (3, 1)])
def test_false_alarms_stay_under_one_in_twenty_when_seeds_drift_as_far_as_new_ones(before, after):
    """Five methods whose spreads differ threefold, and which share a part of each seed's luck."""
    random = np.random.default_rng(0)

    def run(seeds):
        luck = random.normal(0, 0.5, seeds) + random.normal(0, 0.87, (5, seeds))
        levels = 80 + np.geomspace(0.5, 1.5, 5)[:, None] * (luck + random.normal(0, 1, (3, 5, seeds)))
        return {
            Key("accuracy", "d", f"m{method}", "0", "", "", "", measure): Scores(dict(enumerate(values)))
            for measure, scores in zip(
                ("easy", "medium", "hard", "all"), [*levels, levels.mean(0)], strict=True
            )
            for method, values in enumerate(scores)
        }

    studies = [(run(after), run(before)) for _ in range(100)]
    assert np.mean([bool(judge_seeds(new, old, list(old)).findings) for new, old in studies]) <= 0.05


def _judged(reference, found, pairs=1000):
    """Of rows with one score each. `found` has their values for a new seed."""
    keys = [
        Key("accuracy", f"set {number}", "common", "0", "", "", "", "all") for number in range(len(found))
    ]
    known = {key: Scores(dict(enumerate(reference))) for key in keys}
    return judge_seeds(
        {key: Scores({9: value}, pairs=pairs) for key, value in zip(keys, found, strict=True)}, known, keys
    )


def test_seeds_that_agree_on_few_pairs_do_not_make_a_new_one_fail():
    assert not _judged([98.4, 98.4], [97.6], pairs=50).findings
    assert (
        _judged([98.4, 98.4], [97.6], pairs=1000).findings and _judged([98.4, 98.4], [80], pairs=50).findings
    )


def test_a_few_bad_trainings_of_a_new_seed_get_a_note_and_many_or_far_worse_ones_fail():
    def verdict(bad, value):
        return _judged([59.5, 60.5], [value] * bad + [60] * (300 - bad))

    assert not verdict(2, 51).findings and "Another seed would tell" in verdict(2, 51).notes[-1]
    assert len(verdict(8, 51).findings) == 8 and verdict(1, 30).findings
