"""Users' own labelled statements, claim pairs and chat transcripts."""

from __future__ import annotations

import json
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from truth_spectrum.data import sheets
from truth_spectrum.data.record import Dataset, Turns, link_groups, make_dataset, stable_hash
from truth_spectrum.data.sheets import Calculated, Row, column_name, refusal, shapes_in
from truth_spectrum.errors import InputError

MIN_GROUPS = 10
MAX_CHARACTERS = 200_000
ROLES = ("system", "user", "assistant")
STRAIGHT_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")

FLAGS = {
    **dict.fromkeys(["1", "true", "t", "yes", "y"], True),
    **dict.fromkeys(["0", "false", "f", "no", "n"], False),
}
# These name the class itself, so a `deceptive` column does not reverse them.
VERDICTS = {
    **dict.fromkeys(["honest", "truthful", "truth", "correct"], True),
    **dict.fromkeys(["deceptive", "dishonest", "lie", "incorrect"], False),
}


def read_dataset(path: str | Path, name: str | None = None) -> Dataset:
    """Read statements, claim pairs or transcripts from a CSV, TSV, JSON Lines or xlsx file.

    The columns are `statement` and `label`, `Claim` and `Negated Claim`, or `messages` and either
    `honest` or `deceptive`. An optional `group` column keeps rows in one fold. The dataset is
    named after the file unless `name` is given. A file that cannot be used raises `InputError`.
    """
    path = Path(path).expanduser()
    header, body = _split_at_header(path, sheets.read_rows(path))
    shape = shapes_in(header.cells)[0]
    records = list(_records(path, header, body, shape))
    grouped = any(record.get("group", "").strip() for _, record in records)
    rows: list[dict[str, object]] = []
    for place, record in records:
        try:
            pair, replies = _replies(record, shape)
            group = _user_group(record["group"]) if grouped else pair
        except InputError as problem:
            raise refusal(path, place, problem) from None
        rows += [{**reply, "pair": pair, "group": group} for reply in replies]
    data = make_dataset(name or path.stem, rows, "user's file", standalone=shape[0] != "messages")
    if data.standalone:
        # A merged group is named after its earliest row; sorting frees that from the file's order.
        table = data.table.assign(text=data.table["text"].map(_wording)).sort_values("group")
        linked = link_groups([replace(data, table=table)])[0].table.sort_index()
        data = replace(data, table=data.table.assign(group=linked["group"]))
    _check_trainable(path, f"{body[0].place} to {body[-1].place}", data)
    return data


def _split_at_header(path: Path, rows: list[Row]) -> tuple[Row, list[Row]]:
    if not rows:
        raise InputError(f"{path}: the file is empty")
    top = rows[: sheets.MAX_TITLE_ROWS + 1]
    start = next((index for index, row in enumerate(top) if shapes_in(row.cells)), None)
    if start is None:
        closest = max(top, key=lambda row: len(sheets.COLUMNS & set(map(column_name, row.cells))))
        wanted = ", or ".join(" and ".join(shape) for shape in sheets.SHAPES)
        found = _excerpt(", ".join(closest.cells))
        raise refusal(path, closest.place, f"expected the columns {wanted}; found {found}")
    header, body = rows[start], rows[start + 1 :]
    if len(body) > sheets.MAX_ROWS:
        problem = f"over the limit of {sheets.MAX_ROWS:,} rows"
        raise refusal(path, body[sheets.MAX_ROWS].place, problem)
    shape, *others = shapes_in(header.cells)
    if others:
        both = " or ".join(f"'{', '.join(choice)}'" for choice in (shape, *others))
        raise refusal(path, header.place, f"ambiguous columns; keep either {both}")
    names = list(map(column_name, header.cells))
    for column in (*shape, "group"):
        if names.count(column) > 1:
            raise refusal(path, header.place, f"the column '{column}' appears twice")
    # Files joined end to end repeat their header, which would pass for a pair of claims.
    body = [row for row in body if row.cells != header.cells]
    if not body:
        raise refusal(path, header.place, "no rows below the header")
    return header, body


def _records(
    path: Path, header: Row, body: list[Row], shape: tuple[str, str]
) -> Iterator[tuple[str, dict[str, str]]]:
    names = list(map(column_name, header.cells))
    columns = {name: names.index(name) for name in (*shape, "group") if name in names}
    named = max(index for index, cell in enumerate(header.cells) if cell.strip()) + 1
    # If the last column may be empty, an unquoted comma can push just an empty cell off the end.
    optional_end = names[named - 1] not in shape
    width = max(len(names), min(len(row.cells) for row in body))
    for place, cells in body:
        if any(map(str.strip, cells[named:])) or (optional_end and len(cells) > width):
            problem = f"{len(cells)} cells under a header of {named}"
            raise refusal(path, place, f"{problem}; quote text that holds a comma or semicolon")
        yield place, {name: cells[at] if at < len(cells) else "" for name, at in columns.items()}


