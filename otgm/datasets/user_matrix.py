"""A user's own data matrix and labels, from .npy or CSV files."""

import re
import unicodedata
from collections import Counter
from itertools import zip_longest
from pathlib import Path

import numpy as np

from otgm.data.matrices import Matrix
from otgm.data.user_csv import Row, parse_numbers, read_rows
from otgm.errors import OtgmError

MAX_POINTS = 200_000
MAX_VALUES = 100_000_000
MAX_CSV_BYTES = 200_000_000
_NUMBER = re.compile(r"[+−-]?[.,]?\d[\d.,]*(e[+−-]?\d+)?|[+-]?inf|nan|#?n/?a|null", re.IGNORECASE)
_LABEL_NAMES = {"label", "labels"}
_ROW_NAMES = {"", "#", "id", "index", "unnamed: 0"}  # as pandas and R head their first column


def load_user_matrix(path: Path, labels_path: Path | None = None) -> Matrix:
    """Rows are points. Labels come from `labels_path`, or else from a CSV's `label` column."""
    values, labels = (_npy_values(path), None) if _is_npy(path) else _csv_values(path)
    if labels_path is not None:
        labels = _npy_labels(labels_path) if _is_npy(labels_path) else _csv_labels(labels_path, len(values))
        if len(labels) != len(values):
            raise OtgmError(f"{labels_path} has {len(labels)} labels, but {path} has {len(values)} points.")
    return Matrix(values, None if labels is None else np.unique(labels, return_inverse=True)[1])


def _is_npy(path: Path) -> bool:
    if path.suffix.lower() in {".npz", ".xlsx", ".xls", ".mat", ".parquet", ".gz"}:
        raise OtgmError(f"{path} is neither .npy nor CSV. Save it as one of those.")
    return path.suffix.lower() == ".npy"


def _require_size(path: Path, points: int, values: int) -> None:
    if points < 2 or not values:
        raise OtgmError(f"{path} needs at least two rows of numbers, one for each point.")
    if points > MAX_POINTS or values > MAX_VALUES:
        raise OtgmError(
            f"{path} has {points:,} points and {values:,} values; "
            f"the limits are {MAX_POINTS:,} and {MAX_VALUES:,}."
        )


def _open_npy(path: Path) -> np.ndarray:
    try:
        return np.lib.format.open_memmap(path, mode="r")
    except (OSError, ValueError) as error:
        raise OtgmError(f"{path} cannot be read as a .npy array without pickle: {error}") from None


def _npy_values(path: Path) -> np.ndarray:
    values = _open_npy(path)
    if values.ndim not in (2, 3) or values.dtype.kind not in "biuf":
        raise OtgmError(
            f"{path} holds {values.dtype} of shape {values.shape}. It needs real numbers of shape "
            "(points, features) or (points, height, width)."
        )
    _require_size(path, len(values), values.size)
    finite = np.isfinite(values).reshape(len(values), -1).all(axis=1)
    if not finite.all():
        raise OtgmError(f"{path}: row {finite.argmin()} (counted from 0) holds NaN or an infinite value.")
    return np.array(values, order="C")


def _npy_labels(path: Path) -> np.ndarray:
    labels = np.squeeze(_open_npy(path))
    if labels.ndim != 1 or (labels != labels).any():
        raise OtgmError(
            f"{path} must hold one label for each point, and no NaN; its shape is {labels.shape}."
        )
    return labels


def _read_csv(path: Path) -> tuple[list[str] | None, list[Row]]:
    """The header in lower case, if any, and the rows below it, of one width and without empty columns."""
    if path.is_file() and path.stat().st_size > MAX_CSV_BYTES:
        raise OtgmError(f"{path} is over {MAX_CSV_BYTES // 10**6} MB, the limit for CSV. Save it as .npy.")
    # NumPy writes a header as a comment.
    rows = [
        row for row in read_rows(path) if not row[1][0].startswith("# ") or _LABEL_NAMES & set(_names(row[1]))
    ]
    if not rows:
        raise OtgmError(f"{path} is empty.")
    header, rows = _split_header(rows)
    columns = zip_longest(header or [], *(cells for _, cells in rows), fillvalue="")
    names, *table = zip(*filter(any, columns), strict=True)
    return header and list(names), [(line, list(cells)) for (line, _), cells in zip(rows, table, strict=True)]


