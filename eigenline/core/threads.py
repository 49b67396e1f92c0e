"""One thread for each core, each with a single-threaded BLAS, so that the two kinds do not compete."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from threadpoolctl import ThreadpoolController

T = TypeVar("T")
R = TypeVar("R")

_MOST_THREADS = 8  # each holds a block in memory
_CACHE_CELLS = 2**17
_this_thread = threading.local()
_limiting = threading.RLock()
_limits: list[Any] = []


@cache
def _blas() -> tuple[Any, int]:
    controller = ThreadpoolController().select(user_api="blas")
    allowed = max((library["num_threads"] for library in controller.info()), default=1)
    return controller, min(allowed, _MOST_THREADS)


def thread_count() -> int:
    """Return how many threads the caller may start: as many as BLAS would, or one inside a worker."""
    return 1 if getattr(_this_thread, "is_worker", False) else _blas()[1]


def mark_as_worker() -> None:
    """Declare that the calling thread belongs to a pool, and must not start another."""
    _this_thread.is_worker = True


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """Limit BLAS to one thread inside the block, which makes many small products faster."""
    if thread_count() == 1:
        yield
        return
    # The limit is the whole process's. Of a user's threads that overlap here, only the last may lift it.
    with _limiting:
        _limits.append(_blas()[0].limit(limits=1))
    try:
        yield
    finally:
        with _limiting:
            _limits.pop().restore_original_limits()


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Yield ``work(item)`` for each item, in order, on all cores. Items are taken only a little ahead."""
    threads = thread_count()
    if threads == 1 or (isinstance(items, list) and len(items) < 2):
        yield from map(work, items)
        return
    pending: deque[Future[R]] = deque()
    pool = ThreadPoolExecutor(threads, initializer=mark_as_worker)
    with one_blas_thread():
        try:
            for item in items:
                pending.append(pool.submit(work, item))
                if len(pending) > 2 * threads:  # so that no thread waits while the caller reads or writes
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)


def shares(rows: int, columns: int) -> list[slice]:
    """Return one slice of the rows for each thread, or a single slice when there is too little to share."""
    parts = thread_count() if rows * columns > 8 * _CACHE_CELLS and rows >= 2048 else 1
    return [slice(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]


def chunks(rows: int, columns: int) -> Iterator[slice]:
    """Return slices of the rows that fit the processor's cache, yet are long enough for BLAS to be efficient."""
    step = max(_CACHE_CELLS // max(columns, 1), min(2048, 2**22 // max(columns, 1)), 1) if columns > 200 else 1000
    return (slice(start, min(start + step, rows)) for start in range(0, rows, step))
