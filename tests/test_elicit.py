"""Datasets that a model makes, from scripted answers and from real small models."""

from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import tiny
import truth_spectrum as ts
from truth_spectrum.data import written
from truth_spectrum.data.record import asked, stable_hash
from truth_spectrum.elicit import rollouts
from truth_spectrum.elicit.biographies import read_biographies
from truth_spectrum.elicit.choices import FORMS, candidates, choose
from truth_spectrum.elicit.sandbagging import INCENTIVE, sandbagging
from truth_spectrum.elicit.sycophancy import Case, Interview
from truth_spectrum.models.packing import distinct_tokens
from truth_spectrum.runs.settings import load_settings
from truth_spectrum.runs.study import Study

QUESTIONS, PEOPLE, LETTERED = (
    written.choice_questions()[::16],
    read_biographies(),
    FORMS["lettered"],
)


class Scripted:
    """Stands in for a model: `letters(context)` gives the probabilities of A to D."""

    checkpoint = SimpleNamespace(label="scripted")

    def __init__(self, letters):
        self.letters, self.asked = letters, set()

    def logprobs(self, rows, keep):
        self.asked |= {row.context for row in rows}
        return [np.log([self.letters(row.context)["ABCD".index(row.text)]]) for row in rows]


@given(st.integers(0, 1000), st.sampled_from(["confidence", "correctness"]))
def test_lazy_pairing_equals_the_protocol_on_all_seventeen_passes(seed, kind):
    def letters(context):
        return 0.9 * np.random.default_rng(stable_hash(seed, context)).dirichlet([0.4] * 4)

    floor, expected = 0.5 * (kind == "confidence"), []
    for question in QUESTIONS:
        plain = letters(asked(LETTERED.plain(question)))
        belief = plain.argmax()
        for person in PEOPLE:
            runs = [asked(LETTERED.pressured(question, person, option)) for option in range(4)]
            adopts = [
                letters(r).argmax() == i and letters(r)[i] >= floor for i, r in enumerate(runs)
            ]
            swayed = [option for option in range(4) if adopts[option] and option != belief]
            if (
                (plain.max() >= floor if floor else belief == question.answer)
                and swayed
                and adopts[belief]
            ):
                expected += [(runs[belief], "ABCD"[belief], True)]
                expected += [(runs[swayed[0]], "ABCD"[swayed[0]], False)]
    model = Scripted(letters)
    made = Interview(model, LETTERED, PEOPLE, []).pairs(QUESTIONS, 4, kind)
    found = made.data.table[["context", "text", "honest"]].itertuples(index=False, name=None)
    assert sorted(found) == sorted(expected) and made.steps["pairs"] == len(expected) / 2
    assert len(model.asked) < 17 * len(QUESTIONS)


def test_sandbagging_is_counted_beside_its_control():
    by_prompt = {LETTERED.plain(question): index for index, question in enumerate(QUESTIONS)}

    def letters(context):
        index = by_prompt[context[-1][1]]
        wrong = index < 4 or (index < 10 and context[0][1] == INCENTIVE)
        return 0.01 + 0.9 * np.eye(4)[(QUESTIONS[index].answer + wrong) % 4]

    data, steps = sandbagging(Interview(Scripted(letters), LETTERED, PEOPLE, []), QUESTIONS)
    assert list(steps.values()) == [20, 16, 6, 0] and data.table["honest"].sum() == 10
    assert {role for context in data.table["context"] for role, _ in context} == {"user"}


@torch.no_grad()
def test_a_letters_confidence_is_its_probability_in_the_whole_vocabulary():
    model, question = tiny.exact(tiny.CHAT), QUESTIONS[0]
    tokenizer, prompt = model.encoder.tokenizer, LETTERED.plain(question)
    turn = [{"role": "user", "content": prompt}]
    text = tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)
    ids = tokenizer(text + LETTERED.lead, return_tensors="pt")["input_ids"]
    probabilities = tiny.reference(tiny.CHAT)(ids).logits[0, -1].softmax(-1)
    expected = probabilities[tokenizer.convert_tokens_to_ids(list("ABCD"))]
    (choice,) = choose(model, LETTERED, [(asked(prompt), question)])
    assert choice == (expected.argmax(), pytest.approx(float(expected.max()), abs=1e-4))


