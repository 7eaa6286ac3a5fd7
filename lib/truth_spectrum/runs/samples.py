"""The rows that a run reads: its corpus and the user's files, grouped together and sampled."""

from __future__ import annotations

import math
from functools import cached_property

from truth_spectrum.analysis.folds import chooses_layer
from truth_spectrum.data import public, written
from truth_spectrum.data.corpus import LOADERS
from truth_spectrum.data.domains import CLAIMS
from truth_spectrum.data.forms import Question
from truth_spectrum.data.record import Dataset, link_groups, stable_hash
from truth_spectrum.errors import InputError
from truth_spectrum.runs.settings import Settings, Size, rows

# Only chapter 4 reads these, and they share no statement with the rest.
_UNLINKED = {"released_sycophancy"}


class Samples:
    def __init__(self, settings: Settings, users: list[Dataset]) -> None:
        self.settings, self.users = settings, users

    @cached_property
    def whole(self) -> dict[str, Dataset]:
        """Linked all at once, so that a statement has one group whichever chapter reads it."""
        loaders = LOADERS[self.settings.corpus] | {
            "minimal_pairs": LOADERS["builtin"]["minimal_pairs"]
        }
        loaded = [load() for name, load in loaders.items() if name not in _UNLINKED]
        return {data.name: data for data in link_groups([*loaded, *self.users])}

    @cached_property
    def _set_aside(self) -> set[str]:
        groups = {group for name in CLAIMS for group in self.whole[name].table["group"]}
        return {group for group in groups if chooses_layer(group, self.settings.seed)}

    def for_layer_choice(self, name: str) -> Dataset:
        """All of them, whatever the sample size, so that the layer does not move with it."""
        return self.whole[name].where(self.whole[name].table["group"].isin(self._set_aside))

    def dataset(self, name: str) -> Dataset:
        """The profile's sample, with no row that helps to choose the layer."""
        data = self.whole[name]
        scored = data.where(~data.table["group"].isin(self._set_aside))
        return scored.sample(self._rows(name), self.settings.seed)

    def choice_questions(self, size: Size, lettered: bool) -> list[Question]:
        """MMLU needs its options shown, so the worded form always takes the built-in questions."""
        source = public if lettered and self.settings.corpus == "public" else written
        longest = rows(self.settings.longest_question) or math.inf
        questions = [
            question
            for question in source.choice_questions()
            if len(question.text) + sum(map(len, question.options)) <= longest
        ]
        if not questions:
            raise InputError(f"No question is as short as longest_question={longest} characters.")
        order = sorted(questions, key=lambda q: stable_hash("sample", self.settings.seed, q.group))
        chosen = set(order[: rows(size)])
        return [question for question in questions if question in chosen]

    def open_questions(self, at_most: Size = "all") -> Dataset:
        source, seed = public if self.settings.corpus == "public" else written, self.settings.seed
        chosen = source.open_questions(seed).sample(rows(self.settings.steering_questions, 2), seed)
        return chosen.sample(rows(at_most, each=2), seed)

    def _rows(self, name: str) -> int | None:
        settings = self.settings
        sizes = {
            **dict.fromkeys(CLAIMS, rows(settings.claim_pairs, each=2)),
            "ethical": rows(settings.ethics_scenarios, each=2),
            **dict.fromkeys(["roleplaying", "sandbagging"], rows(settings.benchmark_rows)),
            "insider_trading": rows(settings.transcript_rows),
            **dict.fromkeys(data.name for data in self.users),
        }
        return sizes.get(name, rows(settings.other_rows))
