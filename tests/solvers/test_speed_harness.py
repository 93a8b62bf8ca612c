"""The rules of the speed benchmark, on made-up solvers that advance a made-up clock."""

import runpy
import time
from pathlib import Path

import pytest

HARNESS = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "harness.py"))


@pytest.fixture
def race(monkeypatch):
    """Each side needs some number of steps at its one good epsilon. The peer is half as fast."""
    now = [0.0]
    monkeypatch.setattr(time, "process_time", lambda: now[0])

    def solver(needed, good_epsilon, seconds):
        def solve(epsilon, steps):
            now[0] += steps * seconds
            return float(steps >= needed and epsilon == good_epsilon)

        return HARNESS["Solver"]("solver", solve, {"steps": (1, 2, 3, 5)}, {"epsilon": (0.1, 0.5)})

    return lambda ours, peer: HARNESS["compare"](solver(ours, 0.1, 0.01), [solver(peer, 0.5, 0.02)], float)


def test_each_side_gets_its_own_fastest_good_setting(race):
    row = race(2, 3)
    assert (row["ours_setting"], row["peer_setting"]) == ("epsilon=0.1 steps=2", "epsilon=0.5 steps=3")
    assert (row["ours_s"], row["peer_s"]) == pytest.approx((0.02, 0.06))


@pytest.mark.parametrize(
    ("needed", "note"), [((9, 2), "(ours)"), ((2, 9), "(peer)"), ((1, 2), "one iter"), ((2, 1), "one iter")]
)
def test_a_miss_or_an_easy_problem_gives_no_ratio(race, needed, note):
    row = race(*needed)
    assert note in row["note"] and "ours_s" not in row
