import itertools

import numpy as np
import pytest
from made_up_runs import MadeUpRuns
from scipy import stats

from otgm.errors import OtgmError
from otgm.evaluation.intervals import (
    Variance,
    difference,
    margin,
    scores_without_each_image,
    seed_difference,
    seed_variance,
)
from otgm.evaluation.metrics import Counts, Ratio
from otgm.evaluation.pair_lists import Group
from otgm.evaluation.results import Result
from otgm.report.ranking import mark_best
from otgm.report.table import Entry
from otgm.stored_runs.cells import Cell
from otgm.tools.compare import compare


def _result(accuracy, first_seed=0):
    cells = [
        Cell("accuracy", "d", "m", first_seed + seed, metric="accuracy") for seed in range(len(accuracy))
    ]
    return Result(None, cells, cells, None, Counts(accuracy, *np.full((2, *accuracy.shape), 100)))


def test_the_one_pass_jackknife_equals_scoring_again_without_each_image():
    random = np.random.default_rng(0)
    classes = np.r_[np.arange(39) % 3, 3]  # the last class vanishes with either image of its one pair
    group = Group(np.arange(40), classes, random.integers(0, 12, (40, 2)))
    values, weights = random.random(40), random.integers(1, 9, 40)
    expected = []
    for image in np.unique(group.images):
        kept = [(group.images != image).all(1) & (classes == c) for c in range(4)]
        expected.append(np.mean([np.average(values[k], weights=weights[k]) for k in kept if k.any()]))
    assert scores_without_each_image(
        group, Ratio((values * weights)[None], weights[None])
    ) / 100 == pytest.approx(expected)


def test_the_margin_over_seeds_is_students():
    values = np.array([1.0, 2.5, 1.2])
    interval = stats.ttest_1samp(values, 0).confidence_interval(0.95)
    assert margin(seed_variance(values)) == pytest.approx((interval.high - interval.low) / 2)


