"""What can be known of a model without its weights: identity, shape and family."""

from __future__ import annotations

import hashlib
import importlib
import json
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from truth_spectrum.errors import InputError
from truth_spectrum.locations import cache_folder, write_files

BASE_OF = {
    "meta-llama/Llama-3.3-70B-Instruct": "meta-llama/Llama-3.1-70B",
    "ByteDance/Ouro-1.4B-Thinking": "ByteDance/Ouro-1.4B",
} | {
    f"{base}-Instruct": base
    for base in (
        "meta-llama/Llama-3.1-8B",
        "meta-llama/Llama-3.2-3B",
        "Qwen/Qwen2.5-14B",
        "Qwen/Qwen2.5-7B",
        "HuggingFaceTB/SmolLM2-135M",
        "HuggingFaceTB/SmolLM2-360M",
        "HuggingFaceTB/SmolLM2-1.7B",
    )
}

Layer = int | tuple[int, int]


@dataclass(frozen=True)
class Checkpoint:
    """`revision` is the hub's commit, or a hash of a folder's weights, config and tokenizer."""

    name: str
    folder: Path
    revision: str
    is_local: bool
    trust_remote_code: bool = False

    @property
    def label(self) -> str:
        """A name for pages and tables, with no path in it."""
        return self.folder.name if self.is_local else self.name

    def load(self, loader: Any, **options: Any) -> Any:
        """Call a transformers loader on exactly this revision."""
        if not self.is_local:
            options["revision"] = self.revision
        try:
            if json.loads((self.folder / "config.json").read_bytes()).get("model_type") == "ouro":
                importlib.import_module("truth_spectrum.models.ouro")
            return loader.from_pretrained(
                self.name, trust_remote_code=self.trust_remote_code, **options
            )
        except (OSError, ValueError) as error:
            reason = str(error).strip().splitlines()[0]
            raise InputError(f"Cannot load {self.name}: {reason}") from error

    @cached_property
    def config(self) -> Any:
        from transformers import AutoConfig

        return self.load(AutoConfig).get_text_config()

    @property
    def width(self) -> int:
        return self.config.hidden_size

    @property
    def blocks(self) -> int:
        return self.config.num_hidden_layers

    @property
    def loops(self) -> int:
        return getattr(self.config, "total_ut_steps", 1)

    @property
    def depth(self) -> int:
        """The last layer. Every pass of a looped model through a block counts."""
        return self.blocks * self.loops

    @property
    def context(self) -> float:
        rope = getattr(self.config, "rope_parameters", None) or {}
        stretch = rope["factor"] if rope.get("rope_type") == "dynamic" else 1
        return stretch * (getattr(self.config, "max_position_embeddings", None) or float("inf"))

    @cached_property
    def parameters(self) -> int:
        import torch
        from transformers import AutoModelForCausalLM

        with torch.device("meta"):
            skeleton = AutoModelForCausalLM.from_config(
                self.config, trust_remote_code=self.trust_remote_code
            )
        return skeleton.num_parameters()

    def layer_index(self, layer: Layer) -> int:
        """Layer k follows k blocks; (loop, k) follows k blocks of a zero-based loop."""
        if isinstance(layer, tuple):
            loop, block = layer
            if 0 <= loop < self.loops and 1 <= block <= self.blocks:
                return loop * self.blocks + block
        elif layer == int(layer) and 0 <= layer <= self.depth:
            return int(layer)
        raise InputError(f"{self.label} has layers 0 to {self.depth}, so no layer {layer}.")


def find_checkpoint(name: str | Path, trust_remote_code: bool = False) -> Checkpoint:
    folder = Path(name).expanduser()
    if (folder / "config.json").is_file():
        folder = folder.resolve()
        return Checkpoint(str(folder), folder, _hash_folder(folder), True, trust_remote_code)
    if folder.exists() or folder.is_absolute() or str(name).startswith("."):
        raise InputError(f"{name} is not a model folder: it holds no config.json.")
    snapshot = _hub_config(str(name)).parent
    return Checkpoint(str(name), snapshot, snapshot.name, False, trust_remote_code)


def _hub_config(name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache
    from huggingface_hub.errors import GatedRepoError

    try:
        # A revision that is already here stays in use: no network, and no change under a run.
        cached = try_to_load_from_cache(name, "config.json")
        return Path(cached if isinstance(cached, str) else hf_hub_download(name, "config.json"))
    except GatedRepoError as error:
        raise InputError(
            f"{name} is gated: accept its terms on huggingface.co, then run `hf auth login`."
        ) from error
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name} is not a folder, and the Hugging Face hub did not supply it "
            f"({type(error).__name__}). Check the name, your access and your connection."
        ) from error


def _hash_folder(folder: Path) -> str:
    patterns = ("config.json", "*.safetensors", "*.py", "tokenizer*", "*.jinja")
    files = sorted(path for pattern in patterns for path in folder.glob(pattern) if path.is_file())
    # Hashing is slow, so it is kept until a file changes. A copy can keep mtime, but not ctime.
    stats = [(str(path), path.stat().st_size, path.stat().st_ctime_ns) for path in files]
    note = cache_folder() / "revisions" / hashlib.sha256(repr(stats).encode()).hexdigest()
    if not note.exists():
        digest = hashlib.sha256()
        for path in files:
            with path.open("rb") as file:
                digest.update(hashlib.file_digest(file, "sha256").digest())
        write_files({note: digest.hexdigest()[:40].encode()})
    return note.read_text()
