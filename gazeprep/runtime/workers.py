"""Running tasks on every core, with results in the order of the tasks."""

import os
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import cv2
import loky

from ..errors import GazeError
from .machine import keep_freed_memory

_QUEUED_PER_WORKER = 3
_THREAD_LIMITS = ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS")


@dataclass(frozen=True)
class Workers:
    count: int
    executor: Executor | None = None
    """None does the work in this process."""

    def map[Item, Result](
        self, work: Callable[[Item], Result], items: Iterable[Item]
    ) -> Iterator[Result]:
        """Runs only a few tasks ahead of the caller, so results never pile up."""
        if self.executor is None:
            yield from map(work, items)
            return
        pending: deque[Future[Result]] = deque()
        try:
            for item in items:
                pending.append(self.executor.submit(work, item))
                if len(pending) > _QUEUED_PER_WORKER * self.count:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except BrokenExecutor:
            raise GazeError(
                "A worker died, perhaps for lack of memory. Run the same line again."
            ) from None


def core_count() -> int:
    """The cores that this process may use, within its affinity and its container's quota."""
    return loky.cpu_count()


@contextmanager
def local_workers(count: int | None = None) -> Iterator[Workers]:
    count = core_count() if count is None else count
    if count < 1:
        raise GazeError("--workers must be at least 1.")
    if count == 1:
        yield Workers(1)
        return
    executor = loky.ProcessPoolExecutor(
        count,
        initializer=_start_worker,
        initargs=(os.getpid(),),
        env=dict.fromkeys(_THREAD_LIMITS, str(max(1, core_count() // count))),
    )
    try:
        yield Workers(count, executor)
    finally:
        executor.shutdown(kill_workers=True)


@contextmanager
def thread_workers(count: int) -> Iterator[Workers]:
    """For work that frees Python's lock. With 0, the caller does it as it asks."""
    with ThreadPoolExecutor(max(1, count)) as threads:
        try:
            yield Workers(count, threads if count else None)
        finally:
            threads.shutdown(cancel_futures=True)


def prepare_process() -> None:
    cv2.setNumThreads(1)
    keep_freed_memory()


def _start_worker(parent: int) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent to handle.
    prepare_process()
    threading.Thread(target=_exit_without, args=(parent,), daemon=True).start()


def _exit_without(parent: int) -> None:
    """A parent that was killed outright cannot stop its workers."""
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)
