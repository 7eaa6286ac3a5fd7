"""Which pages the site has, which run each one shows, and drawing them. No model is loaded."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from joblib import Parallel, cpu_count, delayed

from truth_spectrum.claims import CLAIMS
from truth_spectrum.errors import InputError
from truth_spectrum.locations import RECORDED
from truth_spectrum.runs.execute import Kernel
from truth_spectrum.runs.folder import RunFolder, find_runs
from truth_spectrum.runs.gather import describe_runs
from truth_spectrum.runs.sources import MEASURING, SUMMARY

MAIN_TEXT = RunFolder((RECORDED / "smollm3-3b-public").resolve())
MAIN_FOLDER = "chapters"
MOST_KERNELS = 4
# A chapter and the run to draw it over; or the last chapter, and all the runs that it compares.
Drawing = tuple[str, RunFolder | tuple[RunFolder, ...]]


@dataclass(frozen=True)
class Page:
    """One chapter of one run, if any has measured it. Its main figures can switch to `others`."""

    chapter: str
    run: RunFolder | None
    folder: str = MAIN_FOLDER
    others: tuple[RunFolder, ...] = ()

    @property
    def name(self) -> str:
        return f"{self.folder}/{self.chapter}"

    @property
    def root(self) -> str:
        """The way from this page to the site's root."""
        return "../" * self.name.count("/")


def named_runs(name: str | Path) -> list[RunFolder]:
    """A run's folder, a sweep's, or the name of a recorded run."""
    for folder in (Path(name).expanduser(), RECORDED / name):
        if runs := find_runs(folder):
            return runs
    raise InputError(f"{name} is neither a folder with a finished run nor a recorded run.")


def labels_of(runs: Iterable[RunFolder]) -> dict[RunFolder, str]:
    """What the last chapter calls each run, largest model first."""
    described = describe_runs(runs)
    return dict(zip(described["folder"], described["run"], strict=True))


def main_pages() -> list[Page]:
    """A chapter that the main text's run lacks shows the largest current recording that has it."""
    recorded = list(dict.fromkeys([MAIN_TEXT, *labels_of(find_runs(RECORDED))]))
    pages = []
    for chapter in MEASURING:
        having = [run for run in recorded if chapter in run.record["chapters"]]
        having.sort(key=lambda run: run != MAIN_TEXT and bool(run.notice(chapter)))
        # Only the figures that a claim rests on switch between runs.
        others = having[1:] if any(claim.chapter == chapter for claim in CLAIMS.values()) else []
        pages.append(Page(chapter, having[0] if having else None, others=tuple(others)))
    return pages


def own_pages(run: RunFolder, folder: str) -> list[Page]:
    return [Page(name, run, folder) for name in MEASURING if name in run.record["chapters"]]


def draw(drawings: Iterable[Drawing]) -> dict[Drawing, Any]:
    """Each executed notebook. Processes share the work: Python's parser is unsafe in threads."""
    work = list(dict.fromkeys(drawings))
    kernels = max(1, min(cpu_count(), MOST_KERNELS, len(work) // 6))
    shares = Parallel(kernels)(delayed(_draw)(work[start::kernels]) for start in range(kernels))
    return {drawing: notebook for share in shares for drawing, notebook in share.items()}


def _draw(work: Sequence[Drawing]) -> dict[Drawing, Any]:
    with Kernel() as kernel:
        return {
            (chapter, over): kernel.draw(chapter, over)
            if isinstance(over, RunFolder)
            else kernel.execute(SUMMARY, {"runs": [str(run.path) for run in over]})
            for chapter, over in work
        }
