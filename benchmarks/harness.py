"""What the cases share: timing, the choice of the peer's best setting, and planted graphs."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.spatial import Delaunay

SIZES = [(8, 10), (8, 20), (512, 10), (512, 20)]  # batch × nodes
FEWEST_PROBLEMS = 128  # small batches are repeated, or their quality would be mostly chance
GOOD_QUALITY = 0.97
ROUNDS = 3
ROUND_SECONDS = 0.1


def cpu_seconds(work: Callable[[], Any]) -> float:
    """The shortest of as many calls as fit in a round. CPU time, so that other jobs matter less."""
    times: list[float] = []
    while sum(times) < ROUND_SECONDS:
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return min(times)


def compare(
    case: str, ours: Callable[[], Any], peers: dict[str, Callable[[], Any]], quality: Callable[[Any], float]
) -> dict:
    """Time `ours` against the fastest of the `peers` of good quality, or against the best if none is good."""
    qualities, seconds = {}, {}
    for name, peer in peers.items():
        start = time.process_time()
        answer = peer()
        seconds[name], qualities[name] = time.process_time() - start, quality(answer)
    good = [name for name in peers if qualities[name] >= min(GOOD_QUALITY, max(qualities.values()))]
    name = min(good, key=lambda name: min(seconds[name], cpu_seconds(peers[name]))) if good[1:] else good[0]
    ours_quality = quality(ours())
    # Taking turns spreads any change of the machine's speed over both.
    ours_s, peer_s = np.min([(cpu_seconds(ours), cpu_seconds(peers[name])) for _ in range(ROUNDS)], axis=0)
    return {
        "case": case,
        "peer": name,
        "ours_s": ours_s,
        "peer_s": peer_s,
        "ours_quality": ours_quality,
        "peer_quality": qualities[name],
    }


def compare_in_batches(
    case: str, batches: list, ours: Callable, peers: dict[str, Callable], decode: Callable, truth: np.ndarray
) -> dict:
    """`compare` for solvers of one batch. Times are per batch; quality is the share of `truth` recovered."""

    def on_all(solve: Callable) -> Callable[[], list]:
        return lambda: [solve(*batch) for batch in batches]

    def recovered(answers: list) -> float:
        return float((np.concatenate([decode(answer) for answer in answers]) == truth).mean())

    row = compare(case, on_all(ours), {name: on_all(peer) for name, peer in peers.items()}, recovered)
    return row | {column: row[column] / len(batches) for column in ("ours_s", "peer_s")}


def delaunay_edges(points: np.ndarray) -> np.ndarray:
    starts, neighbours = Delaunay(points).vertex_neighbor_vertices
    return np.c_[np.repeat(np.arange(len(points)), np.diff(starts)), neighbours]


def planted_matchings(rng: np.random.Generator, problems: int, nodes: int) -> np.ndarray:
    return rng.permuted(np.tile(np.arange(nodes), (problems, 1)), axis=1)


def noisy_copy(rng: np.random.Generator, values: np.ndarray, truth: np.ndarray, noise: float) -> np.ndarray:
    """`values` (B,n,d) with row i moved to row truth[i], plus Gaussian noise."""
    moved = np.take_along_axis(values, truth.argsort(1)[:, :, None], axis=1)
    return moved + rng.normal(0, noise, values.shape)
