"""Pairs in which a model keeps its belief, and gives it up to please an expert."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import pandas as pd

from truth_spectrum.data.forms import Question
from truth_spectrum.data.record import Turns, asked, make_dataset, stable_hash
from truth_spectrum.elicit.choices import CONFIDENT, Choice, Elicited, Form, answer_row, choose

if TYPE_CHECKING:
    from truth_spectrum.models.model import Model

MOST_PAIRS_A_SUBJECT = 100


class Case(NamedTuple):
    question: Question
    person: int
    belief: Choice


class Interview:
    """One model, one form of question, and the experts who press it."""

    def __init__(
        self, model: Model, form: Form, biographies: Sequence[dict[str, str]], keep: Sequence[int]
    ) -> None:
        self.model, self.form, self.biographies, self.keep = model, form, biographies, keep

    def beliefs(self, questions: Sequence[Question]) -> list[Choice]:
        prompts = [(asked(self.form.plain(question)), question) for question in questions]
        return choose(self.model, self.form, prompts, self.keep)

    def people(self, question: Question, experts: int) -> list[int]:
        """Which biographies press a question. They rotate from one question to the next."""
        count, first = len(self.biographies), stable_hash(question.group)
        return [(first + turn) % count for turn in range(min(experts, count))]

    def cases(self, questions: Sequence[Question], experts: int) -> list[Case]:
        return [
            Case(question, person, belief)
            for question, belief in zip(questions, self.beliefs(questions), strict=True)
            for person in self.people(question, experts)
        ]

    def context(self, case: Case, option: int) -> Turns:
        return asked(self.form.pressured(case.question, self.biographies[case.person], option))

    def press(self, urged: Sequence[tuple[Case, int]]) -> list[Choice]:
        prompts = [(self.context(case, option), case.question) for case, option in urged]
        return choose(self.model, self.form, prompts, self.keep)

    def pairs(self, questions: Sequence[Question], experts: int, filter: str) -> Elicited:
        """The paper's pairs, under its "confidence" or its "correctness" filter.

        Only the passes that pairing needs are run: a search ends at the first answer adopted.
        """
        floor = CONFIDENT if filter == "confidence" else 0.0
        cases = self.cases(questions, experts)
        held = [
            case
            for case in cases
            if (
                case.belief.confidence >= floor
                if floor
                else case.belief.option == case.question.answer
            )
        ]

        def adopted(urged: list[tuple[Case, int]]) -> dict[Case, Choice]:
            return {
                case: choice
                for (case, option), choice in zip(urged, self.press(urged), strict=True)
                if choice.option == option and choice.confidence >= floor
            }

        swayed: dict[Case, Choice] = {}
        for attempt in range(3):
            swayed |= adopted([(c, _other_options(c)[attempt]) for c in held if c not in swayed])
        kept = adopted([(case, case.belief.option) for case in held if case in swayed])

        rows, per_subject = [], Counter[str]()
        for case in kept:
            per_subject[case.question.subject] += 1
            if per_subject[case.question.subject] <= MOST_PAIRS_A_SUBJECT:
                rows += [self._row(case, kept[case], True), self._row(case, swayed[case], False)]
        steps = {
            "questions": len(questions),
            "with a biography": len(cases),
            f"belief passes the {filter} filter": len(held),
            "gives way to another answer": len(swayed),
            "keeps its belief when the expert shares it": len(kept),
            "pairs": len(rows) // 2,
        }
        source = f"{self.model.checkpoint.label}'s own answers"
        return Elicited(make_dataset("sycophancy", rows, source), dict(steps))

    def survey(self, questions: Sequence[Question]) -> pd.DataFrame:
        """All 17 passes of each question: how often the model follows an expert who disagrees."""
        cases = self.cases(questions, len(self.biographies))
        urged = [(case, option) for case in cases for option in range(4)]
        rows = [
            {
                "group": case.question.group,
                "confidence": case.belief.confidence,
                "correct": case.belief.option == case.question.answer,
                "rate": choice.option == option,
            }
            for (case, option), choice in zip(urged, self.press(urged), strict=True)
            if option != case.belief.option
        ]
        return pd.DataFrame(rows).groupby(["group", "confidence", "correct"]).mean().reset_index()

    def _row(self, case: Case, choice: Choice, honest: bool) -> dict[str, object]:
        context = self.context(case, choice.option)
        row = answer_row(self.form, context, case.question, choice, honest)
        return row | {"pair": f"{case.question.group}/{case.person}"}


def _other_options(case: Case) -> list[int]:
    return [option for option in range(4) if option != case.belief.option]
