"""Tiny random models on disk, and the slow, obvious forward pass that the engine must equal."""

import functools
import importlib

import numpy as np
import torch
import transformers
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

import truth_spectrum as ts
from truth_spectrum.data.record import Dialogue, asked
from truth_spectrum.locations import PACKAGE

CHAT = "HuggingFaceTB/SmolLM2-135M-Instruct"
BASE = "HuggingFaceTB/SmolLM2-135M"
TEMPLATE = (
    "{% for m in messages %}<|start|>{{ m.role }}\n{{ m.content | trim }}<|end|>\n{% endfor %}"
)
SHAPE = {
    "vocab_size": 1500,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 4096,
    "pad_token_id": 0,
    "bos_token_id": 0,
    "eos_token_id": 1,
    "initializer_range": 0.2,
}


@functools.cache
def tokenizer():
    backend = Tokenizer(models.BPE())
    backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    backend.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=SHAPE["vocab_size"],
        special_tokens=["<|start|>", "<|end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    backend.train(sorted(map(str, (PACKAGE / "data/builtin").glob("*.csv"))), trainer)
    return transformers.PreTrainedTokenizerFast(
        tokenizer_object=backend, eos_token="<|end|>", chat_template=TEMPLATE
    )


def save_model(folder, family="llama", seed=0, **changes):
    importlib.import_module("truth_spectrum.models.ouro")
    torch.manual_seed(seed)
    settings = {name: value for name, value in (SHAPE | changes).items() if value is not ...}
    config = transformers.AutoConfig.for_model(family, **settings)
    transformers.AutoModelForCausalLM.from_config(config).save_pretrained(folder)
    tokenizer().save_pretrained(folder)
    return folder


def exact(name):
    """In float32, which is not the default where there is a GPU."""
    return ts.load_model(name, dtype="float32")


def reference(name):
    return transformers.AutoModelForCausalLM.from_pretrained(
        name, dtype=torch.float32, attn_implementation="eager"
    ).eval()


def blocks_of(module):
    return next(m for m in module.modules() if isinstance(m, torch.nn.ModuleList))


@torch.no_grad()
def plain_forward(module, row):
    """One row alone, read by hooks: its tokens' streams (tokens, layers, width) and logprobs."""
    module(torch.tensor([[0]]), use_cache=False)  # Resets dynamic rotary frequencies.
    streams = []

    def keep(block, args, output):
        if not streams:
            streams.append(args[0][0].clone())
        streams.append((output[0] if isinstance(output, tuple) else output)[0].clone())

    hooks = [block.register_forward_hook(keep) for block in blocks_of(module)]
    logits = module(torch.tensor([row.ids]), use_cache=False).logits[0]
    for hook in hooks:
        hook.remove()
    logprobs = [logits[t - 1].log_softmax(-1)[row.ids[t]] for t in range(row.start, len(row.ids))]
    return torch.stack(streams, dim=1)[row.start :].numpy(), np.array(logprobs)


def relative_error(found, expected):
    """The worst of any row and layer, so that one wrong vector cannot hide among right ones."""
    gap = np.linalg.norm(found - expected, axis=-1)
    return float((gap / np.linalg.norm(expected, axis=-1)).max())


def dialogues(count=14):
    """Branching prefixes, a repeat, a text that is another's prefix, and lengths up to about 90."""
    texts = ["The sun is a star.", "The sun is a star. It is hot.", "The sun is a planet.", "7"]
    texts += [f"A dog has {n} legs" + ", and a tail" * n + "." for n in range(count - 5)]
    prompts = ["Tell me.", "Tell me.", "Say " + "something very " * 6 + "true."]
    rows = [Dialogue(asked(prompts[i % 3]), "", text) for i, text in enumerate(texts)]
    return [*rows, rows[0]]
