"""One job on many Dask workers. Shares of its rows go out, and results come back by the store."""

import os
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from tqdm import tqdm

from truth_spectrum.errors import InputError
from truth_spectrum.models.jobs import Job
from truth_spectrum.models.packing import Ids, distinct_tokens, shared_lengths
from truth_spectrum.models.store import Store

SCHEDULER_VARIABLE = "TRUTH_SPECTRUM_SCHEDULER"
# A share reads every weight at least once, so it wants thousands of tokens, if there are enough.
SHARE_TOKENS, LEAST_SHARE_TOKENS, MOST_SHARES_PER_WORKER = 4096, 256, 64
# With no worker, say so this often, and stop after this long.
REMINDER_SECONDS, PATIENCE_SECONDS = 60, 3600
CONNECT_SECONDS = 30

# A process has one set of weights, however many threads its worker has.
_one_share_at_a_time = threading.Lock()
_open_store = lru_cache(maxsize=1)(Store)


@contextmanager
def use_scheduler(address: str | None) -> Iterator[None]:
    """Within the block, models run on this Dask scheduler's workers; or here, for None.

    That holds for processes started in the block too, such as a notebook's kernel.
    """
    before = os.environ.get(SCHEDULER_VARIABLE)
    os.environ[SCHEDULER_VARIABLE] = address or ""
    try:
        yield
    finally:
        os.environ.pop(SCHEDULER_VARIABLE, None)
        os.environ.update({SCHEDULER_VARIABLE: before} if before else {})


def scheduler_address() -> str | None:
    return os.environ.get(SCHEDULER_VARIABLE) or None


@contextmanager
def connect(address: str) -> Iterator[Any]:
    """A Dask client. If its scheduler goes away, any call in the block ends in one message."""
    try:
        from distributed import Client
        from distributed.client import ClosedClientError
    except ImportError:
        raise InputError('A scheduler needs Dask: pip install "truth-spectrum[dask]".') from None
    try:
        client = Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot reach the Dask scheduler at {address}: {error}") from error
    with client:
        try:
            yield client
        except (OSError, ClosedClientError) as error:
            if _answers(client):  # Then the fault is another's, such as a full disk.
                raise
            raise InputError(
                f"The Dask scheduler at {address} has gone. Run this again to resume."
            ) from error


def finished(client: Any, futures: Sequence[Any]) -> Iterator[Any]:
    """The futures as they end. With no worker to run them, it says so, and in the end stops."""
    from distributed import as_completed

    ended, address = as_completed(futures, loop=client.loop), client.scheduler.address
    had_workers, reminded, checked = time.monotonic(), -np.inf, 0.0
    while not ended.is_empty():
        yield from ended.next_batch(block=False)
        time.sleep(0.02)
        if (now := time.monotonic()) < checked + 1 or ended.is_empty():
            continue
        checked = now
        if _count_workers(client):
            had_workers, reminded = now, -np.inf
        elif now - had_workers > PATIENCE_SECONDS:
            raise InputError(f"No worker has joined {address}. Start some, and run this again.")
        elif now - reminded > REMINDER_SECONDS:
            print(f"Waiting for a worker to join {address}.", file=sys.stderr, flush=True)
            reminded = now


