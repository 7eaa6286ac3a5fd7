"""CSV, TSV, JSON Lines and xlsx files as numbered rows of text cells."""

from __future__ import annotations

import csv
import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import closing
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

from truth_spectrum.errors import InputError

MAX_BYTES = 200_000_000
MAX_ROWS = 1_000_000
MAX_TITLE_ROWS = 50

SHAPES = (
    ("statement", "label"),
    ("claim", "negated claim"),
    ("messages", "honest"),
    ("messages", "deceptive"),
)
COLUMNS = {"group"}.union(*SHAPES)


class Row(NamedTuple):
    """`place` is what the user's editor shows, such as "row 3" or "line 3"."""

    place: str
    cells: list[str]


class Calculated(str):
    """A formula's result that is not text: fine as a label, but a statement is what was `typed`."""

    typed: str


def column_name(cell: str) -> str:
    return " ".join(cell.casefold().replace("_", " ").replace("-", " ").split())


def shapes_in(cells: list[str]) -> list[tuple[str, str]]:
    names = set(map(column_name, cells))
    return [shape for shape in SHAPES if names.issuperset(shape)]


def refusal(path: Path, place: str, problem: object) -> InputError:
    return InputError(f"{path}, {place}: {problem}")


def read_rows(path: Path) -> list[Row]:
    """The rows that are not blank. The keys of a JSON Lines file come first, as its header."""
    reader = READERS.get(path.suffix.lower())
    if reader is None:
        raise InputError(f"{path}: unknown file extension; use one of {', '.join(READERS)}")
    try:
        _check_size(path, path.stat().st_size, "the file")
        # One row past the limit is enough to refuse the file.
        return list(islice(reader(path), MAX_TITLE_ROWS + MAX_ROWS + 2))
    except OSError as error:
        raise InputError(f"{path}: cannot read the file ({error.strerror})") from error
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise refusal(path, f"line {line}", "not UTF-8 text; save the file as UTF-8") from error


def _check_size(path: Path, size: int, what: str) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path}: {what} is over the limit of {MAX_BYTES // 10**6} MB")


def _delimited_rows(path: Path) -> Iterator[Row]:
    text = path.read_text(encoding="utf-8-sig")
    # The default of 131,072 characters is less than a long transcript.
    csv.field_size_limit(max(csv.field_size_limit(), MAX_BYTES))
    delimiter = _delimiter(text[:100_000], "\t" if path.suffix.lower() == ".tsv" else ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    number, place = 1, "row 1"
    try:
        for cells in reader:
            if any(map(str.strip, cells)):
                yield Row(place, cells)
            # After a cell with a line break, a spreadsheet and a text editor count differently.
            number, line = number + 1, reader.line_num + 1
            place = f"row {number}" if line == number else f"row {number} (line {line})"
    except csv.Error as error:
        problem = 'an unclosed or stray quote; quote the whole cell and write " inside it as ""'
        raise refusal(path, place, problem) from error


def _delimiter(head: str, usual: str) -> str:
    """The one that splits a header into known columns, as statements are full of punctuation."""
    for delimiter in dict.fromkeys(usual + ",;\t"):
        rows = csv.reader(io.StringIO(head), delimiter=delimiter, skipinitialspace=True)
        if any(map(shapes_in, rows)):
            return delimiter
    return usual


def _json_rows(path: Path) -> Iterator[Row]:
    header = Row("line 1", [])
    records: list[tuple[str, dict[str, str]]] = []
    # Not splitlines: it also splits at U+2028, which JSON allows inside a string.
    for number, line in enumerate(io.StringIO(path.read_text(encoding="utf-8-sig")), 1):
        if not line.strip():
            continue
        place = f"line {number}"
        record = _json_record(path, place, line)
        if added := [name for name in record if name not in header.cells]:
            header = Row(place, header.cells + added)
        if not record:
            raise refusal(path, place, f"none of the fields {', '.join(sorted(COLUMNS))}")
        records.append((place, record))
        if len(records) > MAX_ROWS:
            break
    if records:
        yield header
    for place, record in records:
        yield Row(place, [record.get(name, "") for name in header.cells])


class _JsonObject(dict[str, Any]):
    """Remembers repeated keys, of which `json` would silently keep the last."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def _json_record(path: Path, place: str, line: str) -> dict[str, str]:
    try:
        parsed = json.loads(line, object_pairs_hook=_JsonObject, parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        parsed = None
    if not isinstance(parsed, _JsonObject):
        raise refusal(path, place, "not a JSON object; write one whole object on each line")
    record: dict[str, str] = {}
    for key, value in parsed.pairs:
        if (name := column_name(key)) not in COLUMNS:
            continue
        if name in record:
            raise refusal(path, place, f"the field '{name}' appears twice")
        if isinstance(value, list | dict):
            if name != "messages":
                raise refusal(path, place, f"'{name}' must be one value, not a list or an object")
            value = json.dumps(value)
        record[name] = "" if value is None else str(value)
    return record


def _workbook_rows(path: Path) -> Iterator[Row]:
    from openpyxl import load_workbook

    try:
        with zipfile.ZipFile(path) as archive:
            _check_size(path, sum(part.file_size for part in archive.infolist()), "unpacked, it")
        # openpyxl gives a formula's result or its text, never both.
        with (
            closing(load_workbook(path, read_only=True, data_only=True)) as shown,
            closing(load_workbook(path, read_only=True)) as typed,
        ):
            chosen = None
            for sheet in shown.worksheets:
                for row in _sheet_rows(sheet, typed[sheet.title]):
                    if (chosen := chosen or sheet.title) != sheet.title:
                        problem = f"sheets {chosen!r} and {sheet.title!r} both hold data; keep one"
                        raise refusal(path, row.place, problem)
                    yield row
    except (InputError, PermissionError):
        raise
    except Exception as error:  # A damaged workbook fails in zipfile, zlib, XML or openpyxl.
        raise InputError(f"{path}: not a readable workbook; save it again as .xlsx") from error


def _sheet_rows(shown: Any, typed: Any) -> Iterator[Row]:
    # Some programs record too small a size for the sheet, which would cut it short.
    shown.reset_dimensions()
    typed.reset_dimensions()
    for number, (results, sources) in enumerate(zip(shown.rows, typed.rows, strict=True), 1):
        cells = list(map(_cell_text, results, sources))
        while cells and not cells[-1].strip():
            cells.pop()
        if cells:
            yield Row(f"row {number}", cells)


def _cell_text(shown: Any, typed: Any) -> str:
    text = "" if shown.value is None else str(shown.value)
    if typed.data_type == "f" and shown.data_type not in ("s", "str"):
        # Writers store any text with a leading "=" as a formula, with no result, 0 or an error.
        source = str(getattr(typed.value, "text", typed.value))
        result = Calculated(text or source)
        result.typed = source
        return result
    return text.replace("_x000D_", "\r").replace("\r\n", "\n")


READERS = {
    ".csv": _delimited_rows,
    ".tsv": _delimited_rows,
    ".jsonl": _json_rows,
    ".ndjson": _json_rows,
    ".xlsx": _workbook_rows,
}