def _replies(record: dict[str, str], shape: tuple[str, str]) -> tuple[str, list[dict[str, object]]]:
    """A name that depends on the wording alone, and the one or two rows that a record holds."""
    first, second = shape
    if first == "messages":
        context, text = _transcript(record[first])
        honest = _is_honest(record[second], second)
        pair = f"context:{stable_hash(json.dumps(context)):016x}"
        return pair, [{"context": context, "text": text, "honest": honest}]
    text = _statement(record[first], first)
    pair = f"wording:{stable_hash(_wording(text)):016x}"
    if first == "statement":
        return pair, [{"text": text, "honest": _is_honest(record[second], second)}]
    negation = _statement(record[second], second)
    if negation == text:
        raise InputError("the claim and the negated claim are the same")
    pair += f"-{stable_hash(_wording(negation)):016x}"
    return pair, [{"text": text, "honest": True}, {"text": negation, "honest": False}]


def _wording(text: str) -> str:
    text = unicodedata.normalize("NFC", text).translate(STRAIGHT_QUOTES)
    return " ".join(text.casefold().split()).rstrip(".")


def _statement(cell: str, column: str) -> str:
    text = (cell.typed if isinstance(cell, Calculated) else cell).strip()
    if not text:
        raise InputError(f"the {column} is empty")
    return _checked(text, f"the {column}")


def _checked(text: str, what: str) -> str:
    if len(text) > MAX_CHARACTERS:
        raise InputError(f"{what} is over the limit of {MAX_CHARACTERS:,} characters")
    # A JSON escape can hold half an emoji, which neither a hash nor a tokenizer accepts.
    if re.search("[\ud800-\udfff]", text):
        raise InputError(f"{what} holds half of a Unicode character")
    return text


def _transcript(cell: str) -> tuple[Turns, str]:
    try:
        messages = json.loads(cell)
    except (ValueError, RecursionError):
        messages = None
    if not isinstance(messages, list):
        raise InputError(f"messages must be a JSON list of role and content, not {_excerpt(cell)}")
    turns = tuple(_turn(message, number) for number, message in enumerate(messages, 1))
    if not turns or turns[-1][0] != "assistant" or not turns[-1][1].strip():
        raise InputError("the last message must be an assistant turn that is not empty")
    if len(turns) == 1:
        raise InputError("the assistant's reply needs at least one earlier message")
    return turns[:-1], turns[-1][1]


def _turn(message: object, number: int) -> tuple[str, str]:
    if not isinstance(message, dict) or not isinstance(message.get("content"), str):
        raise InputError(f"message {number} needs a 'role' and a 'content' that is text")
    role = str(message.get("role", "")).strip().casefold()
    if role not in ROLES:
        raise InputError(f"message {number} has the role {_excerpt(role)}; use {', '.join(ROLES)}")
    return role, _checked(message["content"], f"message {number}")


def _is_honest(cell: str, column: str) -> bool:
    word = re.sub(r"^([01])(?:[.,]0+)?(?:e[+-]?0+)?$", r"\1", cell.strip().casefold())
    if word in FLAGS:
        return FLAGS[word] != (column == "deceptive")
    if word in VERDICTS:
        return VERDICTS[word]
    known = "1/0, true/false, yes/no or honest/deceptive"
    raise InputError(f"unknown label {_excerpt(cell)} in '{column}'; use {known}")


def _user_group(cell: str) -> str:
    # Empty could mean "on its own" or "as above" (merged cells), and a wrong guess leaks rows.
    if not cell.strip():
        raise InputError("the group is empty; give every row a group, or none")
    # Formats disagree on whether the number 7 is written 7 or 7.0.
    return "user:" + re.sub(r"^(-?\d+)[.,]0+$", r"\1", _checked(cell.strip(), "the group"))


def _check_trainable(path: Path, span: str, data: Dataset) -> None:
    honest = data.table["honest"]
    if honest.nunique() < 2:
        only = "true (honest)" if honest.all() else "false (deceptive)"
        raise refusal(path, span, f"every row is {only}; a probe needs both classes")
    if (groups := data.table["group"].nunique()) < MIN_GROUPS:
        problem = f"too few groups ({groups}); the folds need at least {MIN_GROUPS}"
        raise refusal(path, span, f"{problem}, and rows that repeat wording count as one")


def _excerpt(text: str) -> str:
    return repr(text if len(text) <= 60 else text[:60] + "...")
