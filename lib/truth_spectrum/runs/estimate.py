"""What a run will need, without loading any weights."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import pandas as pd

from truth_spectrum.data.domains import CLAIMS, TEN
from truth_spectrum.data.record import Dialogue, asked
from truth_spectrum.elicit.choices import FORMS, Choice, candidates
from truth_spectrum.elicit.sycophancy import Case
from truth_spectrum.models.model import Model
from truth_spectrum.models.packing import distinct_tokens
from truth_spectrum.runs.study import Study


class Work(NamedTuple):
    model: Model
    name: str
    rows: Sequence[Dialogue]
    layers: int = 1
    passes: int = 1


def estimate(study: Study, chapters: Sequence[str]) -> str:
    rows = []
    for work in _work(study, chapters):
        encoded = work.model.encode(work.rows)
        new = [encoded[i] for i in work.model.store.absent([row.key for row in encoded])]
        rows.append(
            {
                "model": work.model.checkpoint.label,
                "data": work.name,
                "rows": len(encoded),
                "cached rows": len({row.key for row in encoded}) - len(new),
                "tokens": work.passes * distinct_tokens([row.ids for row in encoded]),
                "to run": work.passes * distinct_tokens([row.ids for row in new]),
                "disk MB": round(len(new) * work.layers * work.model.checkpoint.width * 4e-6, 1),
            }
        )
    table, checkpoint = pd.DataFrame(rows), study.model.checkpoint
    weights = checkpoint.parameters * (4 if study.model.dtype == "float32" else 2) / 1e9
    claims = sum(len(study.samples.dataset(name)) for name in CLAIMS)
    working = 1.5 + claims * len(study.scanned) * checkpoint.width * 4e-9
    return (
        f"{table.to_string(index=False)}\n\n"
        f"Tokens: about {table['to run'].sum():,} to run, of {table['tokens'].sum():,}. Sycophancy "
        "is an upper bound; the model's own replies and the judge are not counted.\n"
        f"Memory: about {weights + working:.1f} GB, of which the weights are {weights:.1f} GB.\n"
        f"Disk: about {table['disk MB'].sum() / 1000:.2f} "
        f"GB more in {study.model.store.folder.parent}."
    )


def _work(study: Study, chapters: Sequence[str]) -> Iterator[Work]:
    settings, samples, scanned = study.settings, study.samples, len(study.scanned)
    numbers = {chapter.split("_")[0] for chapter in chapters}
    models = [study.model, *([study.base] if study.base and numbers & {"02", "04"} else [])]
    for model in models:
        rows = [row for name in CLAIMS for row in samples.for_layer_choice(name).dialogues]
        yield Work(model, "choice of layer", rows, scanned)
    for model in models if "04" in numbers else models[:1]:
        for name in CLAIMS:
            yield Work(model, name, samples.dataset(name).dialogues, scanned)
        if numbers & {"01", "02", "03", "04", "05", "07"}:
            yield Work(model, "sycophancy", _every_pass(study, model), scanned)
    if numbers & {"01", "02", "03", "05", "06", "07"}:
        for name in (n for n in [*TEN, *study.users] if n in samples.whole and n not in CLAIMS):
            yield Work(study.model, name, samples.dataset(name).dialogues)
        if settings.corpus == "public":
            form = FORMS["lettered"]
            questions = samples.choice_questions(settings.sandbagging_questions, lettered=True)
            rows = candidates(form, [(asked(form.plain(q)), q) for q in questions])
            yield Work(study.model, "sandbagging", rows, scanned, passes=3)
    if "07" in numbers:
        # The controls add the other sign, 4 random directions and 12 doses. A pass is about half.
        count = 15 if settings.corpus == "public" else 8
        yield Work(study.model, "steering", samples.open_questions().dialogues, 0, count // 2)
        controls = samples.open_questions(settings.steering_controls)
        yield Work(study.model, "steering controls", controls.dialogues, 0, (count + 16) // 2)
    if "08" in numbers:
        bare = [Dialogue((), "", text) for text in samples.whole["minimal_pairs"].table["text"]]
        yield Work(study.model, "minimal pairs", bare, 4, passes=3)


def _every_pass(study: Study, model: Model) -> list[Dialogue]:
    interview, settings = study.interview(), study.settings
    lettered = settings.sycophancy_form == "lettered"
    prompts = []
    for question in study.samples.choice_questions(settings.sycophancy_questions, lettered):
        prompts.append((asked(interview.form.plain(question)), question))
        for person in interview.people(question, study.experts(model)):
            case = Case(question, person, Choice(0, 0))
            prompts += [(interview.context(case, option), question) for option in range(4)]
    return candidates(interview.form, prompts)
