"""From a loader's objects to the files of `otgm.data.prepared`."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from tqdm import tqdm

from otgm.data.collection import Annotated, Collection, Pair, Protocol
from otgm.data.images import crop_to_frame
from otgm.data.pairs import choose_pairs, deformation, seeded, terciles, validation_objects
from otgm.data.prepared import DIFFICULTIES, FrozenPairs, TrainingSet, write_csv
from otgm.errors import OtgmError
from otgm.nn.frame import FRAME, MAX_KEYPOINTS
from otgm.store.files import FORMAT_VERSION, replacing, write_json

GROUP_NAMES = ("all", *DIFFICULTIES)


def freeze(dataset: str, collection: Collection, protocol: Protocol, fold: int | None, folder: Path) -> dict:
    """Write the prepared set into `folder`, and return its summary."""
    objects = collection.objects
    if fold is not None:
        objects, protocol = validation_objects(objects, fold), replace(protocol, repeats=False)
    _check(dataset, objects)
    # Training objects come first, so that nothing in train.npz moves with the test data.
    objects = sorted(objects, key=lambda item: (item.split != "train", item.category, item.name))
    collection = replace(collection, objects=objects)
    training_pairs, unused_training = choose_pairs(collection, "train", protocol)
    test_pairs, unused_test = choose_pairs(collection, "test", protocol)
    split = "test" if fold is None else "validation"
    for part, pairs in ("training", training_pairs), (split, test_pairs):
        if not pairs:
            raise OtgmError(
                f"{dataset} has no {part} pairs: it needs two {part} objects of one class that share "
                f"at least {protocol.min_shared} keypoints."
            )

    objects = _write_crops(collection, folder / "crops.npy")
    _write_objects(objects, folder)
    training = _training_set([item for item in objects if item.split == "train"], training_pairs)
    with replacing(folder / "train.npz") as path:
        training.save(path)
    pairs_hash = _write_test(objects, test_pairs, folder)

    classes = sorted({item.category for item in objects})
    tested = {pair.source for pair in test_pairs}
    scored = sorted({item.category for item in objects if item.name in tested})
    notes = list(collection.notes)
    if unscored := len(classes) - len(scored):
        notes.append(f"{unscored} of {len(classes)} classes have no {split} pairs.")
    summary = {
        "format": FORMAT_VERSION,
        "dataset": dataset,
        "protocol": protocol.name,
        "averaging": protocol.averaging,
        "difficulty": collection.difficulty,
        "split": split,
        "classes": scored,
        "objects": {"train": len(training.objects), "test": len(objects) - len(training.objects)},
        "train_pairs": len(training_pairs),
        "test_pairs": len(test_pairs),
        "dropped": dict(collection.dropped + unused_training + unused_test),
        "pairs_hash": pairs_hash,
        "notes": notes,
    }
    write_json(folder / "summary.json", summary)
    return summary


def _check(dataset: str, objects: list[Annotated]) -> None:
    for item in objects:
        if item.category.lower() in GROUP_NAMES:
            raise OtgmError(
                f"{dataset} has a class named {item.category!r}. Rename it: the results use "
                f"{', '.join(GROUP_NAMES)} for groups of pairs."
            )
        if len(item.keypoints) > MAX_KEYPOINTS:
            raise OtgmError(
                f"{item.name} of {dataset} has {len(item.keypoints)} keypoints; the limit is {MAX_KEYPOINTS}."
            )
        if not np.isfinite(list(item.keypoints.values())).all():
            raise OtgmError(f"{item.name} of {dataset} has a keypoint whose position is not a number.")


def _write_crops(collection: Collection, path: Path) -> list[Annotated]:
    """Store each object's crop, and return the objects with their keypoints in its frame, sorted by name."""
    picture = lru_cache(maxsize=1)(collection.picture)
    framed = []
    shape = (len(collection.objects), FRAME, FRAME, 3)
    # Appended, not mapped: memory stays flat, and a full disk is an error, not SIGBUS.
    with replacing(path) as partial, partial.open("wb") as stream:
        np.lib.format.write_array_header_1_0(stream, {"descr": "|u1", "fortran_order": False, "shape": shape})
        for item in tqdm(collection.objects, desc="crops", mininterval=5, delay=5):
            names, image = sorted(item.keypoints), picture(item.image)
            points = np.array([item.keypoints[name] for name in names])
            try:
                crop, points = crop_to_frame(image, item.box, points)
            except OtgmError as error:
                raise OtgmError(f"{item.name}: {error}") from None
            stream.write(crop.tobytes())
            framed.append(replace(item, keypoints=dict(zip(names, map(tuple, points), strict=True))))
    return framed


