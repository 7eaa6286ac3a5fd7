"""Independent fits, side by side."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

import torch

# Fits that run together hold no more activations than this, which takes about a gigabyte.
MOST_SIDE_BY_SIDE = 32_000_000


def each[Item, Result](
    work: Callable[[Item], Result], items: Iterable[Item], size: int
) -> list[Result]:
    """`work` on every item, where one call handles about `size` numbers.

    A small factorisation gains little from a second core, so the calls share out the cores.
    """
    items, cores = list(items), torch.get_num_threads()
    together = min(cores, len(items), MOST_SIDE_BY_SIDE // max(size, 1))
    if together < 2 or torch.cuda.is_available():
        return list(map(work, items))
    share = cores // together
    pool = ThreadPoolExecutor(together, initializer=torch.set_num_threads, initargs=(share,))
    try:
        return list(pool.map(work, items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(cores)  # The workers also changed what new threads start with.
