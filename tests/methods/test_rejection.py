"""The decoder and the fitted threshold, against brute force."""

import json
from dataclasses import asdict
from itertools import product

import numpy as np
import pytest
import torch
from random_graphs import random_batch

from otgm.api import Matcher
from otgm.errors import OtgmError
from otgm.methods.rejection import Rejection, checked_scores, decode, fit_rejection, gives_scores
from otgm.nn.contrastive import ContrastiveMatcher
from otgm.nn.encoder import Encoder


class Given(Matcher):
    def __init__(self, given):
        super().__init__(None, None)
        self.given = given

    def scores(self, batch):
        return self.given


def best_matching(scores, threshold):
    """By trying every partial matching."""
    matchings = [
        partners
        for partners in product(range(-1, scores.shape[1]), repeat=len(scores))
        if len(set(partners) - {-1}) == sum(j >= 0 for j in partners)
    ]
    return max(
        matchings, key=lambda each: sum(scores[i, j] - threshold for i, j in enumerate(each) if j >= 0)
    )


def planted(pairs, seed=0):
    """Pairs of 6 and 5 keypoints that share up to 4, whose scores are a little higher."""
    random = np.random.default_rng(seed)
    truth, scores = np.full((pairs, 6), -1), random.normal(size=(pairs, 6, 5))
    for pair in range(pairs):
        rows, columns = (random.permutation(size)[: pair % 5] for size in (6, 5))
        truth[pair, rows] = columns
        scores[pair, rows, columns] += 2.5
    return torch.tensor(scores), random_batch([6] * pairs, [5] * pairs), truth


def mean_f1(scores, batch, truth, threshold):
    total = 0
    for found, true in zip(decode(scores, batch, threshold).view(truth.shape).tolist(), truth, strict=True):
        found, true = ({(i, j) for i, j in enumerate(side) if j >= 0} for side in (found, true))
        total += 2 * len(found & true) / (len(found) + len(true)) if found else 0
    return total / len(truth)


@pytest.mark.parametrize("threshold", [-5, -0.3, 0.4, 5])
def test_the_decoder_is_exact(threshold):
    torch.manual_seed(0)
    sizes = list(product(range(1, 5), repeat=2))
    batch, scores = random_batch(*zip(*sizes, strict=True)), torch.randn(len(sizes), 4, 4)
    scores[torch.rand_like(scores) < 0.2] = -torch.inf
    expected = [
        j
        for own, (n, m) in zip(scores.numpy(), sizes, strict=True)
        for j in best_matching(own[:n, :m], threshold)
    ]
    assert decode(scores, batch, threshold).tolist() == expected


@pytest.mark.parametrize(
    "form",
    [
        lambda scores: scores,
        lambda scores: 1e-9 * scores - 1e-6,
        lambda scores: (20 * scores).log_softmax(2),
        lambda scores: (3 * scores).exp(),
        lambda scores: scores.masked_fill(scores < 0.5, -1e30),
        lambda scores: scores.masked_fill(scores < 0.5, -torch.inf),
    ],
    ids=["plain", "tiny", "logarithms", "heavy tail", "huge negatives", "ruled out"],
)
def test_no_threshold_beats_the_fitted_one_whatever_the_scale(form):
    scores, batch, truth = planted(20)
    scores = form(scores)
    fitted = fit_rejection(Given(scores), [batch], truth.ravel())
    rivals = scores[scores > -1e20].unique()[-250:].tolist()
    best = max(mean_f1(scores, batch, truth, rival) for rival in rivals)
    assert mean_f1(scores, batch, truth, fitted.threshold) > best - 0.01


def test_nothing_is_rejected_where_every_keypoint_has_a_partner():
    scores, batch = torch.tensor([[[9.0, 5], [5, 2]]]), random_batch([2], [2])
    fitted = fit_rejection(Given(scores), [batch], [0, 1])
    assert decode(scores, batch, fitted.threshold).tolist() == [0, 1]


def test_confidence_rises_and_is_calibrated_on_other_pairs():
    scores, batch, truth = planted(150)
    fitted = fit_rejection(Given(scores), [batch], truth.ravel())
    fitted = Rejection(**json.loads(json.dumps(asdict(fitted), allow_nan=False)))
    curve = fitted.confidence(np.linspace(-10, 10, 200))
    assert 0 < curve[0] < 0.5 < 0.85 < curve[-1] < 1
    assert (np.diff(curve) >= 0).all()
    scores, batch, truth = planted(400, seed=1)
    found = decode(scores, batch, fitted.threshold).numpy()
    chance = fitted.confidence(scores.flatten(0, 1)[found >= 0, found[found >= 0]])
    right = (found == truth.ravel())[found >= 0]
    for part in np.array_split(chance.argsort(), 3):
        assert chance[part].mean() == pytest.approx(right[part].mean(), abs=0.1)


@pytest.mark.parametrize("value", [0.0, -torch.inf])
def test_scores_that_say_nothing_still_give_a_finite_threshold(value):
    scores, batch, truth = planted(5)
    fitted = fit_rejection(Given(torch.full_like(scores, value)), [batch], truth.ravel())
    assert np.isfinite([fitted.threshold, *fitted.confidence([-1, 1])]).all()


def test_without_held_out_pairs_there_is_a_clear_error():
    with pytest.raises(OtgmError, match="no held-out pair"):
        fit_rejection(Given(None), [], [])


def test_nan_is_refused_among_real_keypoints_only():
    batch, scores = random_batch((2, 1), (1, 2)), torch.zeros(2, 2, 2)
    scores[0, :, 1] = torch.nan
    assert checked_scores(Given(scores), batch).isfinite().sum() == 4
    scores[1, 0, 1] = torch.nan
    with pytest.raises(OtgmError, match="NaN"):
        checked_scores(Given(scores), batch)


@pytest.mark.parametrize(
    ("base", "members", "expected"),
    [
        (Matcher, {}, False),
        (Matcher, {"predict": lambda self, batch: 0}, False),
        (Matcher, {"scores": lambda self, source, target: 0}, False),
        (ContrastiveMatcher, {}, True),
        (ContrastiveMatcher, {"predict": lambda self, batch: 0}, False),
        (ContrastiveMatcher, {"predict": lambda self, batch: 0, "scores": lambda self, batch: 0}, True),
    ],
)
def test_which_methods_give_scores(base, members, expected):
    child = type("Child", (type("Parent", (base,), members),), {})
    assert gives_scores(child(Encoder(6, 6, 8, 0.0), None)) is expected