def coverage(image_spread, seed_spread, seeds=3, paired=True, trials=400):
    """How often our interval, and a bootstrap over pairs, hold the true difference of 1; and our power."""
    random = np.random.default_rng(0)
    within = np.array(list(itertools.combinations(range(15), 2)))
    images = np.concatenate([within + 15 * c for c in range(3)])
    count = len(images)
    group = Group(np.arange(count), images[:, 0] // 15, images)
    resampled = random.multinomial(count, np.full(count, 1 / count), 200) / count
    outcomes = []
    for _ in range(trials):
        shared = random.normal(80, 5, 45)[images].mean(1)
        a, b = shared + random.normal(0, 1, (2, seeds, count)) + random.normal(0, seed_spread, (2, seeds, 1))
        a += 1 + random.normal(0, image_spread, 45)[images].sum(1)
        ours = difference(_result(a), _result(b, 0 if paired else 10), group)
        low, high = np.percentile(resampled @ (a - b).mean(0), [2.5, 97.5])
        outcomes.append([abs(ours.mean - 1) <= ours.margin, low <= 1 <= high, not ours.within_noise])
    return np.mean(outcomes, axis=0)


@pytest.mark.parametrize(
    ("image_spread", "seed_spread", "seeds", "paired"),
    [
        (1, 0, 3, True),
        (0, 0.3, 3, True),
        (1, 0.3, 3, True),
        (1, 0.3, 2, True),
        (1, 0.3, 3, False),
        (1, 0, 1, True),
    ],
)
def test_the_interval_holds_its_level_where_a_pair_bootstrap_does_not(
    image_spread, seed_spread, seeds, paired
):
    ours, over_pairs, _ = coverage(image_spread, seed_spread, seeds, paired)
    assert ours >= 0.92  # with three seeds, Satterthwaite's approximation can fall to 93%
    assert over_pairs < 0.7


def test_the_interval_is_not_needlessly_wide():
    ours, _, power = coverage(image_spread=1, seed_spread=0)
    assert ours < 0.98 and power > 0.8


def _marks(*rivals):
    scores, images = [np.array(seeds) for seeds in rivals], Variance(6.25, 60)
    entries = [Entry.over_seeds(seeds) for seeds in scores]
    mark_best(
        entries, lambda best, other: seed_difference(scores[best], scores[other], False, images).within_noise
    )
    return ["best" if entry.best else entry.marks for entry in entries]


def test_two_erratic_seeds_do_not_tie_a_method_with_one_far_above_it():
    bbgm, trust, asar = [89.48, 90.19], [76.47, 78.40], [65.83, 72.06]  # a demo's, at η = 0.3
    assert _marks(asar, bbgm, trust) == ["", "best", ""]
    assert _marks(asar, bbgm) == ["", "best"]


def test_the_marks_stop_at_the_first_rival_that_is_clearly_worse():
    best, equal, close, worse, erratic = [90, 91], [90.02, 90.96], [88, 90], [80, 81], [60, 90]
    assert _marks(erratic, close, best, equal) == ["†", "†", "best", "best"]
    assert _marks(erratic, worse, close, best) == ["", "", "†", "best"]


@pytest.mark.parametrize("seeds", [2, 3])
def test_over_seeds_alone_the_verdict_is_students_or_welchs(seeds):
    for a, b in np.random.default_rng(0).normal([[2], [0]], 1, (100, 2, seeds)):
        expected = stats.ttest_ind(a, b, equal_var=seeds == 2).pvalue > 0.05
        assert seed_difference(a, b, False).within_noise == expected


def verdicts(gap, images, spread_a, spread_b, studies=3000):
    """The share of studies with 3 seeds and 60 images that call one method better. Spreads are in points."""
    random, found = np.random.default_rng(0), []
    for a, b in random.normal(0, [[spread_a], [spread_b]], (studies, 2, 3)):
        estimate = Variance(images**2 * random.chisquare(59) / 59, 59)
        found.append(not seed_difference(a + random.normal(gap, images), b, False, estimate).within_noise)
    return np.mean(found)


@pytest.mark.parametrize(
    ("spreads", "most"),
    [((0, 1, 1), 0.05), ((1, 1, 1), 0.06), ((1, 2, 2), 0.06), ((0, 1, 0), 0.06), ((0.3, 1, 0), 0.085)],
)
def test_equal_methods_are_told_apart_about_as_seldom_as_the_level_says(spreads, most):
    assert 0.02 < verdicts(0, *spreads) < most


def test_three_seeds_separate_a_gap_of_eight_points():
    assert verdicts(8, images=1, spread_a=2, spread_b=2) > 0.88


def _folder(path, **summary):
    runs = MadeUpRuns(path)
    runs.dataset("d", **summary)
    runs.matching("d", "good", 0.9)
    runs.matching("d", "twin", 0.9)
    runs.matching("d", "poor", 0.5, seeds=[0])
    runs.matching("d", "broken", problem="it raised KeyError")
    for variant, noise in itertools.product(["", "less"], [0.0, 0.3]):
        runs.matching("d", "good", experiment="ablation", variant=variant, noise=noise)
    runs.report()
    return path


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return _folder(tmp_path_factory.mktemp("results"))


def test_verdicts_overall_and_by_difficulty(results):
    text = compare("poor", "good", results, None)
    assert "Verdict: good is better" in text and "One seed" in text
    assert [line.split()[0] for line in text.splitlines() if "B is better" in line] == [
        "all",
        "easy",
        "medium",
        "hard",
    ]
    assert "Verdict: within noise" in compare("good", "twin", results, "d")
    assert "Verdict: within noise (0.00 ± 0.00" in compare("good", "good", results, "d")


def test_each_shared_setting_is_compared_unless_one_is_chosen(results):
    assert compare("good", "good (less)", results, None, "ablation").count("Verdict:") == 2
    assert compare("good", "good (less)", results, None, "ablation", 0.3).count("Verdict:") == 1


def test_other_folders(results, tmp_path):
    other = _folder(tmp_path / "a:b")
    assert "Verdict: good is better" in compare("good", f"{other}:poor", results, None)
    assert compare("good", str(other), results, None).count("Verdict:") == 1
    both = compare(str(results), str(other), tmp_path / "absent", None)
    assert both.count("Verdict: within noise") == 3 and "broken was not run" in both


def test_different_pairs_are_refused(results, tmp_path):
    with pytest.raises(OtgmError, match="different pairs of d"):
        compare("good", f"{_folder(tmp_path, pairs_hash='other')}:good", results, None)


def test_one_pair_is_too_little_to_tell(tmp_path):
    assert "Verdict: too few images" in compare(
        "good", "poor", _folder(tmp_path, classes=["c"], images=2), None
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("god", None), "no method 'god'.*It has: good, twin, poor, broken"),
        (("twin", "e"), "no data set 'e'"),
        (("twin", None, "noise"), "no experiment 'noise'"),
        (("twin", None, "ari"), "no experiment 'ari'"),
        (("twin", None, "accuracy", 0.5), "no noise rate"),
        (("broken", None), "broken was not run. it raised KeyError"),
        (("no/where:good", None), "neither a method"),
    ],
)
def test_bad_input_is_named(results, arguments, message):
    with pytest.raises(OtgmError, match=message):
        compare("good", arguments[0], results, *arguments[1:])


@pytest.mark.parametrize(
    ("content", "message"), [(None, "not a results folder"), ('{"format": 9}', "newer otgm")]
)
def test_a_folder_without_readable_cells_is_named(tmp_path, content, message):
    if content:
        (tmp_path / "cells.json").write_text(content)
    with pytest.raises(OtgmError, match=message):
        compare("a", "b", tmp_path, None)
