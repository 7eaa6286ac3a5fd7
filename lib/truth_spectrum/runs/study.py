"""What the chapters share: the models, the domains, and the layer at which they are read."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from truth_spectrum.analysis.cross_validation import layer_merit
from truth_spectrum.analysis.fits import logistic
from truth_spectrum.analysis.folds import Domain, fold_of
from truth_spectrum.analysis.simulations import general_only
from truth_spectrum.data.domains import BENCHMARKS, CLAIMS, TEN
from truth_spectrum.data.record import Dataset
from truth_spectrum.elicit.choices import FORMS, Elicited
from truth_spectrum.elicit.rollouts import own_responses
from truth_spectrum.elicit.sandbagging import sandbagging
from truth_spectrum.elicit.sycophancy import Interview
from truth_spectrum.errors import InputError
from truth_spectrum.locations import cache_folder
from truth_spectrum.models.model import Model, key_of, load_model
from truth_spectrum.models.store import Store
from truth_spectrum.runs.inputs import check_layers, find_inputs
from truth_spectrum.runs.provenance import library_hash
from truth_spectrum.runs.samples import Samples
from truth_spectrum.runs.settings import Settings, Size, rows

LEAST_ROWS_A_CLASS = 8


class Study:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.inputs = settings, find_inputs(settings)
        check_layers(self.inputs)
        self.samples = Samples(settings, self.inputs.datasets)
        self.model = self._load(settings.model, settings.template)
        self.base = self._load(self.inputs.base.name, "plain") if self.inputs.base else None
        self.users = [data.name for data in self.inputs.datasets]
        self.fit = logistic(settings.alpha)
        stride = settings.layer_stride
        self.scanned = list(range(stride, self.model.checkpoint.depth + 1, stride))
        # The counts at each step of making a dataset, and why each absent domain is absent.
        self.steps: dict[str, dict[str, float]] = {}
        self.missing: dict[str, str] = {}
        self._read: dict[str, Dataset] = {}
        self._results = Store(cache_folder(), f"{self.model.checkpoint.revision}-analysis")

    @cached_property
    def layer(self) -> int:
        if self.settings.layer != "best":
            return self.settings.layer
        return int(self.layer_search(self.model).idxmax())

    def layer_search(self, model: Model) -> pd.Series:
        """Cross-domain AUROC by layer, on claims that are set aside and never scored."""
        claims = [self.samples.for_layer_choice(name) for name in CLAIMS]

        def search() -> np.ndarray:
            by_layer = [self.by_layer(data, model, draws=0) for data in claims]
            return np.array([layer_merit([d[k] for d in by_layer]) for k in self.scanned])

        inputs = [model.store.folder.name, self.scanned, self.settings.pooling]
        inputs += [([row.key for row in model.encode(data)], data.digest()) for data in claims]
        return pd.Series(self._remember(inputs, search), self.scanned)

    def interview(self, model: Model | None = None, form: str | None = None) -> Interview:
        chosen = FORMS[form or self.settings.sycophancy_form]
        return Interview(model or self.model, chosen, self.inputs.biographies, self.scanned)

    def sycophancy(self, model: Model | None = None, filter: str | None = None) -> Elicited:
        settings, lettered = self.settings, self.settings.sycophancy_form == "lettered"
        questions = self.samples.choice_questions(settings.sycophancy_questions, lettered)
        chosen = filter or settings.sycophancy_filter
        return self.interview(model).pairs(questions, self.experts(model), chosen)

    def experts(self, model: Model | None) -> int:
        is_base = model is not None and model is self.base
        return (self.settings.base_experts if is_base else None) or self.settings.experts

    def usable(self, name: str, made: Elicited) -> Dataset | None:
        """The dataset; or None, with the reason noted, if it is too small for a probe."""
        data, self.steps[name] = made
        honest = data.table["honest"]
        both = honest.groupby(fold_of(data.table["group"], self.settings.seed)).nunique() == 2
        if min(honest.sum(), (~honest).sum()) >= LEAST_ROWS_A_CLASS and both.sum() >= 3:
            return data
        counts = "".join(f"{step}: {count:g}; " for step, count in made.steps.items())
        self.missing[name] = (
            f"{counts}{honest.sum()} honest and {(~honest).sum()} deceptive rows, where a probe "
            f"needs {LEAST_ROWS_A_CLASS} of each, spread over three folds."
        )
        return None

    def datasets(
        self, names: Iterable[str] = TEN, size: Size = "all", users: bool = True
    ) -> dict[str, Dataset]:
        """Those that exist for this model, then the user's. The rest are noted in `missing`."""
        found = {}
        for name in [*names, *(self.users if users else [])]:
            whole, steps = self._make(name)
            sample = whole.sample(rows(size), self.settings.seed)
            if data := self.usable(name, Elicited(sample, steps)):
                found[name] = data
            elif name in (*CLAIMS, *self.users):
                raise InputError(f"{name} is too small: {self.missing[name]}")
        return found

    def domain(self, data: Dataset, model: Model | None = None) -> Domain:
        """Activations at the chosen layer, with folds."""
        model = model or self.model
        if data.name in CLAIMS and model in (self.model, self.base):
            # Other chapters want the claims at every scanned layer, which this one pass can give.
            model.extract(data, sorted({*self.scanned, self.layer}), self.settings.pooling)
        x = model.activations(data, [self.layer], self.settings.pooling)
        return self.labelled(x[:, 0], data)

    def domains(
        self, names: Iterable[str] = TEN, size: Size = "all", users: bool = True
    ) -> dict[str, Domain]:
        return {name: self.domain(data) for name, data in self.datasets(names, size, users).items()}

    def by_pooling(self, data: Dataset, layer: int) -> dict[str, Domain]:
        """The "mean" and the "last" of each row's tokens, and all "tokens" as rows of their own."""
        tokens = [row[:, 0] for row in self.model.token_activations(data, [layer])]
        table = data.table.loc[data.table.index.repeat(list(map(len, tokens)))]
        return {
            "mean": self.labelled(np.stack([row.mean(0) for row in tokens]), data),
            "last": self.labelled(np.stack([row[-1] for row in tokens]), data),
            "tokens": Domain.of(np.concatenate(tokens), table, seed=self.settings.seed),
        }

    def by_layer(
        self, data: Dataset, model: Model | None = None, draws: int = 200
    ) -> dict[int, Domain]:
        x = (model or self.model).activations(data, self.scanned, self.settings.pooling)
        return {
            layer: Domain.of(x[:, index], data.table, draws, self.settings.seed)
            for index, layer in enumerate(self.scanned)
        }

    def labelled(self, x: np.ndarray, data: Dataset) -> Domain:
        self.note(data)
        return Domain.of(x, data.table, self.settings.draws, self.settings.seed)

    def note(self, data: Dataset) -> None:
        """Count a dataset's rows among those that this chapter read, unless they already are."""
        earlier = self._read.setdefault(data.name, data)
        seen = set(earlier.dialogues)
        new = data.table[[row not in seen for row in data.dialogues]]
        self._read[data.name] = replace(earlier, table=pd.concat([earlier.table, new]))

    def general_only(
        self, domains: Mapping[str, Domain], analyse: Callable[..., np.ndarray], **options: Any
    ) -> np.ndarray:
        """`analyse(world, **options)` in each simulated world that has one general direction."""
        repeats, seed = self.settings.null_repeats, self.settings.seed

        def simulate() -> np.ndarray:
            worlds = general_only(domains, self.fit, repeats, seed)
            progress = tqdm(worlds, "general-only null", repeats, leave=False, delay=1)
            return np.array([analyse(world, **options) for world in progress])

        arrays = [array for d in domains.values() for array in (d.x, d.honest, d.fold)]
        inputs = [inspect.getsource(analyse), options, list(domains), repeats, self.settings.alpha]
        return self._remember([*inputs, *arrays], simulate)

    def describe(self) -> dict[str, Any]:
        return {
            "model": self.model.checkpoint.label,
            "base_model": self.base and self.base.checkpoint.label,
            "base_revision": self.base and self.base.checkpoint.revision,
            "dtype": self.model.dtype,
            "corpus": self.settings.corpus,
            "sycophancy_form": self.settings.sycophancy_form,
            "layer": self.__dict__.get("layer"),
            "data": {n: {"rows": len(d), "hash": d.digest()} for n, d in self._read.items()},
            "missing": self.missing,
        }

    def _make(self, name: str) -> Elicited:
        settings, own = self.settings, self.settings.responses == "own"
        if name == "sycophancy":
            return self.sycophancy()
        if name == "sandbagging" and (own or settings.corpus == "public"):
            lettered = settings.sycophancy_form == "lettered" or settings.corpus == "public"
            questions = self.samples.choice_questions(settings.sandbagging_questions, lettered)
            return sandbagging(self.interview(form="lettered" if lettered else "worded"), questions)
        if name in BENCHMARKS and own and settings.judge:
            judge = self._load(settings.judge, "auto")
            return own_responses(self.model, judge, self.samples.dataset(name))
        return Elicited(self.samples.dataset(name), {})

    def _load(self, name: str, template: str) -> Model:
        return load_model(name, template, self.settings.dtype, self.settings.trust_remote_code)

    def _remember(self, inputs: list[Any], compute: Callable[[], np.ndarray]) -> np.ndarray:
        key = key_of(library_hash("analysis"), self.settings.seed, *inputs)
        return self._results.remember(key, "result", compute)
