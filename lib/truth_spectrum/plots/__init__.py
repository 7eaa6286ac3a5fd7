"""A table and an axis in, a figure out. Nothing here computes a result."""

import lazy_loader

# Names load on first use (see the stub beside this file), so drawing a page imports no torch.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
