"""The chapters' notebooks, as they are written."""

from __future__ import annotations

import ast
import hashlib
from typing import Any

from truth_spectrum.errors import InputError
from truth_spectrum.locations import EDITION
from truth_spectrum.runs.provenance import library_hash

CHAPTERS = tuple(sorted(path.stem for path in (EDITION / "notebooks").glob("*.py")))
# This one reads other chapters' tables, and measures nothing.
SUMMARY = "09_replication"
MEASURING = tuple(name for name in CHAPTERS if name != SUMMARY)


def find_chapter(name: str | int) -> str:
    """By its full name, its number or its title: 02_probing, 2 or probing."""
    wanted = str(name).removesuffix(".py").replace("-", "_").lower()
    for chapter in CHAPTERS:
        number, title = chapter.split("_", 1)
        if wanted in (chapter, number, number.lstrip("0"), title):
            return chapter
    raise InputError(f"There is no chapter {name}. Choose from {', '.join(CHAPTERS)}.")


def read_notebook(chapter: str) -> Any:
    import jupytext

    return jupytext.read(EDITION / "notebooks" / f"{chapter}.py")


def tagged(notebook: Any, tag: str) -> list[Any]:
    return [cell for cell in notebook.cells if tag in cell.metadata.get("tags", [])]


def code_hashes(chapter: str) -> dict[str, str]:
    """Of the library, and of the chapter's `measure` cells, ignoring comments and layout."""
    cells = tagged(read_notebook(chapter), "measure")
    code = repr([_structure(ast.parse(cell.source)) for cell in cells])
    return {"measure": hashlib.sha256(code.encode()).hexdigest()[:16], "library": library_hash()}


def _structure(node: Any) -> Any:
    """Like `ast.dump`, but without the empty fields in which Python versions differ."""
    if isinstance(node, ast.AST):
        fields = [value for _, value in ast.iter_fields(node) if value not in (None, [])]
        return [type(node).__name__, *map(_structure, fields)]
    return list(map(_structure, node)) if isinstance(node, list) else node
