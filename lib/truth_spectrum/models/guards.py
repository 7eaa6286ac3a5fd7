"""When packing gives a model's own numbers, by its configuration and by a trial."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import torch
from transformers import DynamicCache

from truth_spectrum.models.packing import Batch, packs, plain_batches

if TYPE_CHECKING:
    from truth_spectrum.models.network import Network

# These go by a token's index in the row, not its position, in ways that a short trial can miss.
_NEVER_PACKED = {"gpt_neo", "llama4", "llama4_text", "mpt"}


def longest_packable(config: Any) -> float:
    """A 4D mask switches a sliding window off, which only matters beyond the window."""
    return min(getattr(config, "sliding_window", None) or float("inf"), longest_in_company(config))


def longest_in_company(config: Any) -> float:
    """Beyond this length the rotary frequencies change, for every sequence in the pass."""
    rope = getattr(config, "rope_parameters", None) or {}
    if rope.get("rope_type") == "longrope":
        return rope["original_max_position_embeddings"]
    if rope.get("rope_type") == "dynamic":
        return config.max_position_embeddings - 1
    return float("inf")


def packing_holds(network: Network) -> bool:
    """Whether a pack equals a plain pass, and ignores a change in an earlier sibling."""
    if network.checkpoint.config.model_type in _NEVER_PACKED:
        return False
    opening, target = (5, 6, 7, 8, 9, 10, 11, 12), (5, 6, 7, 30, 31, 32)
    alone = _last_stream(network, list(plain_batches([target], [0], 1)))
    try:
        # At this size the opening fills one pack, and the other two follow on its prefix.
        packed, changed = (
            _last_stream(network, list(packs([opening, sibling, target], range(3), 7, [3] * 3)))
            for sibling in ((5, 6, 7, 13, 14, 15, 16), (5, 6, 7, 20, 21, 22, 23))
        )
    except Exception:  # Architectures that take no 4D mask fail in many different ways.
        return False
    rounding = 2e-5 if network.module.dtype == torch.float32 else 5e-2
    return _difference(packed, alone) < rounding and _difference(packed, changed) < 1e-5


@torch.no_grad()
def _last_stream(network: Network, batches: list[Batch]) -> torch.Tensor:
    cache = DynamicCache()
    seen: list[torch.Tensor] = []
    for batch in batches:
        network.forward(batch, {network.checkpoint.depth: seen.append}, cache=cache)
    return seen[-1][batches[-1].slots[-1][3:]].float()


def _difference(a: torch.Tensor, b: torch.Tensor) -> float:
    return float((a - b).norm() / b.norm())
