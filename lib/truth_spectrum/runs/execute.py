"""Running chapters through papermill."""

from __future__ import annotations

import logging
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import nbformat
import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import DeadKernelError

from truth_spectrum.errors import ChapterFailed, InputError
from truth_spectrum.locations import write_files
from truth_spectrum.runs.folder import RunFolder
from truth_spectrum.runs.settings import Settings
from truth_spectrum.runs.sources import SUMMARY, code_hashes, read_notebook


class _ThisPython(AsyncKernelManager):
    """Starts the running interpreter, whatever kernels the user has installed."""

    def __init__(self) -> None:
        super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]))
        self.clients: list[Any] = []

    def client(self, **options: Any) -> Any:
        # papermill leaves its client open when it does not own the kernel.
        self.clients.append(super().client(**options))
        return self.clients[-1]


class Kernel:
    """One Python process for a series of notebooks, so that imports and weights load once.

    Each notebook starts from an empty namespace, and after a failure from a new process.
    """

    def __init__(self) -> None:
        self._manager = _ThisPython()

    def __enter__(self) -> Kernel:
        return self

    def __exit__(self, *_: object) -> None:
        if self._manager.has_kernel:
            run_sync(self._manager.shutdown_kernel)(now=True)
        self._manager = _ThisPython()

    def execute(self, chapter: str, parameters: Mapping[str, Any], measure: bool = True) -> Any:
        """The executed notebook. Without `measure`, it only draws the tables that `out` holds."""
        # Parameters are checked beforehand, and a notebook takes all, not only its own cell's.
        logging.getLogger("papermill").setLevel(logging.ERROR)
        notebook = read_notebook(chapter)
        notebook.cells.append(nbformat.v4.new_code_cell("get_ipython().reset(new_session=True)"))
        try:
            executed = papermill.execute_notebook(
                notebook,
                None,
                dict(parameters),
                kernel_name="python3",
                km=self._manager,
                progress_bar=False,
                stderr_file=sys.stderr,
                skip_cells_with_tag="skip-execution" if measure else "measure",
                extra_arguments=["--HistoryManager.enabled=False", "--IPKernelApp.log_level=ERROR"],
            )
        except (papermill.PapermillExecutionError, DeadKernelError) as error:
            self._disconnect()
            self.__exit__()
            raise _explain(chapter, error) from None
        self._disconnect()
        executed.cells.pop()
        return executed

    def run_chapter(self, settings: Settings, chapter: str, out: Path) -> bool:
        """Measure one chapter into a run's folder. False if it was there already, and current."""
        executed = out / "notebooks" / f"{chapter}.ipynb"
        if executed.exists() and RunFolder(out).is_current(chapter, code_hashes(chapter)):
            return False
        parameters = {} if chapter == SUMMARY else settings.model_dump(mode="json")
        notebook = self.execute(chapter, parameters | {"out": str(out)})
        for cell in notebook.cells:
            if cell.cell_type == "code":
                cell.outputs = [output for output in cell.outputs if not _is_progress(output)]
        write_files({executed: nbformat.writes(notebook).encode()})
        return True

    def _disconnect(self) -> None:
        while self._manager.clients:
            self._manager.clients.pop().stop_channels()


def _explain(chapter: str, error: Any) -> Exception:
    if isinstance(error, DeadKernelError):
        return ChapterFailed(f"{chapter}: the kernel died, perhaps for want of memory.")
    if error.ename == "InputError":
        return InputError(f"{chapter}: {error.evalue}")
    return ChapterFailed(f"{chapter}: {error.ename}: {error.evalue}\n{error}")


def _is_progress(output: Any) -> bool:
    return output.get("name") == "stderr" and output.text.startswith("\r")
