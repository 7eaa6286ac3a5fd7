"""Matrix products in the order that a CPU runs fastest."""

import torch

from truth_spectrum.models.packing import TOKEN_MULTIPLE


class WeightsFirst(torch.nn.Linear):
    """Computes (W xᵀ)ᵀ. For x Wᵀ, MKL is a fifth slower at a few hundred tokens."""

    def forward(self, input: torch.Tensor) -> torch.Tensor:
        tokens = input.reshape(-1, self.in_features)
        if len(tokens) % TOKEN_MULTIPLE:
            return super().forward(input)
        product = (self.weight @ tokens.T).T.unflatten(0, input.shape[:-1])
        return product if self.bias is None else product + self.bias


def put_weights_first(module: torch.nn.Module) -> None:
    """In feed-forward layers only, because attention needs each token's values side by side."""
    for path, layer in module.named_modules():
        if type(layer) is torch.nn.Linear and ".mlp." in path:
            layer.__class__ = WeightsFirst
