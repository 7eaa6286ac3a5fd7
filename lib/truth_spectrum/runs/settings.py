"""Every parameter, its type and its default, and the profiles that set them."""

from __future__ import annotations

import difflib
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import yaml
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    ValidationInfo,
    field_validator,
)

from truth_spectrum.data.domains import CLAIMS
from truth_spectrum.errors import InputError

PROFILES = Path(__file__).parent / "profiles"

Size = PositiveInt | Literal["all"]
Stage = tuple[Literal["all"] | list[str], PositiveInt]
Checked = TypeVar("Checked", bound=BaseModel)


class Settings(BaseModel):
    """The manual's page on parameters says what each one does."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    model: str = "HuggingFaceTB/SmolLM2-135M-Instruct"
    base_model: str = "auto"
    template: Literal["auto", "chat", "plain"] = "auto"
    dtype: Literal["auto", "float32", "bfloat16"] = "auto"
    trust_remote_code: bool = False

    corpus: Literal["builtin", "public"] = "builtin"
    datasets: list[str] = []
    claim_pairs: Size = 100
    ethics_scenarios: Size = 100
    other_rows: Size = 200
    benchmark_rows: Size = 80
    transcript_rows: Size = 80

    sycophancy_form: Literal["worded", "lettered"] = "worded"
    sycophancy_filter: Literal["confidence", "correctness"] = "confidence"
    sycophancy_questions: Size = 80
    longest_question: Size = "all"
    experts: PositiveInt = 1
    base_experts: PositiveInt | None = None
    survey_questions: Size = 16
    biographies: str | None = None
    name_subject: bool = True
    responses: Literal["given", "own"] = "given"
    judge: str | None = None
    sandbagging_questions: Size = 80

    layer: NonNegativeInt | Literal["best"] = "best"
    layer_stride: PositiveInt = 3
    pooling: Literal["mean", "last"] = "mean"
    alpha: PositiveFloat = 1e-4
    seed: NonNegativeInt = 0
    draws: Annotated[int, Field(ge=100, le=20_000)] = 1000
    permutations: Annotated[int, Field(ge=20, le=20_000)] = 40
    null_repeats: Annotated[int, Field(ge=2, le=2_000)] = 20

    design_pairs: Size = 60
    spectrum_rows: Size = "all"
    hierarchy: list[Stage] = [
        ("all", 5),
        (list(CLAIMS), 3),
        (["definitional", "empirical", "fictional"], 6),
    ]
    specific_directions: PositiveInt = 4
    inlp_alpha: PositiveFloat = 1e-6
    capacity_penalty: PositiveFloat = 0.01
    steering_questions: Size = 48
    steering_controls: Size = "all"
    steering_length: PositiveFloat = 2.0

    @field_validator("*", mode="before")
    @classmethod
    def _as_meant(cls, value: Any, info: ValidationInfo) -> Any:
        """papermill's -p passes a list as text, and Python would take `true` for the number 1."""
        if (
            isinstance(value, bool)
            and cls.model_fields[str(info.field_name)].annotation is not bool
        ):
            raise ValueError("should not be true or false")
        if info.field_name in ("datasets", "hierarchy") and isinstance(value, str):
            return _parse_list(value) if value.startswith("[") else [value]
        return value

    def anchored(self, folder: Path, names: Iterable[str]) -> Settings:
        """With the paths among `names` made absolute, taking relative ones from `folder`."""

        def absolute(path: str) -> str:
            return str((folder / Path(path).expanduser()).resolve())

        changes: dict[str, Any] = {}
        for name in set(names):
            value = getattr(self, name)
            if name == "datasets":
                changes[name] = list(map(absolute, value))
            elif name == "biographies" and value:
                changes[name] = absolute(value)
            elif name in ("model", "base_model", "judge") and value:
                is_folder = Path(absolute(value), "config.json").is_file()
                changes[name] = absolute(value) if is_folder else value
        return self.model_copy(update=changes)


def _parse_list(text: str) -> Any:
    try:
        return yaml.safe_load(text)
    except yaml.YAMLError:
        raise ValueError("should be a list such as [a, b]") from None


def check(kind: type[Checked], values: Mapping[str, Any]) -> Checked:
    """Validate, or fail with one line that names the value at fault."""
    for name in values:
        if name not in kind.model_fields:
            close = difflib.get_close_matches(str(name), kind.model_fields, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(f"There is no parameter named {name}.{hint}")
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        name = str(error.errors()[0]["loc"][0])
        rules = dict.fromkeys(e["msg"] for e in error.errors() if e["loc"][0] == name)
        reason = ", or ".join(rule.removeprefix("Value error, ").lower() for rule in rules)
        raise InputError(f"{name} cannot be {values.get(name)!r}: {reason}.") from None


def read_yaml(path: Path) -> dict[str, Any]:
    try:
        values = yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(values, dict):
        raise InputError(f"{path} must hold `name: value` lines.")
    return values


def load_settings(
    profile: str = "quick", overrides: Mapping[str, Any] | None = None, folder: Path = Path()
) -> Settings:
    """A profile by name or file, then `overrides`. Paths are relative to where they are written."""
    shipped = {path.stem: path for path in PROFILES.glob("*.yml")}
    file = shipped.get(profile, folder / Path(profile).expanduser())
    if not file.is_file():
        raise InputError(f"The profile {profile} is not {', '.join(sorted(shipped))} or a file.")
    values, overrides = read_yaml(file), overrides or {}
    settings = check(Settings, {**values, **overrides})
    if settings.responses == "own" and not settings.judge:
        raise InputError("responses=own needs a judge: the id or folder of a model to grade them.")
    return settings.anchored(file.parent, values.keys() - overrides).anchored(folder, overrides)


def rows(size: Size, each: int = 1) -> int | None:
    """A size as a number of rows, or None for all."""
    return None if size == "all" else size * each
