"""The one reader of the CSV files that people write, or save from a spreadsheet."""

import csv
import math
import re
import sys
import unicodedata
from array import array
from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import chain, islice, zip_longest
from pathlib import Path

import numpy as np
import pandas as pd

from otgm.errors import OtgmError

Row = tuple[int, list[str]]  # the line's number, from 1, and its cells

HEAD = 50  # rows that decide the separator, and among which the header must be
_GROUPED = {mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}([{mark}]\d{{3}})+") for mark in ".,"}
_BOTH_MARKS = re.compile(r"[+-]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\1)[.,].*")  # 1,234.5 or 1.234,5
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}(\s\d{3})+([.,]\d*)?")  # 1 234,5
_DECIMAL_COMMA = re.compile(r"[+−-]?[\d.]+,\d+")
_NOT_A_NUMBER = re.compile(r"|[+-]?(nan|inf(inity)?)|#?n/?a", re.IGNORECASE)
_SUMMARY = re.compile(r"((grand )?totals?|sum|mean|average):?", re.IGNORECASE)
_UNIT = re.compile(r"[(\[].+[)\]]|px|pixels?|[kcmµμun]?[mglsv][²³]?|min|h|deg|rad|%|°[cf]?", re.IGNORECASE)
_NUMBERS_IN_A_ROW = re.compile(r"[+-]?\d[\d.e+-]*( +[+-]?\d[\d.e+-]*)+", re.IGNORECASE)


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise OtgmError(
            f"{path} is not UTF-8 text. Save it as UTF-8, or from a spreadsheet as 'CSV UTF-8'."
        ) from None
    except OSError as error:
        raise OtgmError(f"{path} cannot be read: {error.strerror}.") from None


def stream_rows(path: Path, required: Sequence[str] = ()) -> Iterator[Row]:
    """The non-empty rows, with stripped cells. `required` names columns by which the header is known."""
    return _rows(*_text_and_separator(path, required), path)


def read_rows(path: Path) -> list[Row]:
    return list(stream_rows(path))


def read_table(path: Path, required: Sequence[str], optional: Sequence[str] = ()) -> pd.DataFrame:
    """The named columns as strings, indexed by line number. An optional column that is absent is left out.

    Names match whatever their case, spacing and punctuation. Rows above the header are skipped.
    """
    rows = stream_rows(path, required)
    head = list(islice(rows, HEAD))
    if not head:
        raise OtgmError(f"{path} is empty. It needs the columns {', '.join(required)}.")
    line, header = min(head, key=lambda row: len(_absent(required, row[1])))
    absent = _absent(required, header)
    if absent:
        raise OtgmError(
            f"{path}, line {line}: the header has no column {', '.join(absent)}. It needs "
            f"{', '.join(required)}, separated by commas, semicolons or tabs."
        )
    keys = [_key(cell) for cell in header]
    places = {name: keys.index(_key(name)) for name in (*required, *optional) if _key(name) in keys}
    twice = [name for name in places if keys.count(_key(name)) > 1]
    if twice:
        raise OtgmError(f"{path}, line {line}: the column {twice[0]!r} appears twice.")
    top = [row for row in head if row[0] > line]
    if starts_with_units(top):
        del top[0]
    table = {
        line: tuple([sys.intern(cells[place]) for place in places.values()])  # most cells repeat others
        for line, cells in body(chain(top, rows), header, len(keys), path)
    }
    if not table:
        raise OtgmError(f"{path} has no rows below its header.")
    return pd.DataFrame(list(table.values()), index=list(table), columns=list(places), dtype=object)


def starts_with_units(rows: Sequence[Row]) -> bool:
    """Whether the first row holds only units, such as `mm` or `[px]`, each above a number."""
    if len(rows) < 2:
        return False
    # Dashes alone may be missing values.
    units = [pair for pair in zip_longest(rows[0][1], rows[1][1], fillvalue="") if pair[0] not in ("", "-")]
    return bool(units) and all(_UNIT.fullmatch(unit) and re.match(r"\W?\d", below) for unit, below in units)


def body(rows: Iterable[Row], header: list[str] | None, width: int, path: Path) -> Iterator[Row]:
    """The rows, at least `width` cells wide, without repeats of the header or a last row of totals."""
    summaries, held = 0, None
    for line, cells in (row for row in rows if row[1] != header):
        if any(cells[width:]):
            raise OtgmError(
                f"{path}, line {line}: there are {len(cells)} values for {width} columns. Give every "
                "column a heading, and put quotes round any value that holds the separator."
            )
        if held:
            yield held
        held = line, cells + [""] * (width - len(cells))
        summary = bool(_SUMMARY.fullmatch(next(filter(None, cells))))
        summaries += summary
    if held and not (summary and summaries == 1):  # a word that recurs is a class's name
        yield held