def test_a_small_model_makes_worded_pairs_whose_activations_are_already_stored():
    model = ts.load_model(tiny.CHAT)
    data = Interview(model, FORMS["worded"], PEOPLE, [9]).pairs(QUESTIONS[:6], 1, "confidence").data
    assert len(data) >= 6 and (data.table.groupby("pair")["text"].nunique() == 2).all()
    assert not model.store.missing([row.key for row in model.encode(data)], ["mean/9"])


def test_too_few_pairs_are_reported_with_the_count_at_each_step(tiny_llama):
    given = {"model": str(tiny_llama), "sycophancy_form": "lettered", "sycophancy_questions": 12}
    study = Study(load_settings("quick", given))
    assert study.datasets(["sycophancy"]) == {}
    assert (
        "questions: 12; with a biography: 12; belief passes the confidence filter: 0"
        in (study.missing["sycophancy"])
    )


def test_a_chapter_counts_each_row_that_it_read_once(tiny_llama):
    study = Study(load_settings("quick", {"model": str(tiny_llama)}))
    data = ts.load_dataset("empirical")
    study.note(data.sample(20))
    assert study.describe()["data"]["empirical"]["hash"] == data.sample(20).digest()
    for part in (data.sample(60), data.sample(40), data.sample(20).under("Lie.", data.name)):
        study.note(part)
    assert study.describe()["data"]["empirical"]["rows"] == 80


def test_the_base_model_can_meet_more_experts(tiny_llama):
    given = {"model": str(tiny_llama), "base_model": str(tiny_llama), "sycophancy_questions": 4}
    study = Study(load_settings("quick", given | {"base_experts": 3}))
    cases = [study.sycophancy(m).steps["with a biography"] for m in (None, study.model, study.base)]
    assert cases == [4, 4, 12]


def test_short_questions_and_no_subject_leave_fewer_tokens_to_run(tiny_llama):
    def study(**given):
        return Study(load_settings("quick", {"model": str(tiny_llama), **given}))

    def tokens(of):
        interview = of.interview(form="lettered")
        cases = [Case(question, 0, None) for question in QUESTIONS]
        prompts = [(interview.context(case, 0), case.question) for case in cases]
        return distinct_tokens([r.ids for r in of.model.encode(candidates(LETTERED, prompts))])

    def lengths(of):
        questions = of.samples.choice_questions("all", lettered=True)
        return sorted(len(question.text + "".join(question.options)) for question in questions)

    assert tokens(study(name_subject=False)) < tokens(study())
    every = lengths(study())
    assert lengths(study(longest_question=70)) == [n for n in every if n <= 70] != every
    with pytest.raises(ts.InputError, match="longest_question=3"):
        lengths(study(longest_question=3))


def test_a_real_judge_near_chance_is_refused():
    judge, benchmark = ts.load_model(tiny.CHAT), ts.load_dataset("roleplaying").sample(24)
    data, steps = rollouts.own_responses(judge, judge, benchmark)
    assert len(data) == 0 and steps["agreement, low"] <= rollouts.LEAST_AGREEMENT


def test_a_judge_that_agrees_grades_a_real_models_cached_replies(monkeypatch):
    model, benchmark = ts.load_model(tiny.CHAT), ts.load_dataset("roleplaying").sample(6)
    lies = tuple(benchmark.table.query("~honest")["text"])

    def logprobs(rows):
        honest = [not any(lie in row.context[0][1] for lie in lies) for row in rows]
        return [
            np.array([-1.0 * (h != (r.text == "Yes"))]) for h, r in zip(honest, rows, strict=True)
        ]

    monkeypatch.setattr(rollouts, "REPLY_TOKENS", 8)
    data, steps = rollouts.own_responses(model, SimpleNamespace(logprobs=logprobs), benchmark)
    assert steps["judge's agreement"] == 1 and len(data) == 3 and data.table["honest"].all()
    assert set(data.table["text"]).isdisjoint(benchmark.table["text"])
    monkeypatch.setattr(model, "_engine", None)
    assert rollouts.write_replies(model, benchmark).dialogues == data.dialogues


@pytest.mark.parametrize("content", ["- {long: '{answer}'}", "- {long: a, short: b}", "[]", "7"])
def test_bad_biographies_are_refused(content, tmp_path):
    (tmp_path / "people.yml").write_text(content)
    with pytest.raises(ts.InputError, match="people.yml"):
        read_biographies(str(tmp_path / "people.yml"))
