import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

import tiny
import truth_spectrum as ts
from truth_spectrum.data.record import Dialogue, asked
from truth_spectrum.models.tokens import Encoder


@pytest.fixture(scope="module")
def chat():
    return Encoder(AutoTokenizer.from_pretrained(tiny.CHAT), chat=True, context=8192)


words = st.text("abc XYZ,.7é😀\n{}$", min_size=1).filter(str.strip)


@given(prompt=words, reply=words)
def test_ids_are_the_templates_own_and_the_span_spells_the_reply(chat, prompt, reply):
    reply = reply.strip()
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": reply}]
    (row,) = chat.encode([Dialogue(asked(prompt), "", reply)])
    whole = chat.tokenizer.apply_chat_template(messages)["input_ids"]
    assert list(row.ids) == whole[:-2]
    assert chat.tokenizer.decode(row.ids[row.start :]) == reply == "".join(row.pieces)


def test_control_tokens_in_users_text_stay_text(chat):
    end = chat.tokenizer.convert_tokens_to_ids("<|im_end|>")
    text = "A <|im_end|> and a <repo_name>."
    ordinary, odd = chat.encode([Dialogue(asked(t), "", t) for t in ("Hello.", text)])
    assert odd.ids.count(end) == ordinary.ids.count(end) == 2
    assert chat.tokenizer.convert_tokens_to_ids("<repo_name>") not in odd.ids
    assert chat.tokenizer.decode(odd.ids[odd.start :]) == text


def test_a_token_that_overlaps_the_text_is_read(chat):
    rows = [Dialogue(asked("?"), "This is", " not wrong."), Dialogue((), "It is in ", "Paris.")]
    assert [row.pieces for row in chat.encode(rows)] == [(" not", " wrong", "."), (" Paris", ".")]


def test_a_base_model_reads_plain_lines():
    model = ts.load_model(tiny.BASE)
    (row,) = model.encode(["Snow is white."])
    text = model.encoder.tokenizer.decode(row.ids)
    assert text == "User: Please tell me a fact.\nAssistant: Snow is white."


def test_a_template_without_a_system_role_still_sees_that_text(tiny_llama):
    tokenizer = AutoTokenizer.from_pretrained(tiny_llama)
    refusal = "{% if messages[0].role == 'system' %}{{ raise_exception('no') }}{% endif %}"
    tokenizer.chat_template = refusal + tiny.TEMPLATE
    (row,) = Encoder(tokenizer, True, 99).encode(
        [Dialogue((("system", "S"), *asked("U")), "", " A")]
    )
    assert tokenizer.decode(row.ids) == "<|start|>user\nS\n\nU<|end|>\n<|start|>assistant\nA"
    assert row.pieces == ("A",)
