"""Where the book's sources and the user's cache are, and how files are written safely."""

import os
import uuid
from collections.abc import Mapping
from pathlib import Path

import platformdirs

from truth_spectrum.errors import InputError

PACKAGE = Path(__file__).parent
# A wheel carries the notebooks and the book inside the package; a checkout has them at its root.
EDITION = PACKAGE / "edition" if (PACKAGE / "edition").is_dir() else PACKAGE.parents[1]
RECORDED = EDITION / "book" / "recorded"


def cache_folder() -> Path:
    moved = os.environ.get("TRUTH_SPECTRUM_CACHE")
    return Path(moved).expanduser() if moved else platformdirs.user_cache_path("truth-spectrum")


def write_files(contents: Mapping[Path, bytes]) -> None:
    """Replace files only once all are on disk, so that a full disk leaves the old ones whole."""
    drafts = {path: path.with_name(f".{uuid.uuid4().hex}.draft") for path in contents}
    try:
        for path, draft in drafts.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            with draft.open("wb") as file:
                file.write(contents[path])
                file.flush()
                os.fsync(file.fileno())
        for path, draft in drafts.items():
            draft.replace(path)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from error
    finally:
        for draft in filter(Path.exists, drafts.values()):
            draft.unlink()
