"""How the pieces of a table are visited: by this machine's threads, or by a Dask cluster. Nothing else differs."""

import ctypes
import functools
import importlib.util
import logging
import pkgutil
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from typing import Any, TypeVar

import pyarrow as pa

from eigenline import __version__
from eigenline.core.threads import in_parallel, mark_as_worker, thread_count
from eigenline.errors import ServiceError, SetupError, option
from eigenline.progress import progress
from eigenline.sources.block import Block
from eigenline.sources.table import Piece

T = TypeVar("T")
R = TypeVar("R")

_HELD_BY_ALL_READERS = 300_000_000  # bytes


class Visitor:
    """Runs work on a table's pieces with this machine's threads."""

    distributed = False

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return ``work(item)`` for each item, in order, computed on all cores."""
        return list(in_parallel(work, list(items)))

    def reduce(self, work: Callable[[Piece], R], combine: Callable[[R, R], R], pieces: Sequence[Piece]) -> R:
        """Return the results of ``work`` on the pieces, combined in the pieces' order.

        Large pieces take turns and share the cores among their blocks, so that memory does not grow with the cores.
        """
        side_by_side = thread_count() * max(piece.held_bytes for piece in pieces) <= _HELD_BY_ALL_READERS
        if not side_by_side:
            with suppress(AttributeError):  # of glibc, which keeps what NumPy has freed, and Arrow cannot use it
                ctypes.CDLL(None).malloc_trim(0)
        result = functools.reduce(combine, in_parallel(work, list(pieces)) if side_by_side else map(work, pieces))
        pa.default_memory_pool().release_unused()  # numpy, which works next, cannot use what Arrow keeps
        return result


class DaskVisitor(Visitor):
    """Runs the work on a Dask cluster.

    Workers read their own pieces. If one dies, Dask runs its pieces again on another.
    """

    distributed = True

    def __init__(self, client: Any) -> None:
        self._client = client

    def _submit(self, work: Callable[[T], R], items: Sequence[T]) -> list[Any]:
        return [self._client.submit(_on_worker, functools.partial(work, item), pure=False) for item in items]

    def map(self, work: Callable[[T], R], items: Sequence[T]) -> list[R]:
        """Return ``work(item)`` for each item, in order, computed on the workers."""
        return list(self._client.gather(self._submit(work, items)))

    def reduce(self, work: Callable[[Piece], R], combine: Callable[[R, R], R], pieces: Sequence[Piece]) -> R:
        """Return the pieces' results combined on the workers, in neighbouring pairs so that their order holds."""
        level = self._submit(work, pieces)
        while len(level) > 1:
            pairs = zip(level[::2], level[1::2], strict=False)
            level = [self._client.submit(combine, *pair, pure=False) for pair in pairs] + level[len(level) // 2 * 2 :]
        result: R = level[0].result()
        return result


def _on_worker(work: Callable[[], R]) -> R:
    mark_as_worker()
    return work()


@contextmanager
def visitor_for(address: str) -> Iterator[Visitor]:
    """Yield the visitor for a --dask address: threads if it is empty, and a new cluster if it is "local"."""
    if not address:
        yield Visitor()
        return
    if not importlib.util.find_spec("distributed"):
        raise SetupError(f"{option('dask')} needs Dask. Install Eigenline with its dask extra.")
    from distributed import Client, LocalCluster

    with ExitStack() as stack:
        try:
            cluster = address
            if address == "local":
                options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.CRITICAL}
                local = LocalCluster(n_workers=thread_count(), threads_per_worker=1, scheduler_kwargs=_QUIET, **options)
                cluster = stack.enter_context(local)
            client = stack.enter_context(Client(cluster, timeout=15, set_as_default=False))
            if address != "local":
                _check_versions(client, address)
            client.wait_for_workers(1, timeout=120)
        except SetupError:
            raise
        except ValueError as error:
            raise SetupError(
                f"{option('dask', address)} is no scheduler address ({error}). Try tcp://HOST:8786 or local."
            ) from error
        except OSError as error:
            raise ServiceError(f"No Dask scheduler with a worker answers at {address}: {error}") from error
        yield DaskVisitor(client)


def _check_versions(client: Any, address: str) -> None:
    """Refuse a cluster that could not unpickle our tasks, which its scheduler does too.

    Other libraries' versions may differ harmlessly, so they are only logged.
    """
    ask = (pkgutil.resolve_name, "eigenline:__version__")  # a call that needs nothing of ours to be unpickled
    try:
        found = {"scheduler": client.run_on_scheduler(*ask)}
    except (ImportError, AttributeError):
        found = {"scheduler": None}
    found |= {f"worker {name}": answer for name, answer in client.run(*ask, on_error="return").items()}
    for machine, version in found.items():
        if version != __version__:
            has = f"Eigenline {version}" if isinstance(version, str) else "no Eigenline"
            raise SetupError(
                f"The Dask {machine} of {address} has {has}. "
                f"Install Eigenline {__version__} on the scheduler and on every worker, and restart them."
            )
    with warnings.catch_warnings(record=True, action="always") as mismatches:  # the command mutes warnings
        client.get_versions(check=True)
    for mismatch in mismatches:
        logging.getLogger("eigenline").warning("%s", mismatch.message)


_QUIET = {"dashboard": False, "dashboard_address": "127.0.0.1:0"}  # its HTTP port would be open on all interfaces


def each_block(work: Callable[[Block], R], blocks: Iterator[Block]) -> Iterator[tuple[Block, R]]:
    """Yield each block with the result of ``work``, which runs on the free cores while the next block is read."""
    for block, result in in_parallel(lambda block: (block, work(block)), blocks):
        yield block, result
        progress.advance(len(block))
