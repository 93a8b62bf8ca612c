"""Finding the images of an annotation file whose paths were written on another machine."""

import os
import posixpath
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from urllib.parse import unquote

from otgm.data.images import SUFFIXES
from otgm.datasets.formats.label_file import LabelFile, image_path
from otgm.errors import OtgmError

_FOREIGN = re.compile(r"/|\.\./|\w+:/")  # how an absolute path, a way up, a drive or a URL starts
_LOCAL_FILE = re.compile(r"\?d=")  # Label Studio serves /data/local-files/?d=<path>


def usual_places(path: Path) -> list[tuple[Path, str]]:
    """Where the common tools put the images of this file: the export's root, and the way from there."""
    words = path.stem.split("_")  # person_keypoints_val2017.json describes val2017
    subsets = ["_".join(words[start:]) for start in range(len(words))]
    folders = []
    for subset in subsets:
        folders += [f"images/{subset}/", f"{subset}/"]
    folders += ["images/", "data/"]
    here, above = path.parent, path.absolute().parent.parent
    places = [(here, "")]
    for root in here, above:
        places += [(root, folder) for folder in folders]
    # PoseTrack and UBody have a folder of annotations for each subset or scene.
    return [*places, (above, ""), (above.parent, ""), (above.parent, "images/")]


def find_images(file: LabelFile, further: Sequence[Path] = ()) -> None:
    """Give each object the path at which its image lies. One that is nowhere keeps its path.

    A relative path is taken at its word, unless no path of the file leads anywhere: a picture of the same
    name in another folder is most likely another picture. The `further` folders are searched last.
    """
    written = list(dict.fromkeys(item.image for item in file.objects))
    missing = [image for image in written if not (file.root / image).is_file()]
    search = _Search(file, further)
    found: dict[str, str] = {}
    for image in missing:
        anywhere = len(missing) == len(written) or bool(_FOREIGN.match(image))
        path = search.find(image, anywhere)
        if path:
            found[image] = _relative(path, file.root)
    if not found:
        return
    owners: dict[str, str] = {}
    for image in written:
        owner = owners.setdefault(found.get(image, image), image)
        if owner != image:
            raise OtgmError(
                f"{file.path} names both {owner} and {image}, but there is only {found.get(image, image)}. "
                "Write one path for one image, and keep different images in the folders that they name."
            )
    first = next(iter(found))
    file.notes.append(
        f"Images that are not at their paths, and were found by name: {len(found):,}. "
        f"The first, {first}, is {found[first]}."
    )
    file.objects = [replace(item, image=found.get(item.image, item.image)) for item in file.objects]
    file.stated_sizes = {found.get(image, image): size for image, size in file.stated_sizes.items()}
    file.videos = {found.get(image, image): video for image, video in file.videos.items()}
    file.specimens = {found.get(image, image): keys for image, keys in file.specimens.items()}


class _Search:
    """Each folder is listed once, since a file may name 100,000 images."""

    def __init__(self, file: LabelFile, further: Sequence[Path]) -> None:
        self.file, self.further = file, list(further)
        self.listing = cache(_listing)
        self.folders_like = cache(self._folders_like)

    def find(self, image: str, anywhere: bool) -> Path | None:
        for spelt in dict.fromkeys([image, _from_url(image)]):
            folder, name = posixpath.split(spelt)
            groups = [*self.folders_like(folder), self.further] if anywhere else [[self.file.root / folder]]
            for candidates in groups:
                paths = []
                for candidate in candidates:
                    paths += self.listing(candidate).get(_spelling(name), [])
                paths = [path for path in paths if path.name == name] or paths
                if len(paths) > 1:
                    raise OtgmError(
                        f"{self.file.path} names {image}, which may be {paths[0]} or {paths[1]}. "
                        "Move the wrong one away."
                    )
                if paths:
                    return paths[0]
        return None

    def _folders_like(self, written: str) -> list[list[Path]]:
        """The folders whose paths end as this one does, in groups from the longest likeness to none."""
        parts = [part for part in written.split("/") if part not in ("", "..")]
        above = self.file.path.absolute().parent.parent
        groups = []
        for start in range(len(parts) + 1):
            group = {}
            for root, way in usual_places(self.file.path):
                folder = root.joinpath(way, *parts[start:])
                # A bare name says too little about a picture that lies outside the export.
                if folder not in (above, above.parent) and folder.is_dir():
                    group[folder.resolve()] = folder
            groups.append(list(group.values()))
        return groups


def _relative(path: Path, root: Path) -> str:
    if not path.absolute().is_relative_to(root.absolute()):
        path, root = path.parent.resolve() / path.name, root.resolve()  # ".." leads out of a link's target
    return Path(os.path.relpath(path, root)).as_posix()


def _listing(folder: Path) -> dict[str, list[Path]]:
    files: dict[str, list[Path]] = {}
    if folder.is_dir():
        for path in sorted(folder.iterdir()):
            files.setdefault(_spelling(path.name), []).append(path)
            if path.suffix.lower() in SUFFIXES:  # a specimen's id is often its file's name without the suffix
                files.setdefault(_spelling(path.stem), []).append(path)
    return files


def _spelling(name: str) -> str:
    """Windows and macOS find a file whatever its case, and macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", name).casefold()


def _from_url(image: str) -> str:
    return image_path(unquote(_LOCAL_FILE.sub("", image).partition("?")[0]))
