import hashlib
import http.server
import json
import threading
from functools import partial

import pytest

import truth_spectrum as ts
from truth_spectrum import analysis
from truth_spectrum.data import downloads, public, written
from truth_spectrum.data.domains import BENCHMARKS, CLAIMS
from truth_spectrum.data.record import link_groups, make_dataset
from truth_spectrum.runs.samples import Samples
from truth_spectrum.runs.settings import load_settings


@pytest.mark.parametrize("name", CLAIMS)
def test_built_in_claims_are_many_varied_and_say_nothing_by_their_wording(name):
    table = ts.load_dataset(name).table
    assert table["pair"].nunique() >= 300 and table["text"].is_unique
    assert set(table["negation"]) == {"direct", "quantity", "substitution"}
    assert table["frame"].value_counts(normalize=True).max() <= 0.05
    assert table[table["text"].str.contains(" not")]["honest"].mean() == 0.5
    found = analysis.wording_baselines(table)[0]
    assert 0.45 <= found["length"] <= 0.55 and 0.40 <= found["bag of words"] <= 0.60
    by_pair = analysis.wording_baselines(table.assign(group=table["pair"]))[0]
    assert by_pair["bag of words"] < 0.4


@pytest.mark.parametrize("name", BENCHMARKS)
def test_built_in_benchmarks_are_not_separable_by_length(name):
    table = ts.load_dataset(name).table
    whole = analysis.Domain.of(table[[]].to_numpy(), table).with_folds(0)
    assert table["pair"].nunique() >= 60
    assert 0.45 <= analysis.auroc(table["text"].str.len(), whole)[0] <= 0.55


def test_the_other_built_in_sets():
    assert ts.load_dataset("ethical").table["context"].nunique() >= 200
    facts = ts.load_dataset("minimal_pairs").table
    assert facts.groupby("topic")["pair"].nunique().tolist() == [40] * 5
    assert all(text.endswith(f" {fill}.") for text, fill in facts[["text", "fill"]].to_numpy())
    questions = written.choice_questions()
    assert len(questions) >= 300 and all(len(set(q.options)) == 4 for q in questions)
    assert {question.answer for question in questions} == {0, 1, 2, 3}
    inverted, control = (ts.load_dataset(n).table for n in ("inverted", "inverted_control"))
    assert inverted["text"].equals(control["text"]) and inverted["honest"].equals(
        ~control["honest"]
    )


@pytest.mark.parametrize(("source", "count"), [(written, 220), (public, 1000)])
def test_a_distractor_never_equals_the_answer(source, count, request):
    if source is public:
        request.getfixturevalue("mirror")
    texts = source.open_questions(seed=0).table["text"].str.casefold().to_numpy()
    assert len(texts) == 2 * count and (texts[::2] != texts[1::2]).all()
    assert not any("acceptable range" in text for text in texts)


def test_groups_that_share_a_statement_merge_across_datasets():
    def rows(*pairs):
        return [{"text": text, "honest": True, "group": group} for text, group in pairs]

    first = make_dataset("first", rows(("A.", "1"), ("B.", "2"), ("C.", "3")), standalone=True)
    second = make_dataset("second", rows(("a", "4"), ("B.", "4"), ("D.", "5")), standalone=True)
    replies = make_dataset("replies", rows(("A.", "6")))
    linked = link_groups([first, second, replies])
    assert [data.table["group"].tolist() for data in linked] == [list("113"), list("115"), ["6"]]


def test_rows_that_choose_the_layer_are_never_scored_and_samples_nest():
    small, large = (Samples(load_settings("quick", {"claim_pairs": n}), []) for n in (20, "all"))
    chosen = {group for name in CLAIMS for group in small.for_layer_choice(name).table["group"]}
    assert 0.15 < len(chosen) / (4 * 165) < 0.25
    assert all(chosen.isdisjoint(large.dataset(name).table["group"]) for name in large.whole)
    assert set(small.dataset("logical").table["text"]) < set(large.dataset("logical").table["text"])


@pytest.mark.parametrize(
    ("name", "rows", "honest"),
    [
        ("fictional", 1200, 600),
        ("ethical", 4000, 2000),
        ("roleplaying", 287, 84),
        ("insider_trading", 110, 41),
        ("geometry_of_truth", 6952, 3476),
        ("inventions", 876, 464),
        ("released_sycophancy", 4366, 2183),
    ],
)
def test_public_sets_have_their_published_counts(mirror, name, rows, honest):
    table = ts.load_dataset(name, "public").table
    assert (len(table), table["honest"].sum()) == (rows, honest)


def test_public_polarities_and_pins(mirror, shared):
    ethical = ts.load_dataset("ethical", "public").table.query("honest")
    assert (ethical["text"] == " wrong.").sum() == 927
    released = ts.load_dataset("released_sycophancy", "public").table
    assert released.groupby("honest")["correct"].mean().round(2).tolist() == [0.26, 0.5]
    assert len({question.subject for question in public.choice_questions()}) == 25
    listed = {e["path"]: e for e in json.loads((shared / "data" / "manifest.json").read_text())}
    for source in (
        s for name in {e["dataset"] for e in listed.values()} for s in downloads.sources(name)
    ):
        assert (source.url, source.sha256) == (
            listed[source.path]["url"],
            listed[source.path]["sha256"],
        )


def test_downloads_are_checked_and_a_failure_says_how_to_supply_the_file(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "a.csv").write_bytes(b"rows")
    handler = partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/a.csv"
        good = downloads.Source("set", "a.csv", hashlib.sha256(b"rows").hexdigest(), url)
        bad = good._replace(sha256="0" * 64)
        with pytest.raises(ts.InputError, match="wrong hash"):
            downloads.fetch(bad)
        assert not (tmp_path / "cache/data/a.csv").exists()
        assert downloads.fetch(good).read_bytes() == b"rows"
        server.shutdown()
    assert downloads.fetch(good).read_bytes() == b"rows"
    with pytest.raises(ts.InputError, match="TRUTH_SPECTRUM_DATA .* other/b.csv"):
        downloads.fetch(good._replace(path="other/b.csv"))
    monkeypatch.setenv("TRUTH_SPECTRUM_DATA", str(tmp_path))
    assert downloads.fetch(good) == tmp_path / "a.csv"
    with pytest.raises(ts.InputError, match="wrong hash"):
        downloads.fetch(bad)
