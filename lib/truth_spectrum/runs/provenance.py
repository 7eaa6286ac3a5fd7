"""Hashes and facts that say what produced a result."""

from __future__ import annotations

import functools
import hashlib
import os
import platform
import subprocess
from importlib.metadata import version
from typing import Any

from truth_spectrum.locations import EDITION, PACKAGE

PACKAGES = ("truth-spectrum", "torch", "transformers", "nnsight", "numpy", "concept-erasure")


@functools.cache
def library_hash(part: str = "") -> str:
    """Of the library's code and data, or of one of its folders."""
    digest = hashlib.sha256()
    for path in sorted((PACKAGE / part).rglob("*")):
        if path.suffix in (".py", ".csv", ".yml") and PACKAGE / "edition" not in path.parents:
            digest.update(path.read_bytes())
    return digest.hexdigest()[:16]


def commit() -> str | None:
    """Of the checkout, with a plus if the code differs from it. An installed copy has none."""
    if not (EDITION / ".git").exists():
        return None

    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=EDITION, capture_output=True, text=True
        ).stdout

    changed = git("--no-optional-locks", "status", "--porcelain", "lib", "notebooks")
    return git("rev-parse", "--short=10", "HEAD").strip() + ("+" if changed else "")


def environment() -> dict[str, Any]:
    import torch

    gpus = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
    return {
        "commit": commit(),
        "versions": {"python": platform.python_version()} | {p: version(p) for p in PACKAGES},
        "hardware": {"machine": platform.machine(), "cores": os.cpu_count(), "gpus": gpus},
    }
