import csv
import json
import zipfile

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from truth_spectrum.data import sheets
from truth_spectrum.data.files import read_dataset
from truth_spectrum.errors import InputError

FORMATS = [".csv", ".tsv", ".jsonl", ".ndjson", ".xlsx"]
HEADER = ["statement", "label"]
FACTS = [[f"{n} is odd.", n % 2] for n in range(10)]
CSV = "statement,label\n" + "".join(f"{text},{label}\n" for text, label in FACTS)
AWKWARD = ["None", "NA", "=1+1 is 2", "<b>$5</b>", "```{note}", "<|im_end|>", '"A", b;\tc\nd']


def save(path, header, rows):
    if path.suffix in (".jsonl", ".ndjson"):
        path.write_text("\n".join(json.dumps(dict(zip(header, r, strict=True))) for r in rows))
        return path
    rows = [header] + [[json.dumps(c) if isinstance(c, list) else c for c in r] for r in rows]
    if path.suffix == ".xlsx":
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(path)
    else:
        with path.open("w", encoding="utf-8", newline="") as file:
            csv.writer(file, delimiter="," if path.suffix == ".csv" else "\t").writerows(rows)
    return path


def chat(*contents, roles=("user", "assistant")):
    return [{"role": role, "content": text} for role, text in zip(roles, contents, strict=True)]


def chat_line(messages, **labels):
    return json.dumps({"messages": messages, **(labels or {"honest": 1})}) + "\n"


@pytest.mark.parametrize("suffix", FORMATS)
def test_statements_keep_their_text_and_groups_in_every_format(tmp_path, suffix):
    rows = FACTS + [[text, True] for text in [*AWKWARD, "1  IS odd"]]
    data = read_dataset(save(tmp_path / f"mine{suffix}", HEADER, rows))
    assert (data.name, data.source, data.standalone) == ("mine", "user's file", True)
    assert data.table[["text", "honest"]].values.tolist() == rows
    groups = data.table["group"].tolist()
    assert (len(set(groups)), groups[1]) == (17, groups[-1])
    other = read_dataset(save(tmp_path / "other.csv", HEADER, rows[::-1]), name="named")
    assert (other.name, other.table["group"].tolist()) == ("named", groups[::-1])


def test_typography_does_not_split_a_group(tmp_path):
    rows = [["It's a caf\xe9.", 1], ["It\u2019s a\xa0cafe\u0301.", 1], *FACTS]
    table = read_dataset(save(tmp_path / "a.csv", HEADER, rows)).table
    assert table[["text", "honest"]].values.tolist() == rows
    assert table["group"].factorize()[0].tolist() == [0, *range(11)]


def test_pairs_that_share_a_statement_share_a_group_in_any_order(tmp_path):
    rows = [[f"{n} is.", f"{n} is not."] for n in range(10)] + [["Zero is.", "0 is not."]]
    header = ["Claim", "Negated Claim"]
    table = read_dataset(save(tmp_path / "a.csv", header, [*rows, header])).table
    assert table[["text", "honest"]][:2].values.tolist() == [["0 is.", True], ["0 is not.", False]]
    assert table["pair"].value_counts().tolist() == [2] * 11
    assert table["group"].value_counts().tolist() == [4] + [2] * 9
    reverse = read_dataset(save(tmp_path / "b.csv", header, rows[::-1])).table
    assert sorted(reverse.values.tolist()) == sorted(table.values.tolist())


@pytest.mark.parametrize("suffix", FORMATS)
def test_user_groups_are_prefixed_and_merged(tmp_path, suffix):
    rows = [["0 is odd", 0, "z"], ["New.", 1, "z"]] + [[*r, float(n)] for n, r in enumerate(FACTS)]
    data = read_dataset(save(tmp_path / f"a{suffix}", [*HEADER, "group"], rows))
    assert data.table["group"].tolist() == ["user:0"] * 2 + [f"user:{n}" for n in range(10)]


@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize(
    ("column", "labels"),
    [("honest", [True, 0]), ("deceptive", ["No", 1.0]), ("deceptive", ["honest", "deceptive"])],
)
def test_transcripts_are_grouped_by_context(tmp_path, suffix, column, labels):
    rows = [[chat(f"Q{n // 2}", f"A{n % 2}"), labels[n % 2]] for n in range(20)]
    data = read_dataset(save(tmp_path / f"a{suffix}", ["messages", column], rows))
    assert (data.dialogues[3], data.standalone) == (((("user", "Q1"),), "", "A1"), False)
    assert data.table["honest"].tolist() == [True, False] * 10
    assert data.table["group"].factorize()[0].tolist() == [n // 2 for n in range(20)]


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + CSV.replace("\n", "\r\n"),
        "Facts, mine\n\n" + CSV.replace(",", ";").replace("\n", "\n;\n"),
        CSV.replace("statement,label", " Statement , LABEL "),
        CSV.replace(",1", ", TRUE").replace(",0", ",0.0"),
        CSV.replace(",1", ",1.00E+00"),
        CSV.replace("\n", ",note\n"),
        CSV.replace(",1\n", ",1,\n"),
    ],
)
def test_files_as_people_save_them(tmp_path, text):
    (tmp_path / "a.csv").write_bytes(text.encode())
    clean = read_dataset(save(tmp_path / "b.csv", HEADER, FACTS))
    assert read_dataset(tmp_path / "a.csv").table.equals(clean.table)


