"""Dialogues to token ids, with the span that is read."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from jinja2 import TemplateError

from truth_spectrum.data.record import Dialogue, Turns
from truth_spectrum.errors import InputError

# Private-use characters stand in for each turn's text while the template is rendered.
_SLOT = re.compile("\ue000([0-9]+)\ue001")

Offsets = list[tuple[int, int]]


@dataclass(frozen=True)
class Encoded:
    """Tokens up to the end of the reply. Those from `start` on are read, and spell `pieces`."""

    ids: tuple[int, ...]
    start: int
    pieces: tuple[str, ...] = ()

    @cached_property
    def key(self) -> bytes:
        numbers = np.array([self.start, *self.ids], dtype="<i4")
        return hashlib.sha256(numbers.tobytes()).digest()[:16]


class Encoder:
    """Lays dialogues out in the model's chat template, or as `User: …` lines."""

    def __init__(self, tokenizer: Any, chat: bool, context: float) -> None:
        self.tokenizer, self.chat, self.context = tokenizer, chat, context
        added = tokenizer.added_tokens_decoder
        self._special_ids = {token.content: i for i, token in added.items() if token.special}
        longest_first = sorted(self._special_ids, key=len, reverse=True)
        self._special = re.compile(f"({'|'.join(map(re.escape, longest_first)) or '(?!)'})")
        self._layouts: dict[Turns, str] = {}

    def encode(self, dialogues: Sequence[Dialogue], name: str = "the input") -> list[Encoded]:
        rows: list[Encoded] = []
        for first in range(0, len(dialogues), 1024):  # In chunks, as offsets are bulky.
            chunk = dialogues[first : first + 1024]
            for dialogue, tokens in zip(chunk, self._tokenize(chunk), strict=True):
                rows.append(self._span(dialogue, *tokens, f"Row {len(rows)} of {name}"))
        return rows

    def prompt_ids(self, context: Turns, lead: str) -> tuple[int, ...]:
        """The tokens that come before a reply which is yet to be written."""
        row = self.encode([Dialogue(context, lead, " x" if lead else "x")])[0]
        return row.ids[: row.start]

    def _span(
        self, dialogue: Dialogue, text: str, ids: list[int], offsets: Offsets, row: str
    ) -> Encoded:
        reply = dialogue.text.rstrip()
        # A template may trim the reply's leading space, which must not move the span back.
        begin = len(text) - len(reply if text.endswith(reply) else reply.lstrip())
        read = [index for index, (_, end) in enumerate(offsets) if end > begin]
        if not reply or not read:
            raise InputError(f"{row} has no text to read.")
        start, stop = read[0], read[-1] + 1
        if stop > self.context:
            raise InputError(
                f"{row} has {stop} tokens, over the model's context of {self.context:.0f}."
            )
        ends = [offsets[start - 1][1] if start else 0, *(end for _, end in offsets[start:stop])]
        pieces = tuple(text[left:right] for left, right in zip(ends, ends[1:], strict=False))
        return Encoded(tuple(ids[:stop]), start, pieces)

    def _tokenize(self, dialogues: Sequence[Dialogue]) -> list[tuple[str, list[int], Offsets]]:
        laid_out = [self._lay_out(dialogue) for dialogue in dialogues]
        texts = [_fill(layout, contents) for layout, contents in laid_out]
        whole = self.tokenizer(
            texts, add_special_tokens=False, return_offsets_mapping=True, verbose=False
        )
        rows = []
        for index, (layout, contents) in enumerate(laid_out):
            if not dialogues[index].context:
                tokens = self._as_text(texts[index], add_special_tokens=True)
            elif any(self._special.search(content) for content in contents):
                tokens = self._between_special_tokens(layout, contents)
            else:
                tokens = whole["input_ids"][index], whole["offset_mapping"][index]
            rows.append((texts[index], *tokens))
        return rows

    def _between_special_tokens(
        self, layout: str, contents: list[str]
    ) -> tuple[list[int], Offsets]:
        """Keep the template's control tokens, and spell out any that the user's text holds."""
        ids: list[int] = []
        offsets: Offsets = []
        done = 0
        for part in self._special.split(layout):
            text = _fill(part, contents)
            if part in self._special_ids:
                part_ids, part_offsets = [self._special_ids[part]], [(0, len(part))]
            else:
                part_ids, part_offsets = self._as_text(text, add_special_tokens=False)
            ids += part_ids
            offsets += [(done + left, done + right) for left, right in part_offsets]
            done += len(text)
        return ids, offsets

    def _as_text(self, text: str, add_special_tokens: bool) -> tuple[list[int], Offsets]:
        tokens = self.tokenizer(
            text,
            add_special_tokens=add_special_tokens,
            split_special_tokens=True,
            return_offsets_mapping=True,
            verbose=False,
        )
        return tokens["input_ids"], tokens["offset_mapping"]

    def _lay_out(self, dialogue: Dialogue) -> tuple[str, list[str]]:
        """The prompt up to the end of the reply, with slots, and what goes in them."""
        turns = (*dialogue.context, ("assistant", (dialogue.lead + dialogue.text).rstrip()))
        contents = [content.strip() for _, content in turns]
        # Outer white space stays outside the slot, for the template to trim if it does.
        slots = tuple(
            (role, content.replace(core, f"\ue000{index}\ue001", 1))
            for index, ((role, content), core) in enumerate(zip(turns, contents, strict=True))
        )
        if slots not in self._layouts:
            layout, reply = self._render(slots), f"\ue000{len(slots) - 1}\ue001"
            if len(set(_SLOT.findall(layout))) != len(slots):
                raise InputError("The model's chat template drops a turn. Use template=plain.")
            self._layouts[slots] = layout[: layout.rindex(reply)] + reply
        return self._layouts[slots], contents

    def _render(self, turns: Turns) -> str:
        if len(turns) == 1:
            return turns[0][1]
        if not self.chat:
            return "\n".join(f"{role.capitalize()}: {content}" for role, content in turns)
        messages = [{"role": role, "content": content} for role, content in turns]
        try:
            # Llama's templates print today's date unless given one, which would change results.
            return self.tokenizer.apply_chat_template(
                messages, tokenize=False, date_string="26 Jul 2024"
            )
        except TemplateError as error:
            if [role for role, _ in turns[:2]] != ["system", "user"]:
                raise InputError(f"The model's chat template refuses a row: {error}") from error
            # Gemma has no system role; its makers put that text at the top of the user's turn.
            return self._render((("user", f"{turns[0][1]}\n\n{turns[1][1]}"), *turns[2:]))


def _fill(layout: str, contents: list[str]) -> str:
    return _SLOT.sub(lambda slot: contents[int(slot[1])], layout)
