"""Which objects are paired, for training and for the test. Every draw is seeded by names alone."""

import zlib
from collections import Counter, defaultdict

import numpy as np
from scipy import sparse

from otgm.data.collection import Annotated, Collection, Pair, Protocol

MAX_TRAINING_PAIRS = 20_000  # per class, where the set lists none
BLOCK = 3_000  # a larger class is paired within random blocks of at most this many objects


def seeded(*names: str) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(name.encode()) for name in names])


def by_category(objects: list[Annotated], split: str) -> dict[str, list[Annotated]]:
    members = defaultdict(list)
    for item in objects:
        if item.split == split:
            members[item.category].append(item)
    return dict(sorted(members.items()))


def choose_pairs(collection: Collection, split: str, protocol: Protocol) -> tuple[list[Pair], Counter[str]]:
    """The pairs of one split, class by class, and the counts of those left out."""
    testing = split == "test"
    too_few = (
        f"{'test' if testing else 'training'} pairs that share fewer than {protocol.min_shared} keypoints"
    )
    chosen: list[Pair] = []
    dropped: Counter[str] = Counter()
    for category, everyone in by_category(collection.objects, split).items():
        random = seeded(split, "" if collection.nameless else category)
        members = [item for item in everyone if len(item.keypoints) >= protocol.min_points]
        dropped[f"objects with fewer than {protocol.min_points} points"] += len(everyone) - len(members)
        if not members:
            continue
        if collection.pairs is not None:
            names = {item.name: item.keypoints.keys() for item in members}
            listed = [pair for pair in collection.pairs if pair.source in names and pair.target in names]
            distinct = merge_directions(listed) if testing and not protocol.repeats else listed
            usable = [p for p in distinct if len(names[p.source] & names[p.target]) >= protocol.min_shared]
            dropped["test pairs that repeat another in the opposite direction"] += len(listed) - len(distinct)
            dropped[too_few] += len(distinct) - len(usable)
            kept = _sample(len(usable), collection.test_pairs if testing else None, random)
            chosen += [usable[index] for index in kept]
        else:
            limit = collection.test_pairs if testing else MAX_TRAINING_PAIRS
            rows, unusable = _all_pairs(members, protocol.min_shared, random)
            dropped[too_few] += unusable
            if testing and protocol.repeats and len(rows):
                rows = rows[random.integers(len(rows), size=limit)]
            rows = random.permuted(rows[_sample(len(rows), limit, random)], axis=1)  # either may be first
            chosen += [Pair(members[source].name, members[target].name) for source, target in rows.tolist()]
    return chosen, dropped


def merge_directions(pairs: list[Pair]) -> list[Pair]:
    """The first listed direction of each pair."""
    first: dict[frozenset[str], Pair] = {}
    for pair in pairs:
        first.setdefault(frozenset((pair.source, pair.target)), pair)
    return list(first.values())


def _sample(count: int, limit: int | None, random: np.random.Generator) -> np.ndarray:
    if limit is None or count <= limit:
        return np.arange(count)
    return np.sort(random.choice(count, limit, replace=False))


def _all_pairs(
    members: list[Annotated], min_shared: int, random: np.random.Generator
) -> tuple[np.ndarray, int]:
    """Positions (P, 2) of the unordered pairs that share enough keypoints, and the count of the others."""
    owners = np.repeat(np.arange(len(members)), [len(item.keypoints) for item in members])
    names, labels = np.unique([name for item in members for name in item.keypoints], return_inverse=True)
    has = sparse.csr_array((np.ones(len(owners), np.int16), (owners, labels)), (len(members), len(names)))
    found, candidates = [], 0
    for block in np.array_split(random.permutation(len(members)), -(-len(members) // BLOCK)):
        block = np.sort(block).astype(np.int32)
        shared = (has[block] @ has[block].T).toarray()
        found.append(block[np.argwhere(np.triu(shared >= min_shared, k=1))])
        candidates += len(block) * (len(block) - 1) // 2
    usable = np.concatenate(found)
    return usable, candidates - len(usable)
