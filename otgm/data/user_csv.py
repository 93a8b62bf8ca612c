"""The one reader of the CSV files that people write, or save from a spreadsheet."""

import csv
import io
import re
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np
import pandas as pd

from otgm.errors import OtgmError

Row = tuple[int, list[str]]  # the line's number, from 1, and its cells

_SEPARATORS = "\t;|,"  # the comma is last, since it may be a decimal mark
_HEAD = 50  # rows that decide the separator, and among which the header must be
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}


def read_rows(path: Path) -> list[Row]:
    """The non-empty rows, with stripped cells, split at the separator that gives the most even table."""
    text = _text(path)

    def evenness(separator: str) -> int:
        widths = Counter(len(cells) for _, cells in _head(text, separator) if len(cells) > 1)
        return max(widths.values(), default=0)

    return list(_rows(text, max(_SEPARATORS, key=evenness), path))


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns as strings, indexed by line number. An optional column that is absent is left out.

    Names match whatever their case, spacing and punctuation. Rows above the header are skipped.
    """
    text = _text(path)
    separator, header_line, header = _find_header(text, required, path)
    keys = [_key(cell) for cell in header]
    columns = [name for name in (*required, *optional) if _key(name) in keys]
    if twice := [name for name in columns if keys.count(_key(name)) > 1]:
        raise OtgmError(f"{path}, line {header_line}: the column {twice[0]!r} appears twice.")
    positions = [keys.index(_key(name)) for name in columns]
    rows = {}
    for line, cells in _rows(text, separator, path):
        if line <= header_line or cells == header:
            continue
        if any(cells[len(header) :]):
            raise OtgmError(
                f"{path}, line {line}: there are {len(cells)} values for {len(header)} columns. "
                f"Put quotes round any value that holds {separator!r}."
            )
        rows[line] = [cells[position] if position < len(cells) else "" for position in positions]
    if not rows:
        raise OtgmError(f"{path} has no rows below its header.")
    return pd.DataFrame(list(rows.values()), index=list(rows), columns=columns, dtype=object)


def parse_numbers(cells: Iterable[tuple[Hashable, str]], path: Path, column: str) -> np.ndarray:
    """Finite floats from (line, text) cells, such as `table[column].items()`.

    The cells share one decimal mark, a point or a comma. Where they leave open what 1,234 means, that is an
    error.
    """
    lines, texts = [], []
    for line, text in cells:
        lines.append(line)
        texts.append(text.replace("−", "-"))
    decimal_comma = any(
        text.rfind(",") > text.rfind(".") and not _GROUPED[","].fullmatch(text) for text in texts
    )
    numbers = np.full(len(texts), np.nan)
    for index, (line, text) in enumerate(zip(lines, texts, strict=True)):
        if _GROUPED["." if decimal_comma else ","].fullmatch(text):
            raise OtgmError(
                f"{path}, line {line}: {column} is {text!r}, which may be a decimal or a count of thousands. "
                "Write all numbers with a decimal point and without thousands separators."
            )
        with suppress(ValueError):
            numbers[index] = float(_plain(text).replace("_", " "))  # Python alone reads 1_0 as ten
        if not np.isfinite(numbers[index]):
            problem = f"{text!r}, which is not a finite number" if text else "empty, but needs a number"
            raise OtgmError(f"{path}, line {line}: {column} is {problem}.")
    return numbers


def _plain(text: str) -> str:
    """1,234.5 and 1.234,5 and 1234,5 as Python writes them."""
    for thousands, decimal in ",.", ".,":
        whole, mark, fraction = text.rpartition(decimal)
        if mark and _GROUPED[thousands].fullmatch(whole):
            return f"{whole.replace(thousands, '')}.{fraction}"
    return text.replace(",", ".")


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise OtgmError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except OSError as error:
        raise OtgmError(f"{path} cannot be read: {error.strerror}.") from None


def _rows(text: str, separator: str, path: Path | None = None) -> Iterator[Row]:
    reader = csv.reader(
        io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=path is not None
    )
    line = 1
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells) and not cells[0].startswith("sep="):  # Excel's hint is no row
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise OtgmError(
            f"{path}, line {line}: a quotation mark is not closed, or misplaced ({error})."
        ) from None


def _head(text: str, separator: str) -> list[Row]:
    """The first rows, as far as a separator that may be the wrong one reads them."""
    rows: list[Row] = []
    with suppress(OtgmError):
        rows.extend(islice(_rows(text, separator), _HEAD))
    return rows


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _find_header(text: str, required: Sequence[str], path: Path) -> tuple[str, int, list[str]]:
    def missing(cells: list[str]) -> list[str]:
        keys = set(map(_key, cells))
        return [name for name in required if _key(name) not in keys]

    candidates = [(separator, *row) for separator in _SEPARATORS for row in _head(text, separator)]
    if not candidates:
        raise OtgmError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    separator, line, cells = min(
        candidates, key=lambda found: (len(missing(found[2])), found[1], -len(found[2]))
    )
    if absent := missing(cells):
        raise OtgmError(
            f"{path}, line {line}: the header has no column {', '.join(absent)}. It needs "
            f"{', '.join(required)}, separated by commas, semicolons or tabs."
        )
    return separator, line, cells