def _write_objects(objects: list[Annotated], folder: Path) -> None:
    rows = ((item.name, item.image, item.category, item.split) for item in objects)
    write_csv(folder / "objects.csv", ("name", "image", "category", "split"), rows)
    keypoints = ((row, name, *xy) for row, item in enumerate(objects) for name, xy in item.keypoints.items())
    write_csv(folder / "annotations.csv", ("object", "keypoint", "x", "y"), keypoints)


def _offsets(sizes: Iterable[int]) -> np.ndarray:
    return np.cumsum([0, *sizes], dtype=np.int64)


def _training_set(objects: list[Annotated], pairs: list[Pair]) -> TrainingSet:
    position = {item.name: row for row, item in enumerate(objects)}
    numbers: dict[str, dict[str, int]] = {item.category: {} for item in objects}
    labels = []
    for item in objects:
        known = numbers[item.category]
        labels += [known.setdefault(name, len(known)) for name in item.keypoints]
    return TrainingSet(
        objects=np.arange(len(objects)),
        category=np.unique([item.category for item in objects], return_inverse=True)[1],
        offsets=_offsets(len(item.keypoints) for item in objects),
        labels=np.array(labels),
        points=np.array([point for item in objects for point in item.keypoints.values()], np.float32),
        pairs=np.array([(position[pair.source], position[pair.target]) for pair in pairs]),
    )


def _write_test(objects: list[Annotated], pairs: list[Pair], folder: Path) -> str:
    """Store the shared keypoints of each pair, shuffled on each side, and return the hash of it all."""
    position = {item.name: row for row, item in enumerate(objects)}
    rows = np.array([(position[pair.source], position[pair.target]) for pair in pairs])
    random = seeded("shuffle")
    digest = hashlib.sha256()
    sources, targets, truth, deformations = [], [], [], []
    for first, second in ((objects[source], objects[target]) for source, target in rows):
        shared = [name for name in first.keypoints if name in second.keypoints]
        source_order, target_order = random.permutation(len(shared)), random.permutation(len(shared))
        sources.append(np.array([first.keypoints[shared[index]] for index in source_order], np.float32))
        targets.append(np.array([second.keypoints[shared[index]] for index in target_order], np.float32))
        truth.append(np.argsort(target_order)[source_order])
        deformations.append(deformation(sources[-1], targets[-1][truth[-1]]))
        digest.update(f"{first.name}\n{second.name}\n{truth[-1].tolist()}\n".encode())
        digest.update(np.stack([sources[-1], targets[-1]]).astype("<f4").tobytes())

    frozen = FrozenPairs(
        rows[:, 0], rows[:, 1], _offsets(map(len, truth)), np.concatenate(sources), np.concatenate(targets)
    )
    with replacing(folder / "test.npz") as path:
        frozen.save(path)
    with replacing(folder / "truth.npy") as path:
        np.save(path, np.concatenate(truth))
    # A set's own difficulty overrides the derived one.
    table = [
        {"source": source, "target": target, "category": objects[source].category}
        | {"difficulty": DIFFICULTIES[tercile]}
        | pair.groups
        for pair, (source, target), tercile in zip(pairs, rows, terciles(deformations), strict=True)
    ]
    write_csv(folder / "pairs.csv", list(table[0]), (list(row.values()) for row in table))
    return digest.hexdigest()[:16]