def cut_shares(sequences: Sequence[Ids], workers: int) -> list[list[int]]:
    """Positions in about equal shares of the prefix tree, cut where neighbours share least."""
    order = sorted(range(len(sequences)), key=sequences.__getitem__)
    shared = np.array(shared_lengths([sequences[position] for position in order]))
    fresh = np.array([len(sequences[position]) for position in order]) - shared
    before, total = np.cumsum(fresh) - fresh, distinct_tokens(sequences)
    rounds = min(-(-total // (workers * SHARE_TOKENS)), MOST_SHARES_PER_WORKER)
    count = max(1, min(workers * rounds, total // LEAST_SHARE_TOKENS))
    # A cut costs the prefix that both sides must run, and the wait for the longer side.
    costs = (shared + np.abs(before - total * index / count) for index in range(1, count))
    cuts = sorted({int(cost.argmin()) for cost in costs} - {0})
    return [share.tolist() for share in np.split(np.array(order), cuts)]


@dataclass(frozen=True)
class _Share:
    job: Job
    store: tuple[Path, str]
    lock: Path

    def run(self, wait: bool = True) -> None:
        """Compute what the store lacks, so that a second attempt goes on from the first."""
        if not self.lock.parent.is_dir():
            raise InputError(
                f"A worker on {socket.gethostname()} cannot see {self.store[0]}. "
                "Set TRUTH_SPECTRUM_CACHE to a folder that has the same path on every node."
            )
        with _one_share_at_a_time, FileLock(self.lock, blocking=wait):
            store = _open_store(*self.store)
            if positions := store.missing(self.job.keys, self.job.fields):
                self.job.only(positions).run(store)


def spread(job: Job, store: Store, address: str) -> None:
    """Run a job on the workers. The caller has claimed its rows, so no other run is at them."""
    # Without its cached values, which only a process that has loaded the model can unpickle.
    job = replace(job, checkpoint=replace(job.checkpoint))
    for abandoned in store.folder.glob("*.locks"):
        shutil.rmtree(abandoned, ignore_errors=True)
    with (
        tempfile.TemporaryDirectory(
            ".locks", dir=store.folder, ignore_cleanup_errors=True
        ) as locks,
        connect(address) as client,
    ):
        workers = max(_count_workers(client), 1)
        host = _worker_that_started_us(client)
        shares = [
            _Share(job.only(positions), (store.root, store.name), Path(locks) / str(index))
            for index, positions in enumerate(cut_shares([row.ids for row in job.rows], workers))
        ]
        futures = client.map(_Share.run, shares, key="share", pure=False, priority=1)
        if host:
            client.run(_release_weights, workers=[host])  # Its GPU has room for only one copy.
            _take_part(shares)
        else:
            _await(client, futures, shares)
    if store.missing(job.keys, job.fields):
        raise InputError(
            f"The workers' rows are not in {store.folder}. "
            "Check that every node has the same version of truth-spectrum."
        )


def _take_part(shares: list[_Share]) -> None:
    """Every worker may be held by a task like this one, so it must never wait for a free one."""
    for wait in (False, True):  # The second round waits only for shares that are being run.
        for share in reversed(shares):
            with suppress(Timeout):
                share.run(wait)


def _await(client: Any, futures: Sequence[Any], shares: list[_Share]) -> None:
    from distributed import KilledWorker

    sizes = {future: len(share.job.rows) for future, share in zip(futures, shares, strict=True)}
    label = f"{shares[0].job.checkpoint.label} on workers"
    with tqdm(desc=label, total=sum(sizes.values()), unit="row", leave=False, delay=1) as progress:
        for future in finished(client, futures):
            if future.cancelled():
                raise InputError("The Dask scheduler dropped the work. Run this again to resume.")
            try:
                future.result()
            except KilledWorker as error:
                raise InputError(
                    "Several workers died on one share, as they do when short of memory. "
                    "Give them more, with --memory-limit 0, and run this again to resume."
                ) from error
            progress.update(sizes[future])


def _count_workers(client: Any) -> int:
    if client.status != "running":
        raise ConnectionError(f"The Dask client is {client.status}.")
    return len(client.nthreads())


def _answers(client: Any) -> bool:
    try:
        _count_workers(client)
    except OSError:
        return False
    return True


def _worker_that_started_us(client: Any) -> str | None:
    """The worker that is this process or an ancestor of it, as it is of a sweep's notebook."""
    import psutil

    pids = [os.getpid(), *(parent.pid for parent in psutil.Process().parents())]
    lineage = [(socket.gethostname(), pid) for pid in pids]
    workers = client.run(lambda: (socket.gethostname(), os.getpid()), on_error="ignore")
    return next((worker for worker, process in workers.items() if process in lineage), None)


def _release_weights() -> None:
    if network := sys.modules.get("truth_spectrum.models.network"):
        network.release_networks()