def _names(cells: list[str]) -> list[str]:
    return [cell.removeprefix("# ").casefold() for cell in cells]


def _split_header(rows: list[Row]) -> tuple[list[str] | None, list[Row]]:
    """Skip titles, which fill fewer cells than most rows, up to the header or the first numbers."""
    filled = Counter(sum(map(bool, cells)) for _, cells in rows).most_common(1)[0][0]
    for position, (_, cells) in enumerate(rows):
        has_numbers = any(map(_NUMBER.fullmatch, cells))
        is_full = sum(map(bool, cells)) >= filled - (not cells[0])
        if _LABEL_NAMES & set(_names(cells)) or (is_full and filled > 1 and not has_numbers):
            return _names(cells), [row for row in rows[position + 1 :] if row[1] != cells]
        if has_numbers and (is_full or _NUMBER.fullmatch(cells[0])):
            return None, rows[position:]
    return None, rows


def _csv_values(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    header, rows = _read_csv(path)
    width = len(rows[0][1]) if rows else 0
    _require_size(path, len(rows), len(rows) * width)
    counting = [str(column) for column in range(width)]
    if header is None and width > 2 and rows[0][1] in (counting, ["", *counting[:-1]]):
        raise OtgmError(
            f"{path}, line {rows[0][0]}: 0, 1, 2, … may be column numbers or a point. "
            "Remove the line, or put a header of names first."
        )
    names = header or [f"column {k + 1}" for k in range(width)]
    labelled = [k for k, name in enumerate(names) if name in _LABEL_NAMES]
    if len(labelled) > 1:
        raise OtgmError(f"{path} has more than one label column.")
    features = [k for k in range(names[0] in _ROW_NAMES, width) if k not in labelled]
    _require_size(path, len(rows), len(rows) * len(features))
    for line, cells in rows:
        if empty := [k for k in features if not cells[k]]:
            name = names[empty[0]] or f"column {empty[0] + 1}"
            raise OtgmError(f"{path}, line {line}: {name} is empty, but needs a number.")
    # In one call, so that the whole file decides the decimal mark.
    values = parse_numbers(((line, cells[k]) for line, cells in rows for k in features), path, "a feature")
    labels = _as_labels([(line, cells[labelled[0]]) for line, cells in rows], path) if labelled else None
    return values.reshape(len(rows), -1), labels


def _csv_labels(path: Path, points: int) -> np.ndarray:
    header, rows = _read_csv(path)
    named = [column for column, name in enumerate(header or []) if name in _LABEL_NAMES]
    if len(named) != 1 and rows and len(rows[0][1]) > 1:
        raise OtgmError(f"{path} has several columns; name the one that holds the classes `label`.")
    cells = [(line, row[named[0] if named else 0]) for line, row in rows]
    if header is None and len(cells) == points + 1:
        first, *others = (text for _, text in cells)
        if not _NUMBER.fullmatch(first) and first not in others:  # a heading of the user's own
            cells = cells[1:]
    return _as_labels(cells, path)


def _as_labels(cells: list[tuple[int, str]], path: Path) -> np.ndarray:
    """Numbers, so that 1 and 1.0 are one class, or else names whatever their case."""
    for line, text in cells:
        if not text:
            raise OtgmError(f"{path}, line {line}: the label is empty. Label every point, or none.")
    if all(_NUMBER.fullmatch(text) for _, text in cells):
        return parse_numbers(cells, path, "the label")
    return np.array([unicodedata.normalize("NFKC", text).casefold() for _, text in cells])
