"""A user's own data matrix and labels, from .npy or CSV files."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np

from otgm.data.matrices import Matrix
from otgm.data.user_csv import HEAD, Row, body, name_key, parse_numbers, refuse_totals, stream_rows
from otgm.errors import OtgmError

MAX_POINTS = 200_000
MAX_VALUES = 100_000_000
MAX_CSV_BYTES = 200_000_000
_NUMBER = re.compile(r"[+−-]?[.,]?\d[\d.,．]*(e[+−-]?\d+)?|[+-]?inf|nan|#?n/?a|null|#[\w/]+[!?]", re.I)
_LABEL_NAMES = {"label", "labels"}
_ROW_NAMES = {"", "#", "id", "index", "unnamed: 0"}  # as pandas and R head their first column
_HEAD_THEM = "Give every column a name in a header, and call a first column of row names `id`."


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


def _read_csv(path: Path) -> tuple[dict[int, str], Iterator[Row]]:
    """The lower-case heading of each column of data, by its place and empty if it has none; and the rows."""
    if path.is_file() and path.stat().st_size > MAX_CSV_BYTES:
        raise OtgmError(f"{path} is over {MAX_CSV_BYTES // 10**6} MB, the limit for CSV. Save it as .npy.")
    # NumPy writes a header as a comment.
    rows = (row for row in stream_rows(path) if not row[1][0].startswith("# ") or _has_label(row[1]))
    if not (head := list(islice(rows, HEAD))):
        raise OtgmError(f"{path} is empty.")
    header, head = _split_header(head, path)
    columns = list(zip_longest(header, *(cells for _, cells in head), fillvalue=""))
    names = {k: _name(column[0]) for k, column in enumerate(columns) if any(column)}
    if header and len(names) > 1 and names[min(names)] in _ROW_NAMES:
        del names[min(names)]
    for k in [k for k, name in names.items() if name == "id" and len(names) > 1]:
        if len(set(columns[k])) == len(columns[k]) and not re.search("[.,]", "".join(columns[k])):
            del names[k]  # row names in another column than the first
    return names, body(chain(head, rows), header, len(columns), path)


def _name(cell: str) -> str:
    return cell.removeprefix("# ").casefold()


def _has_label(cells: list[str]) -> bool:
    return not _LABEL_NAMES.isdisjoint(map(_name, cells))


def _split_header(rows: list[Row], path: Path) -> tuple[list[str], list[Row]]:
    """Skip titles, which fill fewer cells than most rows, up to the header or the first numbers."""
    most = Counter(sum(map(bool, cells)) for _, cells in rows[::-1]).most_common(1)[0][0]
    for position, (line, cells) in enumerate(rows):
        filled, below = list(filter(None, cells)), rows[position + 1 :]
        has_numbers, is_full = any(map(_NUMBER.fullmatch, cells)), len(filled) >= most - (not cells[0])
        counts = is_full and most > 1 and filled == list(map(str, range(len(filled))))  # pandas' own header
        if counts and len(filled) == most:
            raise OtgmError(f"{path}, line {line}: 0, 1, … may be column numbers or a point. {_HEAD_THEM}")
        # R gives the column of row names no heading. But a short row may also be a title.
        short = len(cells) == most - 1 and (most > 2 or cells == ["x"] or _has_label(cells))
        if short and not has_numbers and below and any(map(_NUMBER.fullmatch, below[0][1])):
            firsts = [row[0] for _, row in below]
            distinct, named = len(set(firsts)) == len(firsts), not any(map(_NUMBER.fullmatch, firsts))
            if (distinct and named) or firsts == list(map(str, range(1, len(below) + 1))):
                return ["", *cells], below
            if _has_label(cells) or (distinct and all(map(str.isdecimal, firsts[:-1]))):
                raise OtgmError(f"{path}, line {line}: the header is one cell short. {_HEAD_THEM}")
        if counts or _has_label(cells) or (is_full and most > 1 and not has_numbers):
            return cells, below
        if has_numbers and (is_full or _NUMBER.fullmatch(cells[0])):
            return [], rows[position:]
    return [], rows


def _csv_values(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    names, rows = _read_csv(path)
    features = [k for k, name in names.items() if name not in _LABEL_NAMES]
    if len(labelled := list(names.keys() - features)) > 1:
        raise OtgmError(f"{path} has more than one label column.")
    labels: list[tuple[int, str]] = []

    def cells() -> Iterator[tuple[int, str]]:
        for line, row in rows:
            labels.extend((line, row[k]) for k in labelled)
            for k in features:
                if not row[k]:
                    raise OtgmError(f"{path}, line {line}: {names[k] or f'column {k + 1}'} is empty.")
                yield line, row[k]

    values = parse_numbers(cells(), path, "a feature")  # in one call: the whole file decides the decimal mark
    _require_size(path, len(values) // max(len(features), 1), len(values))
    refuse_totals(values := values.reshape(-1, len(features)), path)
    return values, _as_labels(labels, path) if labelled else None


def _csv_labels(path: Path, points: int) -> np.ndarray:
    names, rows = _read_csv(path)
    columns = [k for k, name in names.items() if name in _LABEL_NAMES] or list(names)
    if len(columns) > 1:
        raise OtgmError(f"{path} has several columns; name the one that holds the classes `label`.")
    cells = [(line, row[columns[0]]) for line, row in rows]
    if not any(names.values()) and len(cells) == points + 1:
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
    return np.array([name_key(text) for _, text in cells])
