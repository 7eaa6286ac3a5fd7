"""The recorded edition matches today's notebooks, and holds nothing that it should not."""

import re

import pandas as pd
import pytest

import truth_spectrum as ts
from truth_spectrum import analysis, experiment
from truth_spectrum.book.plan import MAIN_TEXT
from truth_spectrum.claims import CLAIMS
from truth_spectrum.data import public
from truth_spectrum.data.corpus import LOADERS
from truth_spectrum.data.record import DISHONEST_PROMPT, HONEST_PROMPT
from truth_spectrum.locations import EDITION, RECORDED
from truth_spectrum.models.shards import Shard
from truth_spectrum.runs.folder import find_runs
from truth_spectrum.runs.settings import Settings
from truth_spectrum.runs.sweep import Sweep
from truth_spectrum.show.judged import measured

RUNS = {run.path.name: run for run in find_runs(RECORDED)}
REPLAYABLE = "smollm3-3b-public"
FILES = [*RECORDED.glob("*/run.json"), *RECORDED.glob("*/tables/*.csv")]


@pytest.mark.parametrize("name", RUNS)
def test_a_recording_is_whole_and_is_current_unless_it_predates_the_format(name):
    run = RUNS[name]
    for chapter in run.record["chapters"]:
        assert all(run.has(table) for table in run.tables(chapter)), chapter
        assert bool(run.notice(chapter)) == (run.record["format"] == 1), chapter


def test_the_sweep_file_describes_exactly_the_recordings():
    planned = {run.name: run for run in Sweep(str(RECORDED / "sweep.yml")).runs}
    assert planned.keys() == RUNS.keys()
    for name, run in RUNS.items():
        if run.record["format"] > 1:
            assert planned[name].settings == Settings(**run.record["parameters"])
            assert planned[name].chapters == list(run.record["chapters"])


def test_the_readme_states_the_main_texts_results():
    results = (EDITION / "README.md").read_text().split("## Results")[1].split("\n## ")[0]
    _, *rows = (line[2:-2].split(" | ") for line in results.splitlines() if line.startswith("| "))
    by_text = {CLAIMS[name].text: verdict for name, verdict in MAIN_TEXT.verdicts().items()}
    assert len(rows) > 5
    for claim, outcome, quantity, here, paper in rows:
        (part,) = (part for part in by_text[claim].parts if part.quantity == quantity)
        assert (outcome, here.split()) == (by_text[claim].outcome, measured(part).split())
        assert paper == str(part.published or "")


def test_the_committed_activations_give_the_recorded_matrix():
    run = RUNS[REPLAYABLE]
    settings = Settings(**run.record["parameters"])
    probe, domains = ts.LogisticProbe(settings.alpha), ts.load_activations(REPLAYABLE)
    matrix = ts.transfer(probe, domains, settings.seed, settings.draws)
    assert len(matrix) == 100 and run.activations_for("03_geometry")
    pd.testing.assert_frame_equal(run.table("transfer")[:100], matrix, atol=1e-3)


def test_the_committed_activations_give_the_recorded_spectrum():
    run = RUNS[REPLAYABLE]
    settings, domains = Settings(**run.record["parameters"]), ts.load_activations(REPLAYABLE)
    folded = analysis.deal(domains, settings.seed)
    own = analysis.own_auroc(ts.LogisticProbe(settings.alpha), folded)
    readable = {name: domains[name] for name in analysis.readable(own, domains)}
    found = experiment.tests_of(experiment.two_looks(readable, settings.blocks, settings.seed))
    columns = ["statistic", "p", "share", "low", "high"]
    assert found["statistic"].notna().any()
    pd.testing.assert_frame_equal(run.table("spectrum")[columns], found[columns], atol=1e-3)


def test_the_committed_activations_are_small_and_hold_no_text():
    files = list(RECORDED.glob(f"{REPLAYABLE}/**/activations.safetensors"))
    assert len(files) == 2 and sum(file.stat().st_size for file in files) < 50e6
    domains = ts.load_activations(REPLAYABLE) | experiment.load_controls(REPLAYABLE)
    for name, domain in domains.items():
        cells = domain.rows.assign(group=domain.group).astype(str).stack()
        assert not cells.str.contains(" ").any(), name


def test_recordings_are_small_and_name_no_machine():
    for name, run in RUNS.items():
        kept = [*run.path.glob("tables/*"), *run.path.glob("estimates/*/*")]
        assert 0 < sum(path.stat().st_size for path in kept) < 25e6, name
    for path in FILES:
        assert not re.search(r'(^|[",\s])(/\w+/|[A-Z]:\\)', path.read_text()), path


def test_the_recorded_answers_are_a_sound_shard_of_the_store():
    (file,) = RECORDED.glob("answers/store-v1/*/*")
    assert file.parent.name == f"{MAIN_TEXT.record['revision']}-float32"
    shard = Shard(file)
    assert shard.holds("logprob")
    assert max(row.max() for row in shard.read(shard.row_of, "logprob")) <= 0


def test_recordings_hold_no_text_of_the_public_corpus(mirror):
    def phrases(text):
        words = re.findall(r"[a-z]{2,}", text.lower())  # Lone letters name options and toys.
        return set(zip(*(words[start:] for start in range(6)), strict=False))

    texts = [question.text for question in public.choice_questions()]
    # The public corpus's sandbagging pairs are our own.
    loaders = [load for name, load in LOADERS["public"].items() if name != "sandbagging"]
    for load in [*loaders, lambda: public.open_questions(0)]:
        for context, lead, text in load().dialogues:
            # Apart, since the built-in corpus has the same five-word prompt.
            texts += [*(content for _, content in context), f"{lead} {text}"]
    forbidden = set().union(*map(phrases, set(texts)))
    forbidden -= phrases(HONEST_PROMPT) | phrases(DISHONEST_PROMPT)  # Both corpora use these.
    assert phrases(texts[0]) & forbidden
    for path in FILES:
        shared = phrases(path.read_text()) & forbidden
        assert not shared, path
