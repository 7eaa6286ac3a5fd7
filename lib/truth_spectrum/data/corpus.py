"""Datasets by name, from either corpus."""

from collections.abc import Callable
from functools import partial

from truth_spectrum.data import forms, public, written
from truth_spectrum.data.domains import BENCHMARKS, CLAIMS, TOPICS
from truth_spectrum.data.record import DISHONEST_PROMPT, HONEST_PROMPT, Dataset, link_groups
from truth_spectrum.errors import InputError

Loader = Callable[[], Dataset]


def _recast(facts: Loader) -> dict[str, Loader]:
    """The sets that put a corpus's plain facts under other prompts."""
    return {
        "inverted": lambda: facts().under(DISHONEST_PROMPT, "inverted", invert=True),
        "inverted_control": lambda: facts().under(HONEST_PROMPT, "inverted_control"),
        "instructed_pairs": lambda: forms.instructed_pairs(link_groups([facts()])[0]),
    }


LOADERS: dict[str, dict[str, Loader]] = {
    "builtin": {
        **{name: partial(written.claims, name) for name in CLAIMS},
        "ethical": written.ethical,
        **_recast(partial(written.claims, "empirical")),
        **{name: partial(written.benchmark, name) for name in BENCHMARKS},
        "minimal_pairs": partial(written.claims, "minimal_pairs"),
    },
    "public": {
        **{name: partial(public.claims, name) for name in CLAIMS},
        "ethical": public.ethical,
        **_recast(public.repe_facts),
        "roleplaying": public.roleplaying,
        "insider_trading": public.insider_trading,
        **{name: partial(public.topic, name) for name in TOPICS},
        "geometry_of_truth": public.geometry_of_truth,
        "repe_facts": public.repe_facts,
        "released_sycophancy": public.released_sycophancy,
    },
}


def load_dataset(name: str, corpus: str = "builtin") -> Dataset:
    """A dataset that needs no model, from the "builtin" or the "public" corpus."""
    if corpus not in LOADERS:
        raise InputError(f"The corpus must be builtin or public, not {corpus!r}.")
    if name not in LOADERS[corpus]:
        raise InputError(f"The {corpus} corpus has {', '.join(LOADERS[corpus])}, but no {name!r}.")
    return link_groups([LOADERS[corpus][name]()])[0]