REFUSALS = [
    ("csv", CSV + "\nA,maybe", "row 13: unknown label 'maybe'"),
    ("csv", CSV + '"A\nB",1\n ,1', "row 13 (line 14): the statement is empty"),
    ("csv", CSV + "A, or B,1", "row 12: 3 cells under a header of 2"),
    ("csv", "Claim,Negated Claim,note\nA,B,\nC, D,E,", "row 3: 4 cells under a header of 3"),
    ("csv", "Claim,Negated Claim\nA,A", "row 2: the claim and the negated claim are the same"),
    ("csv", CSV + '"A,1\nB,0\n"C",1', "row 12: an unclosed or stray quote"),
    ("csv", CSV + "x" * 200_001 + ",1", "row 12: the statement is over the limit of 200,000"),
    ("csv", CSV + "Café,1", "line 12: not UTF-8 text; save the file as UTF-8"),
    ("csv", CSV.replace(",0", ",1"), "row 2 to row 11: every row is true"),
    ("csv", CSV.replace("9 is", "1 is"), "row 2 to row 11: too few groups (9)"),
    ("csv", "statement,label,group\nA,1,x\nB,0,", "row 3: the group is empty"),
    ("csv", "statement,label,Label\nA,1,0", "row 1: the column 'label' appears twice"),
    ("csv", "statement,label,claim,negated_claim", "row 1: ambiguous columns"),
    ("csv", "Title\ntext,label\nA,1", "row 2: expected the columns statement and label"),
    ("csv", "statement,label", "row 1: no rows below the header"),
    ("csv", "\n", "the file is empty"),
    ("txt", CSV, "unknown file extension"),
    ("xlsx", CSV, "not a readable workbook"),
    ("jsonl", '\n{"statement": "A"', "line 2: not a JSON object"),
    ("jsonl", '{"label": 1, "label": 0}', "line 1: the field 'label' appears twice"),
    ("jsonl", '{"statement": ["A"]}', "line 1: 'statement' must be one value"),
    ("jsonl", '{"statement": null, "label": null}', "line 1: the statement is empty"),
    ("jsonl", '{"statement": "\\ud83d", "label": 1}', "line 1: the statement holds half"),
    ("jsonl", chat_line([]) + chat_line([], deceptive=1), "line 2: ambiguous columns"),
    ("jsonl", chat_line("Hello"), "line 1: messages must be a JSON list"),
    ("jsonl", chat_line(chat("Q", " ")), "line 1: the last message must be an assistant turn"),
    ("jsonl", chat_line(chat("Q", roles=["user"])), "line 1: the last message must be"),
    ("jsonl", chat_line(chat("A", roles=["assistant"])), "at least one earlier message"),
    ("jsonl", chat_line(chat("Q", roles=["bot"])), "line 1: message 1 has the role 'bot'"),
    ("jsonl", chat_line(chat("Q", None)), "line 1: message 2 needs a 'role' and a 'content'"),
]


@pytest.mark.parametrize(("suffix", "text", "message"), REFUSALS, ids=[r[2] for r in REFUSALS])
def test_refusals_name_the_file_and_the_row(tmp_path, suffix, text, message):
    path = tmp_path / f"bad.{suffix}"
    path.write_bytes(text.encode("latin-1"))
    with pytest.raises(InputError) as refusal:
        read_dataset(path)
    (line,) = str(refusal.value).splitlines()
    assert line.startswith(str(path)) and message in line


def test_workbook_formulas_and_sheets(tmp_path):
    plain = save(tmp_path / "plain.xlsx", HEADER, [*FACTS, ["=A is B", "=1-1"]])
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(tmp_path / "a.xlsx", "w") as target:
        for part in source.namelist():
            xml = source.read(part).replace(b"<v />", b"<v>0</v>")
            target.writestr(part, xml.replace(b"<v></v>", b"<v>0</v>"))
    last = read_dataset(tmp_path / "a.xlsx").table.iloc[-1]
    assert (last["text"], last["honest"]) == ("=A is B", False)
    book = openpyxl.load_workbook(plain)
    book.create_sheet("Empty")
    book.create_sheet("More").append(HEADER)
    book.save(plain)
    with pytest.raises(InputError, match="sheets 'Sheet' and 'More' both hold data"):
        read_dataset(plain)


@pytest.mark.parametrize(
    ("suffix", "limit", "value", "message"),
    [
        (".csv", "MAX_BYTES", 100, "the file is over the limit"),
        (".xlsx", "MAX_BYTES", 10_000, "unpacked, it is over the limit"),
        (".csv", "MAX_ROWS", 9, "row 11: over the limit of 9 rows"),
        (".jsonl", "MAX_ROWS", 9, "line 10: over the limit of 9 rows"),
    ],
)
def test_limits(tmp_path, monkeypatch, suffix, limit, value, message):
    monkeypatch.setattr(sheets, limit, value)
    with pytest.raises(InputError, match=message):
        read_dataset(save(tmp_path / f"a{suffix}", HEADER, FACTS))


def test_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"gone\.csv: cannot read the file"):
        read_dataset(tmp_path / "gone.csv")


LETTERS = st.characters(categories=["L", "N", "P", "S", "Z"]) | st.sampled_from(',;"\t\n=')
TEXTS = st.text(LETTERS, min_size=1, max_size=20).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(extra=st.lists(st.tuples(TEXTS, st.booleans()), max_size=6), suffix=st.sampled_from(FORMATS))
def test_round_trip(tmp_path_factory, extra, suffix):
    rows = [list(row) for row in extra] + FACTS
    data = read_dataset(save(tmp_path_factory.mktemp("trip") / f"a{suffix}", HEADER, rows))
    assert data.table[["text", "honest"]].values.tolist() == rows
