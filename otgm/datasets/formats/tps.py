"""TPS, as tpsDig and geomorph write it: a block for each specimen. y runs up from the image's bottom edge."""

import json
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from otgm.data.collection import Annotated
from otgm.data.user_csv import read_text
from otgm.datasets.formats.label_file import (
    BLANK,
    NO_POSITION,
    ONE_CLASS,
    LabelFile,
    image_path,
    numbered_names,
    require_within_limit,
    with_boxes_if_shared,
)
from otgm.errors import OtgmError

NAMES_COMMENT = "otgm keypoints: "  # TPS has no names, so ours stand in a comment
_KEY = re.compile(r"([a-z]\w*)\s*=(.*)", re.IGNORECASE)
_LANDMARKS = re.compile(r"^\s*lm3?\s*=", re.IGNORECASE | re.MULTILINE)


@dataclass
class _Block:
    line: int
    count: int
    numbers: list[float] = field(default_factory=list)
    keys: dict[str, str] = field(default_factory=dict)


def recognises(path: Path) -> bool:
    return path.suffix.lower() == ".tps" or bool(_LANDMARKS.search(read_text(path)[:2000]))


def read(path: Path) -> LabelFile:
    blocks = _blocks(path)
    labelled = [block for block in blocks if block.count]
    if not labelled:
        raise OtgmError(f"{path} has no landmarks. A specimen starts with LM=<count>, and a line for each.")
    names = _names(labelled[0])
    file = LabelFile(path, path.parent, [], Counter(), names=names, y_from_bottom=True)
    for block in blocks:
        _check_count(block, labelled[0], path)
        written = block.keys.get("image") or block.keys.get("id")
        if not written:
            raise OtgmError(f"{path}, line {block.line}: the specimen has no IMAGE= that names its picture.")
        image, keypoints = image_path(written.strip('"')), {}
        for name, x, y in zip(names, block.numbers[::2], block.numbers[1::2], strict=False):
            if x >= 0 and y >= 0 and (x, y) != (0, 0):
                keypoints[name] = x, y
        file.dropped[NO_POSITION] += block.count - len(keypoints)
        file.dropped["specimens' curves and outlines"] += "points" in block.keys
        file.objects.append(Annotated(f"line {block.line}", image, ONE_CLASS, "", keypoints))
        file.specimens[image] = _specimen(block, path)
    file.objects = with_boxes_if_shared(file.objects)
    return file


def _blocks(path: Path) -> list[_Block]:
    blocks: list[_Block] = []
    for line, text in enumerate(read_text(path).splitlines(), 1):
        key = _KEY.fullmatch(text.strip())
        name, value = (key[1].lower(), key[2].strip()) if key else ("", "")
        if name == "lm3":
            raise OtgmError(f"{path}, line {line}: LM3= starts landmarks in 3-D, and images have two axes.")
        if name == "lm":
            if not value.isdecimal():
                raise OtgmError(f"{path}, line {line}: LM= needs the number of landmarks, not {value!r}.")
            blocks.append(_Block(line, int(value)))
            require_within_limit(len(blocks), path)
        elif blocks and name:
            blocks[-1].keys.setdefault(name, value)
        elif blocks and not blocks[-1].keys:  # positions after any other key belong to curves
            blocks[-1].numbers += [_number(word, line, path) for word in _words(text)]
    return blocks


def _words(text: str) -> list[str]:
    """A comma is a decimal mark, unless nothing else parts x from y."""
    words = [word.strip(",") for word in text.replace(";", " ").split()]
    return words[0].split(",") if len(words) == 1 and words[0] else list(filter(None, words))


def _number(word: str, line: int, path: Path) -> float:
    if word.casefold() in BLANK:
        return math.nan
    try:
        number = float(word.replace(",", ".").replace("−", "-").replace("_", "?"))
    except ValueError:
        number = math.inf
    if math.isinf(number):
        raise OtgmError(f"{path}, line {line}: {word!r} is not a number.")
    return number


def _check_count(block: _Block, first: _Block, path: Path) -> None:
    if len(block.numbers) != 2 * block.count:
        raise OtgmError(
            f"{path}, line {block.line}: LM={block.count} needs {2 * block.count} numbers, an x and a y on "
            f"each line, and {len(block.numbers)} follow."
        )
    if block.count not in (0, first.count):
        raise OtgmError(
            f"{path}, line {block.line}: this specimen has {block.count} landmarks, and that on line "
            f"{first.line} has {first.count}. Write a missing landmark as -1 -1."
        )


def _names(block: _Block) -> list[str]:
    comment = block.keys.get("comment", "")
    try:
        names = json.loads(comment.removeprefix(NAMES_COMMENT)) if comment.startswith(NAMES_COMMENT) else []
    except ValueError:  # another program has cut the comment short
        names = []
    if isinstance(names, list) and len(set(map(str, names))) == len(names) == block.count:
        return list(map(str, names))
    return numbered_names(block.count)


def _specimen(block: _Block, path: Path) -> dict[str, str]:
    specimen = {"ID": block.keys["id"]} if block.keys.get("id") else {}
    if block.keys.get("scale"):
        scale = _number(block.keys["scale"], block.line, path)
        specimen |= {} if math.isnan(scale) else {"SCALE": block.keys["scale"].replace(",", ".")}
    return specimen
