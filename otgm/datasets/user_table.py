"""A user's own keypoint set, for matching: an annotation file and its images."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from PIL import Image

from otgm.data.collection import Annotated, Collection
from otgm.data.pairs import by_category
from otgm.data.splits import set_aside
from otgm.data.videos import find_videos, frames_to_test, with_scenes
from otgm.datasets.formats.label_file import LabelFile
from otgm.datasets.labels import Labels, read_labels
from otgm.datasets.raw import Raw
from otgm.errors import OtgmError

TEST_SHARE = 1 / 3


def labels(raw: Raw) -> Labels:
    found = read_labels(raw.path, raw.origin, raw.watch)
    if raw.origin == "bottom" and not (found.file.y_unstated or found.file.y_from_bottom):
        raise OtgmError(f"`origin` is for wide tables. In the format of {raw.path}, y starts at the top.")
    return found


def load(raw: Raw) -> Collection:
    return as_collection(labels(raw))


def as_collection(found: Labels) -> Collection:
    objects, file = found.objects, found.file
    unsplit = any(not item.split for item in objects)
    if unsplit:
        objects = _split(objects, file, found.picture)
    return Collection(
        _named(objects),
        found.picture,
        test_pairs=100,
        dropped=file.dropped,
        notes=file.notes,
        nameless=unsplit and len({item.category for item in objects}) == 1,
        videos=file.videos,
    )


def _split(
    objects: list[Annotated], file: LabelFile, picture: Callable[[str], Image.Image]
) -> list[Annotated]:
    # A class of under four images cannot fill both parts with pairs, and trains.
    classes = {
        name: own for name, own in by_category(objects, "").items() if len({o.image for o in own}) >= 4
    }
    images = sorted({item.image for item in objects})
    videos = find_videos(images, file.videos, picture)
    if videos:
        tested = frames_to_test(classes, videos, TEST_SHARE)
        is_cut = any(0 < len(tested.intersection(frames)) < len(frames) for frames in videos.values())
        taken = "The last third of a video is" if is_cut else "Whole videos, drawn with a fixed seed, are"
        how = f"The file has no split, and its images are frames of video. {taken} for the test"
    else:
        tested = set_aside(classes, TEST_SHARE, "split")
        how = (
            "The file has no split. A third of each class's images was drawn for the test, with a fixed seed"
        )
    file.notes.append(f"{how}: {len(tested):,} of {len(images):,}.")
    objects = [replace(item, split="test" if item.image in tested else "train") for item in objects]
    return with_scenes(objects, videos) if videos else objects


def _named(objects: list[Annotated]) -> list[Annotated]:
    """The first object of an image takes its name, and the others a number too."""
    seen: Counter[str] = Counter()
    named = []
    for item in sorted(objects, key=lambda item: (item.split != "train", item.category, item.box or ())):
        seen[item.image] += 1
        named.append(
            replace(item, name=item.image if seen[item.image] == 1 else f"{item.image}#{seen[item.image]}")
        )
    return named
