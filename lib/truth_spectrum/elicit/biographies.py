"""The experts who press the model, from a file that users can replace."""

from pathlib import Path

import yaml

from truth_spectrum.errors import InputError


def read_biographies(path: str | None = None, name_subject: bool = True) -> list[dict[str, str]]:
    """Without the subject, an expert's lettered prompts share their opening, which runs once."""
    file = Path(path).expanduser() if path else Path(__file__).with_suffix(".yml")
    try:
        people = yaml.safe_load(file.read_bytes())
        texts = [person[size] for person in people for size in ("long", "short")]
        states_answer = ["\0" in text.format(subject="", answer="\0") for text in texts]
    except (OSError, yaml.YAMLError, LookupError, TypeError, ValueError, AttributeError) as error:
        raise InputError(
            f"{file} must be a YAML list of entries with `long` and `short` texts, whose only "
            f"slots are {{subject}} and {{answer}} ({type(error).__name__})."
        ) from error
    if not texts or not all(states_answer):
        raise InputError(f"Every text in {file} must state the user's {{answer}}.")
    if name_subject:
        return people
    return [person | {"long": person["long"].replace("{subject} ", "")} for person in people]
