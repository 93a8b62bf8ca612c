"""A user's annotation file in any of its formats, with its images found and its positions checked."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from PIL import Image

from otgm.data.collection import Annotated
from otgm.data.images import open_rgb, sizes_of
from otgm.datasets.formats import coco, deeplabcut, deeplabcut_project, keypoint_rows, tps, wide
from otgm.datasets.formats.image_search import find_images
from otgm.datasets.formats.label_file import LabelFile
from otgm.datasets.plausibility import Sizes, plausible
from otgm.errors import OtgmError

MAX_BYTES = 300_000_000

Watch = Callable[[Path], None]


@dataclass(frozen=True)
class Labels:
    file: LabelFile
    objects: list[Annotated]  # in the file's order, with y pointing down
    picture: Callable[[str], Image.Image]  # from an object's `image`

    @property
    def names(self) -> list[str]:
        """Of the keypoints, in the file's order."""
        return list(
            dict.fromkeys([*self.file.names, *(name for item in self.objects for name in item.keypoints)])
        )


def read_labels(
    path: Path, origin: str = "top", watch: Watch = lambda _: None, image_folders: Sequence[Path] = ()
) -> Labels:
    """`origin` is where a wide table's y starts. `image_folders` are searched last for the images."""
    try:
        file = _read(path, watch)
        file.dropped["objects without keypoints"] += sum(not item.keypoints for item in file.objects)
        file.objects = [item for item in file.objects if item.keypoints]
        find_images(file, image_folders)
        sizes, unturned = _measure_images(file, watch)
    except OSError as error:
        raise OtgmError(f"{path}: {error.filename!s:.200} cannot be read: {error.strerror}.") from None
    if file.y_from_bottom or (file.y_unstated and origin == "bottom"):
        file.objects = [_from_top(item, sizes[item.image][1]) for item in file.objects]
    elif file.y_unstated:
        file.notes.append(
            f"{path.name} doesn't say where y starts, and the top was taken. For TPS's y, give `bottom` as "
            "its origin."
        )

    def picture(image: str) -> Image.Image:
        return open_rgb(file.root / image, upright=image not in unturned)

    return Labels(file, plausible(file, sizes), picture)


def _read(path: Path, watch: Watch) -> LabelFile:
    if path.is_dir() or (path.name.lower() == deeplabcut_project.CONFIG and path.is_file()):
        return deeplabcut_project.read(path if path.is_dir() else path.parent, watch)
    watch(path)
    if not path.is_file():
        raise OtgmError(f"The annotation file {path} does not exist.")
    if path.stat().st_size > MAX_BYTES:
        raise OtgmError(
            f"{path} is over {MAX_BYTES // 10**6} MB, the limit for annotations. Use a part of it."
        )
    if path.suffix.lower() in (".h5", ".xls", ".xlsx", ".xml", ".zip"):
        raise OtgmError(f"{path} is neither CSV, TPS nor COCO's JSON. Save or export it as one of those.")
    if path.suffix.lower() == ".json":
        return coco.read(path)
    for kind in tps, deeplabcut, wide:
        if kind.recognises(path):
            return kind.read(path)
    return keypoint_rows.read(path)


def _from_top(item: Annotated, height: int) -> Annotated:
    """Rounded, so that the subtraction leaves no trace in a position that is written out again."""
    return replace(
        item, keypoints={name: (x, round(height - y, 9)) for name, (x, y) in item.keypoints.items()}
    )


def _measure_images(file: LabelFile, watch: Watch) -> tuple[Sizes, set[str]]:
    """The size at which each image was labelled, and the images that were labelled without being turned."""
    sizes: Sizes = {}
    unturned = set()
    for item in file.objects:
        if item.image in sizes:
            continue
        path = file.root / item.image
        if not path.is_file():
            raise OtgmError(f"{file.path}, {item.name}: there is no image {item.image!r} in {file.root}.")
        watch(path)
        upright, stored = sizes_of(path)
        size = sizes[item.image] = file.stated_sizes.get(item.image, upright)
        if size not in (upright, stored):
            raise OtgmError(
                f"{file.path} gives {item.image} {size[0]}×{size[1]} pixels, but it has "
                f"{upright[0]}×{upright[1]}. Was it resized or turned after it was labelled?"
            )
        if size != upright:
            unturned.add(item.image)
    return sizes, unturned
