"""A data matrix, or its labels, in a CSV file: which rows and columns are data, and which describe it."""

import re
from collections import Counter
from collections.abc import Iterator
from itertools import chain, islice, pairwise, zip_longest
from pathlib import Path

import numpy as np

from otgm.data.user_csv import HEAD, Row, body, name_key, parse_numbers, stream_rows
from otgm.errors import OtgmError

MAX_CSV_BYTES = 200_000_000
_NUMBER = re.compile(r"[+−-]?[.,]?\d[\d.,．]*(e[+−-]?\d+)?|[+-]?inf|nan|#?n/?a|null|#[\w/]+[!?]", re.I)
_PADDING = ' \t",;|'  # all that a row without a value holds
_LABEL_NAMES = {"label", "labels"}
_ROW_NAMES = {"", "#", "id", "index", "unnamed: 0"}  # as pandas and R head their first column
_HEAD_THEM = "Give every column a name in a header, and call a first column of row names `id`."
# "ca. 5" and "5 kg", but not "x1"
_MAYBE_A_VALUE = re.compile(r"(?<!\w)\d|^(\W+|none|missing|unknown)$", re.I)


def csv_values(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    names, rows = _read_csv(path)
    features = [k for k, name in names.items() if name not in _LABEL_NAMES]
    if len(labelled := list(names.keys() - features)) > 1:
        raise OtgmError(f"{path} has more than one label column.")
    labels: list[tuple[int, str]] = []
    lines: list[int] = []

    def cells() -> Iterator[tuple[int, str]]:
        for line, row in rows:
            lines.append(line)
            labels.extend((line, row[k]) for k in labelled)
            for k in features:
                if not row[k]:
                    raise OtgmError(f"{path}, line {line}: {names[k] or f'column {k + 1}'} is empty.")
                yield line, row[k]

    values = parse_numbers(cells(), path, "a feature")  # in one call: the whole file decides the decimal mark
    values = values.reshape(-1, max(len(features), 1))
    _refuse_totals(values, path)
    if lines and (columns := max(names) + 1) <= 2:
        _refuse_unclear_column(path, lines, columns)
    return values, _as_labels(labels, path) if labelled else None


def csv_labels(path: Path, points: int) -> np.ndarray:
    names, rows = _read_csv(path)
    columns = [k for k, name in names.items() if name in _LABEL_NAMES] or list(names)
    if len(columns) > 1:
        raise OtgmError(f"{path} has several columns; name the one that holds the classes `label`.")
    cells = [(line, row[columns[0]]) for line, row in rows]
    if cells and not any(names.values()):
        first, *others = (text for _, text in cells)
        if not _NUMBER.fullmatch(first) and first not in others:  # maybe a heading of the user's own
            if len(cells) == points + 1:
                cells = cells[1:]
            else:  # a blank label would make the heading pass for one
                _refuse_gaps(path, [line for line, _ in cells])
    return _as_labels(cells, path)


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


def _as_labels(cells: list[tuple[int, str]], path: Path) -> np.ndarray:
    """Numbers, so that 1 and 1.0 are one class, or else names whatever their case."""
    for line, text in cells:
        if not text:
            raise OtgmError(f"{path}, line {line}: the label is empty. Label every point, or none.")
    if all(_NUMBER.fullmatch(text) for _, text in cells):
        return parse_numbers(cells, path, "the label")
    return np.array([name_key(text) for _, text in cells])


def _refuse_totals(values: np.ndarray, path: Path) -> None:
    """Catch a last row of totals that no word gives away."""
    several = np.count_nonzero(values[:-1], axis=0).max() > 2 and values[-1].any()
    if several and np.allclose(values[-1], values[:-1].sum(axis=0), atol=0):
        raise OtgmError(f"{path}: the last row is the sum of the others. Remove it, or move it up.")


def _refuse_unclear_column(path: Path, lines: list[int], columns: int) -> None:
    """A lone column has no neighbour to tell a value from a title, or a blank value from an empty row."""
    text = path.read_text(encoding="utf-8-sig").split("\n")
    above = [(line, row.strip(_PADDING)) for line, row in enumerate(text[: lines[0] - 1], 1)]
    above = [(line, row) for line, row in above if row and not row.startswith(("# ", "sep="))]
    line, heading = above[-1] if above else (0, "")
    if columns == 2:
        split = all(re.fullmatch(r"[+−-]?\d+,\d+", text[own - 1]) for own in lines)
        if split and line == lines[0] - 1 and heading and "," not in text[line - 1]:
            raise OtgmError(
                f"{path}, line {lines[0]}: {text[line]!r} may be one number or two. "
                "Write decimal points, or give each of the two columns a heading."
            )
        return
    if _MAYBE_A_VALUE.search(heading):
        raise OtgmError(
            f"{path}, line {line}: {heading!r} may be a heading or a value. Write a value as a bare number, "
            "and a heading as one word, such as `size`."
        )
    _refuse_gaps(path, [line, *lines] if heading else lines)


def _refuse_gaps(path: Path, lines: list[int]) -> None:
    """Find a blank among these lines of a lone column. Spreadsheets write an empty line, and pandas `""`."""
    text = path.read_text(encoding="utf-8-sig").split("\n")
    blanks = [line for line, row in enumerate(text, 1) if row.strip() == '""']
    # Some programs on Windows put an empty line after every row.
    spacing = 1 if any(later - line == 1 for line, later in pairwise(lines)) else 2
    for line, later in pairwise(lines):
        blanks += [own for own in range(line + spacing, later) if not text[own - 1].strip(_PADDING)]
    if blanks:
        raise OtgmError(
            f"{path}, line {min(blanks)} is empty, which in a single column may be a missing value. "
            "Fill it in, or remove the line."
        )
