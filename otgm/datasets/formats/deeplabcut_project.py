"""A DeepLabCut project's folder: `config.yaml`, and labels in `labeled-data/<video>/` for each video."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import yaml

from otgm.datasets.formats import deeplabcut
from otgm.datasets.formats.image_search import find_images
from otgm.datasets.formats.label_file import LabelFile, image_path, require_within_limit
from otgm.errors import OtgmError

CONFIG, FRAMES = "config.yaml", "labeled-data"


def read(project: Path, watch: Callable[[Path], None]) -> LabelFile:
    """The config's `project_path` is not read, since it is wrong once a project has been copied."""
    merged = LabelFile(project, project, [], Counter())
    for path in _label_files(project, watch):
        watch(path)
        file = deeplabcut.read(path)
        find_images(file)
        place = path.relative_to(project).as_posix()
        for item in file.objects:
            image = image_path(os.path.relpath(file.root / item.image, project))
            merged.objects.append(replace(item, name=f"{place}, {item.name}", image=image))
            merged.videos[image] = file.videos.get(item.image, place)
        merged.dropped += file.dropped
        merged.notes += file.notes
        merged.names = list(dict.fromkeys([*merged.names, *file.names]))
        merged.sources.append(path)
        require_within_limit(len(merged.objects), project)
    return merged


def _label_files(project: Path, watch: Callable[[Path], None]) -> list[Path]:
    """One for each video. Lightning Pose has one for all, in the project's own folder."""
    folders = [project]
    if (project / FRAMES).is_dir():
        watch(project / FRAMES)  # a video may be added
        folders += sorted(folder for folder in (project / FRAMES).iterdir() if folder.is_dir())
    scorer, files = _scorer(project / CONFIG, watch), []
    for folder in folders:
        labels = [
            path for path in sorted(folder.iterdir()) if path.name.casefold().startswith("collecteddata")
        ]
        tables = [path for path in labels if path.suffix.lower() == ".csv"]
        if not tables and any(path.suffix.lower() == ".h5" for path in labels):
            raise OtgmError(
                f"{folder} has its labels only in an .h5 file. Save them in DeepLabCut, which adds a CSV."
            )
        own = [path for path in tables if path.stem.casefold() == f"collecteddata_{scorer}".casefold()]
        if len(own or tables) > 1:
            raise OtgmError(
                f"{folder} has both {tables[0].name} and {tables[1].name}. Name the file to use, or "
                f"give its scorer in {CONFIG}."
            )
        files += own or tables
    if not files:
        raise OtgmError(
            f"{project} is a folder, but no DeepLabCut project with labels: it has no "
            f"{FRAMES}/<video>/CollectedData_<scorer>.csv. Name the annotation file itself."
        )
    return files


def _scorer(config: Path, watch: Callable[[Path], None]) -> str:
    if not config.is_file():
        return ""
    watch(config)
    try:
        settings = yaml.load(config.read_bytes(), yaml.BaseLoader)  # every value stays text
    except yaml.YAMLError as error:
        raise OtgmError(f"{config} is not valid YAML: {' '.join(str(error).split())}.") from None
    return str(settings.get("scorer", "")) if isinstance(settings, dict) else ""