def parse_numbers(cells: Iterable[tuple[Hashable, str]], path: Path, column: str) -> np.ndarray:
    """Finite floats from (line, text) cells that share a decimal mark. It must be clear what 1,234 means."""
    numbers, marks = array("d"), set()
    grouped: dict[str, tuple[Hashable, str]] = {}  # the first cell like 1,234, and the first like 1.234
    for line, text in cells:
        plain = text.replace("−", "-").replace("_", "?")  # Python alone reads 1_0 as ten
        if _SPACED.fullmatch(plain):
            plain = "".join(plain.split())
        mark = plain[-4:-3]
        if mark in _GROUPED and _GROUPED[mark].fullmatch(plain):
            grouped.setdefault(mark, (line, text))
        else:
            marks.add("," if plain.rfind(",") > plain.rfind(".") else "." if "." in plain else "whole")
        both = _BOTH_MARKS.fullmatch(plain) if "," in plain else None
        if both:
            plain = plain.replace(both[1], "")
        try:
            numbers.append(float(plain.replace(",", ".")))
        except ValueError:
            numbers.append(math.nan)
        if not math.isfinite(numbers[-1]):
            problem = f"{text!r}, which is not a finite number" if text else "empty, but needs a number"
            raise OtgmError(f"{path}, line {line}: {column} is {problem}.")
    if "." in grouped and marks <= {"whole"} and _points_may_group(path, "whole" in marks):
        marks.add(",")
    unclear = grouped.get("." if "," in marks else ",")
    if unclear:
        raise OtgmError(
            f"{path}, line {unclear[0]}: {column} is {unclear[1]!r}, which may be a decimal or a count of "
            "thousands. Save it with commas between the cells, decimal points, and no thousands separators."
        )
    return np.frombuffer(numbers)


def numbers_or_nan(lines: pd.DataFrame, column: str, path: Path) -> pd.Series:
    """NaN where a field is empty or says so."""
    given = {line: text for line, text in lines[column].items() if not _NOT_A_NUMBER.fullmatch(text)}
    return pd.Series(parse_numbers(given.items(), path, column), list(given)).reindex(lines.index)


def plain_name(name: object) -> str:
    """With single, plain spaces between its words."""
    return " ".join(str(name).split())


def name_key(name: str) -> str:
    """Equal for names that differ only in how they were typed."""
    key = " ".join(unicodedata.normalize("NFKC", name).casefold().split()).rstrip(".\0")
    return re.sub(r"^(\d+)\.0+$", r"\1", key)


def _text_and_separator(path: Path, required: Sequence[str] = ()) -> tuple[str, str]:
    """The separator is the one that finds `required`, and gives the most even table."""
    text = read_text(path)

    def fit(separator: str) -> tuple[int, int]:
        head: list[list[str]] = []
        with suppress(OtgmError):  # the wrong separator may make nonsense of the quotes
            head.extend(cells for _, cells in islice(_rows(text, separator, path, strict=False), HEAD))
        widths = Counter(len(cells) for cells in head if len(cells) > 1)
        return -min((len(_absent(required, cells)) for cells in head), default=99), max([0, *widths.values()])

    below_header = islice(_lines(text), 1, HEAD)
    lines = [line.strip() for line in below_header if line.strip()]
    if all(map(_NUMBERS_IN_A_ROW.fullmatch, lines)) and not all(map(_SPACED.fullmatch, lines)):
        return text.removeprefix("# "), " "  # as NumPy's savetxt writes
    return text, max("\t;|,", key=fit)  # the comma is last, since it may be a decimal mark


def _points_may_group(path: Path, among_whole_numbers: bool) -> bool:
    """Whether 1.234 may be a thousand: some column has decimal commas, or the separator allows them."""
    text, separator = _text_and_separator(path)
    head = (cell for _, cells in islice(_rows(text, separator, path), HEAD) for cell in cells)
    commas = any(_DECIMAL_COMMA.fullmatch(cell) and not _GROUPED[","].fullmatch(cell) for cell in head)
    return commas or (among_whole_numbers and separator != "," and separator in text)


def _lines(text: str) -> Iterator[str]:
    return (found[0] for found in re.finditer(r".*\n?", text))  # a StringIO takes four bytes a letter


def _rows(text: str, separator: str, path: Path, strict: bool = True) -> Iterator[Row]:
    reader, line = csv.reader(_lines(text), delimiter=separator, skipinitialspace=True, strict=strict), 1
    try:
        for cells in reader:
            cells = list(map(str.strip, cells))
            if any(cells) and not cells[0].startswith("sep="):  # Excel's hint
                yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        raise OtgmError(
            f"{path}, line {line}: a quotation mark is unclosed or misplaced ({error})."
        ) from None


def _key(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def _absent(required: Sequence[str], cells: list[str]) -> list[str]:
    return [name for name in required if _key(name) not in map(_key, cells)]
