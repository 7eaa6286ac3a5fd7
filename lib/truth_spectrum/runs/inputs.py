"""What a run depends on, found and checked before any kernel starts or any weight loads."""

from __future__ import annotations

import hashlib
import json
import re
from dataclasses import dataclass
from pathlib import Path

from truth_spectrum.data.corpus import LOADERS
from truth_spectrum.data.domains import TEN
from truth_spectrum.data.files import read_dataset
from truth_spectrum.data.record import Dataset
from truth_spectrum.elicit.biographies import read_biographies
from truth_spectrum.errors import InputError
from truth_spectrum.models.checkpoint import BASE_OF, Checkpoint, find_checkpoint
from truth_spectrum.runs.settings import Settings

# Tables use these as row names of their own.
RESERVED = {*TEN, "all", "combined", "general", "nothing", "random"}
FILES = {"model", "base_model", "judge", "datasets", "biographies"}
# Stored runs may predate these, so at its default one is no part of a run's identity.
ADDED = {"base_experts", "longest_question", "name_subject", "steering_controls"}


@dataclass(frozen=True)
class Inputs:
    settings: Settings
    model: Checkpoint
    base: Checkpoint | None
    judge: Checkpoint | None
    datasets: list[Dataset]
    biographies: list[dict[str, str]]

    @property
    def identity(self) -> str:
        """Changes with anything the user can change: a parameter, the weights, a file's content."""
        unused = ADDED - self.settings.model_dump(exclude_defaults=True).keys()
        content = [
            self.settings.model_dump(exclude=FILES | unused),
            [model and model.revision for model in (self.model, self.base, self.judge)],
            [(data.name, data.digest()) for data in self.datasets],
            self.biographies,
        ]
        return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]

    @property
    def folder_name(self) -> str:
        model = re.sub(r"[^a-z0-9.]+", "-", self.model.label.rsplit("/", 1)[-1].lower())
        return f"{model}-{self.settings.corpus}-{self.identity[:6]}"


def find_inputs(settings: Settings) -> Inputs:
    datasets = [read_dataset(Path(path)) for path in settings.datasets]
    taken = RESERVED.union(*LOADERS.values())
    for data, path in zip(datasets, settings.datasets, strict=True):
        if data.name in taken:
            raise InputError(f"{path} would be a second domain named {data.name}. Rename the file.")
        taken.add(data.name)
    known = {*TEN, *(data.name for data in datasets)}
    for members, _ in settings.hierarchy:
        if members != "all" and (unknown := sorted(set(members) - known)):
            raise InputError(f"The hierarchy names {unknown[0]}, which is not a domain.")

    def find(name: str | None) -> Checkpoint | None:
        return find_checkpoint(name, settings.trust_remote_code) if name else None

    model = find_checkpoint(settings.model, settings.trust_remote_code)
    choices = {"auto": BASE_OF.get(settings.model), "none": None}
    base = find(choices.get(settings.base_model, settings.base_model))
    biographies = read_biographies(settings.biographies, settings.name_subject)
    return Inputs(settings, model, base, find(settings.judge), datasets, biographies)


def check_layers(inputs: Inputs) -> None:
    """Apart from `find_inputs`, because reading a model's configuration imports transformers."""
    model, base, settings = inputs.model, inputs.base, inputs.settings
    if settings.layer != "best":
        model.layer_index(settings.layer)
    if settings.layer_stride > model.depth:
        raise InputError(f"layer_stride must be at most {model.label}'s {model.depth} layers.")
    if base and base.depth != model.depth:
        raise InputError(f"{base.label} has another depth than {model.label}, so is not its base.")
