"""The command line, as users wait for it."""

import sys
from pathlib import Path

from timing import empty_store, process, report

COMMAND = str(Path(sys.executable).with_name("truth-spectrum"))


def quick_profile():
    with empty_store() as folder:
        for state, limit in (("cold", 480), ("warm", 150)):
            seconds, memory = process(COMMAND, "run", "--out", state, cwd=folder)
            figure, met = f"{seconds:.0f} s, {memory:.1f} GB", seconds < limit and memory < 4
            report(f"`run`, quick, {state} store", figure, f"{limit} s, 4 GB", met)


def book_and_help():
    with empty_store() as folder:
        for argument, limit in (("book", 90), ("--help", 0.5)):
            seconds, _ = process(COMMAND, argument, cwd=folder)
            report(f"`{argument}`", f"{seconds:.2f} s", f"{limit} s", seconds < limit)
