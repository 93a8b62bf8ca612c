"""A user's own data matrix and labels, from .npy or CSV files."""

from collections import Counter
from collections.abc import Collection
from itertools import pairwise
from pathlib import Path

import numpy as np

from otgm.data.matrices import Matrix
from otgm.data.user_csv import name_key
from otgm.datasets.matrix_csv import MatrixCsv
from otgm.errors import OtgmError

MAX_POINTS = 2_000_000
MAX_VALUES = 100_000_000
MAX_CSV_BYTES = 200_000_000
MANY_POINTS = 10  # too many for each to be a class of its own


def load_user_matrix(path: Path, labels_path: Path | None = None) -> Matrix:
    """Rows are points. Labels come from `labels_path`, or else from a CSV's `label` column.

    Where both files name their rows, labels are paired with points by name.
    """
    table = None if _is_npy(path) else _open_csv(path)
    left_out = table.leave_out_words() if table else []
    values = _csv_values(table) if table else _npy_values(path)
    _require_size(path, len(values), values.size)
    if labels_path is None:
        labels = table.labels() if table and table.label_columns else None
    elif _is_npy(labels_path):
        labels = _npy_labels(labels_path)
    else:
        labels = _csv_labels(labels_path, table, len(values))
    if labels is not None and len(labels) != len(values):
        raise OtgmError(f"{labels_path} has {len(labels)} labels, but {path} has {len(values)} points.")
    if labels is not None:
        classes, labels = np.unique(labels, return_inverse=True)
        if len(classes) == len(labels) >= MANY_POINTS:
            raise OtgmError(
                f"{labels_path or path}: no two points have the same label, so these are not classes. "
                "Name the column that holds the classes `label`."
            )
    return Matrix(values, labels, left_out=tuple(left_out))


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
    _require_size(path, len(values), values.size)  # before a huge file is read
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


def _open_csv(path: Path, points: Collection[str] = ()) -> MatrixCsv:
    if path.is_file() and path.stat().st_size > MAX_CSV_BYTES:
        raise OtgmError(f"{path} is over {MAX_CSV_BYTES // 10**6} MB, the limit for CSV. Save it as .npy.")
    return MatrixCsv(path, points)


def _csv_values(table: MatrixCsv) -> np.ndarray:
    values = table.values()
    if table.width == 1:
        _refuse_gaps(table)
    could_be_sum = values.size and values[-1].any() and np.count_nonzero(values[:-1], axis=0).max() > 2
    if could_be_sum and np.allclose(values[-1], values[:-1].sum(axis=0), atol=0):
        raise OtgmError(f"{table.path}: the last row is the sum of the others. Remove it, or move it up.")
    return values


def _csv_labels(path: Path, matrix: MatrixCsv | None, points: int) -> np.ndarray:
    names = _row_names(matrix) if matrix else []
    table = _open_csv(path, () if _only_counts_rows(names) else set(map(name_key, names)))
    labels = table.labels()
    if names:
        labelled = _names_of_labels(table, names)
        if labelled:
            return labels[_rows_by_name(names, labelled, path)]
    if not table.header and labels.dtype.kind == "U" and labels[0] not in labels[1:]:  # maybe a heading
        if len(labels) == points + 1:
            return labels[1:]
        _refuse_gaps(table)
    return labels


def _names_of_labels(table: MatrixCsv, points: list[str]) -> list[str]:
    """The column that names the points, whatever its heading, or else the file's own row names, if any."""
    if table.label_columns and not _only_counts_rows(points):
        wanted = set(map(name_key, points))
        for place in [*table.name_columns, *table.features]:
            column = table.column(place)
            if wanted <= set(map(name_key, column)):
                return column
    return _row_names(table)


def _row_names(table: MatrixCsv) -> list[str]:
    """Of several columns of names, the first that does more than count the rows, as pandas' index does."""
    names: list[str] = []
    for place in table.name_columns:
        names = table.column(place)
        if not _only_counts_rows(names):
            break
    return names


def _rows_by_name(points: list[str], labelled: list[str], path: Path) -> list[int]:
    """For each point, the row of its label. Labels of other points are left out."""
    if not set(points) <= set(labelled):
        points, labelled = list(map(name_key, points)), list(map(name_key, labelled))
    in_order = list(range(len(labelled)))
    if points == labelled:
        return in_order
    row_of = {name: row for row, name in enumerate(labelled)}
    missing = [name for name in points if name not in row_of]
    if missing:
        unnamed = _only_counts_rows(points), _only_counts_rows(labelled)
        if all(unnamed) or (any(unnamed) and len(missing) == len(points)):
            return in_order
        raise OtgmError(
            f"{path} has no row named {missing[0]!r}, which the matrix has ({len(missing)} in all). "
            "Give the rows the same names in both files, or none to pair them by position."
        )
    if len(row_of) < len(labelled):
        twice = Counter(labelled).most_common(1)[0][0]
        raise OtgmError(f"{path} has several rows named {twice!r}, so they can't be paired by name.")
    return [row_of[name] for name in points]


def _only_counts_rows(names: list[str]) -> bool:
    """As pandas does from 0, and R from 1, for rows without names."""
    numbers = [str(k) for k in range(len(names) + 1)]
    return names in (numbers[:-1], numbers[1:])


def _refuse_gaps(table: MatrixCsv) -> None:
    """In a lone column an empty line may be a missing value, which pandas writes as `""`."""
    text = table.path.read_text(encoding="utf-8-sig").split("\n")
    blanks = [line for line, row in enumerate(text, 1) if row == '""']
    lines = [line for line, _ in table.rows()]
    if table.lines_above:
        lines.insert(0, table.lines_above)
    step = 1 if 1 in np.diff(lines) else 2  # some programs on Windows leave an empty line after each row
    blanks += [line + step for line, later in pairwise(lines) if later > line + step]
    if blanks:
        raise OtgmError(
            f"{table.path}, line {min(blanks)} is empty, which in a single column may be a missing value. "
            "Fill it in, or remove the line."
        )
