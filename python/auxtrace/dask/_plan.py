"""Cuts a list of captures into tasks of like size, and runs them."""

import math
import sys
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, redirect_stdout
from dataclasses import dataclass
from typing import Any

import dask.system
import distributed
from dask.delayed import Delayed
from dask.diagnostics.progress import ProgressBar

from ..errors import InputError, SettingError
from ._files import File

# Enough to outweigh what a task costs the scheduler, and few enough to repeat after a failure.
MAX_BATCH = 200
# So that no thread is left idle for long while the last tasks end.
TASKS_PER_THREAD = 4
# A store answers one question slowly, but many at once.
LOOKUPS_AT_ONCE = 32


@dataclass(frozen=True)
class Part:
    """One of `count` parts of a capture, whose results add up to the whole's."""

    file: File
    index: int = 0
    count: int = 1


def current_client() -> distributed.Client | None:
    try:
        client: distributed.Client = distributed.Client.current()
    except ValueError:
        return None
    return client


def threads() -> int:
    client = current_client()
    # A cluster whose workers are still queued has none yet.
    return max(sum(client.nthreads().values()) if client else 0, dask.system.CPU_COUNT)


def sizes(files: Sequence[File]) -> list[int | InputError]:
    def size(file: File) -> int | InputError:
        try:
            return file.size()
        except InputError as error:
            return error

    if all(file.is_local for file in files):
        return list(map(size, files))
    with ThreadPoolExecutor(LOOKUPS_AT_ONCE) as pool:
        return list(pool.map(size, files))


def plan(
    files: Sequence[File], sizes: Sequence[int], task_bytes: int, most_parts: float
) -> Iterator[list[Part]]:
    """In order: batches of whole captures, and all the parts of each that is over `task_bytes`."""
    if task_bytes < 1:
        raise SettingError("task_bytes must be at least 1")
    most = min(MAX_BATCH, math.ceil(len(files) / (TASKS_PER_THREAD * threads())))
    batch: list[Part] = []
    batch_bytes = 0
    for file, size in zip(files, sizes, strict=True):
        if batch and (len(batch) == most or batch_bytes + size > task_bytes):
            yield batch
            batch, batch_bytes = [], 0
        count = int(min(math.ceil(size / task_bytes), most_parts))
        if count > 1:
            yield [Part(file, index, count) for index in range(count)]
        else:
            batch.append(Part(file))
            batch_bytes += size
    if batch:
        yield batch


def compute(graph: Delayed, progress: bool | None) -> Any:  # noqa: ANN401
    """The bar goes to standard error, and by default only to a terminal."""
    shown = sys.stderr.isatty() if progress is None else progress
    if (client := current_client()) is None:
        with ProgressBar(out=sys.stderr) if shown else nullcontext():
            return graph.compute()
    future = client.compute(graph)
    if shown:
        with redirect_stdout(sys.stderr):
            distributed.progress(future, notebook=False)
            print()
    return future.result()
