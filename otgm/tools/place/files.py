"""`otgm place`: labels and images in; the keypoints' file, a page to check them on, and a summary out."""

import hashlib
import os
import sys
from argparse import Namespace
from pathlib import Path

import numpy as np
import pandas as pd
from tabulate import tabulate
from tqdm import tqdm

from otgm.errors import OtgmError
from otgm.files import file_hash, replacing, write_text
from otgm.helpers import counted
from otgm.tools.model_files import require_free
from otgm.tools.place.output import WRITERS, Output, format_for
from otgm.tools.place.placer import MOST_REFERENCES, Placed, Placer, Skipped, images_in
from otgm.tools.place.references import References
from otgm.tools.place.review import DOUBTFUL, label_next, review_page

SOME_SKIPPED, INTERRUPTED = 1, 130
_OUR_PAGE = b'<meta name="otgm-output" content="'
_SHOWN_KEYPOINTS = 20


def page_of(file: Path) -> Path:
    return file.with_name(f"{file.name}.html")


def _require_writable(path: Path) -> None:
    folder = next(each for each in path.absolute().parents if each.exists())
    if path.is_dir() or not (folder.is_dir() and os.access(folder, os.W_OK)):
        raise OtgmError(f"{path} cannot be written. Choose another place.")


def _require_nothing_lost(file: Path) -> None:
    """Only what an earlier call wrote is replaced, and only if nobody has corrected it since."""
    page = page_of(file)
    for path in file, page:
        _require_writable(path)
    earlier = page.read_bytes() if page.exists() else b""
    if earlier and _OUR_PAGE not in earlier:
        raise OtgmError(
            f"{page} was not written by `otgm place`, and would be overwritten. Choose another --out."
        )
    if file.exists() and file.stat().st_size and _OUR_PAGE + file_hash(file).encode() not in earlier:
        raise OtgmError(
            f"{file} exists, and may hold labels or corrections of yours, so it is not overwritten. "
            "Choose another --out, or delete it."
        )


def _images(paths: list[Path]) -> list[Path]:
    """Each once. A path that is mistyped is refused before any work, unless others are right."""
    if not any(path.exists() for path in paths):
        raise OtgmError(f"The image or folder {paths[0]} does not exist.")
    found = {Path(str(image)).absolute(): Path(str(image)) for image in images_in(paths)}
    return list(found.values())


def _learned(arguments: Namespace, images: list[Path], kind: str) -> tuple[Placer, References | None]:
    if arguments.model:
        return Placer.load(arguments.model, arguments.weights), None
    references = References.of_files(
        arguments.labels, arguments.origin, list(dict.fromkeys(each.parent for each in images))
    )
    if arguments.file.exists() and any(map(arguments.file.samefile, references.files)):
        raise OtgmError(
            f"{arguments.file} holds your labels, and is never overwritten. Choose another --out."
        )
    if arguments.origin == "bottom" and not (
        references.has_wide_table or references.specimens or kind == "wide"
    ):
        raise OtgmError("--origin is for wide tables, and neither the labels nor the output are one.")
    if len(references.images) > MOST_REFERENCES:
        references.notes.append(
            f"It learns from {MOST_REFERENCES} labelled images of {len(references.images):,}, evenly spread."
        )
    for note in references.notes:
        print(f"otgm: note: {note}", file=sys.stderr)
    return Placer(arguments.backbone, arguments.weights).fit(references), references


def _place_all(placer: Placer, images: list[Path]) -> tuple[list[Placed], list[Skipped], bool]:
    """Also whether it was interrupted. What was placed until then is kept."""
    placed, skipped = [], []
    try:
        for each in placer.each(images):
            if isinstance(each, Placed):
                placed.append(each)
            else:
                skipped.append(each)
                tqdm.write(f"otgm: skipped: {each.reason}", sys.stderr)
    except KeyboardInterrupt:
        if not placed:
            raise
        return placed, skipped, True
    return placed, skipped, False


def _expected(errors: pd.DataFrame) -> str:
    if not errors["count"].any():
        return "The expected error is unknown with one labelled image."
    shown = errors.dropna()
    which = f", for the {_SHOWN_KEYPOINTS} hardest keypoints" if len(shown) > _SHOWN_KEYPOINTS else ""
    shown = shown[shown.index.isin(shown["mean"].nlargest(_SHOWN_KEYPOINTS).index)]
    rows = [[name, f"{row['mean']:.1f}", f"{row['median']:.1f}"] for name, row in shown.iterrows()]
    table = tabulate(rows, ["Keypoint", "Mean", "Median"], disable_numparse=True)
    return f"Expected error in pixels, from labelled images that were left out{which}:\n{table}"


def _summary(output: Output, errors: pd.DataFrame) -> list[str]:
    new = [each for each in output.placed if not each.is_labelled]
    doubtful = sum(int(np.sum(each.confidence < DOUBTFUL)) for each in new)
    lines = [
        _expected(errors),
        "",
        f"Placed keypoints on {counted(len(new), 'image')}. Doubtful points: {doubtful:,}.",
    ]
    if len(new) < len(output.placed):
        lines.append(f"Your own labels were kept on {counted(len(output.placed) - len(new), 'image')}.")
    if new:
        lines.append(f"Label these next: {', '.join(each.image for each in label_next(new))}.")
    return [*lines, f"Wrote {output.file}. Check the points in {page_of(output.file)}."]


def _scale_notes(output: Output) -> list[str]:
    lacking = sum(
        "SCALE" not in output.specimens.get(Path(each.image).resolve(), {}) for each in output.placed
    )
    if lacking and output.scale:
        return [f"All labelled images have SCALE={output.scale}, so the {lacking:,} others got it too."]
    if lacking and any("SCALE" in keys for keys in output.specimens.values()):
        return [
            f"The labelled images differ in SCALE, so the {lacking:,} others have none. Set it in your tool."
        ]
    return []


def place_files(arguments: Namespace) -> int:
    file, model = arguments.file, arguments.save
    kind = format_for(file, arguments.format)
    _require_nothing_lost(file)
    if model:
        if model.resolve() in (file.resolve(), page_of(file).resolve()):
            raise OtgmError(f"--save and --out both name {model}.")
        require_free(model)
        _require_writable(model)
    images = _images(arguments.images)
    placer, references = _learned(arguments, images, kind)
    if model:
        placer.save(model)
    placed, skipped, interrupted = _place_all(placer, images)
    if not placed:
        raise OtgmError(f"None of the images could be read, so {file} was not written.")

    specimens = references.specimens if references else {}
    output = Output(file, placer.names, placed, placer.category, arguments.origin, placer.scale, specimens)
    content = WRITERS[kind](output).encode()
    notes = _scale_notes(output) if kind == "tps" else []
    if skipped:
        notes.append(
            f"Skipped {counted(len(skipped), 'image')} as unreadable, the first being {skipped[0].image}."
        )
    if interrupted:
        notes.append(f"Interrupted after {len(placed) + len(skipped):,} of {len(images):,} images.")
    _require_nothing_lost(file)  # the work may have taken hours
    with replacing(file) as partial:
        partial.write_bytes(content)
    on_page = [*(references.notes if references else []), *notes]
    written = hashlib.sha256(content).hexdigest()
    write_text(page_of(file), review_page(output, written, references, placer.expected_error, on_page))
    print(
        *_summary(output, placer.expected_error),
        *notes,
        *([f"Saved the model as {model}."] if model else []),
        sep="\n",
    )
    if interrupted:
        return INTERRUPTED
    return SOME_SKIPPED if skipped else 0
