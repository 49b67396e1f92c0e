"""Settings of the interpreter and the allocators for a process of our own. They change its time and memory alone."""

import ctypes
import gc
import os
import platform
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

_M_ARENA_MAX = -8
_UNUSED = ("polars", "hypothesis")  # MLflow and pandera import them if they are installed
_FRAME_SLOTS = 2**17


def before_imports() -> None:
    """Set the allocators and BLAS's idle time, which must be done before NumPy and Arrow are imported."""
    # Each thread would have a heap of its own, and what one step's threads free would be lost to the next step's.
    with suppress(AttributeError):  # of glibc
        ctypes.CDLL(None).mallopt(_M_ARENA_MAX, 1)
    if (sys.platform, platform.machine()) == ("linux", "x86_64"):  # where Arrow's wheels have it
        os.environ.setdefault("ARROW_DEFAULT_MEMORY_POOL", "jemalloc")
        os.environ.setdefault("JE_ARROW_MALLOC_CONF", "narenas:1,muzzy_decay_ms:0")
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "20")  # an idle thread spins for 2**20 cycles, not 2**28


@contextmanager
def importing(unused: Sequence[str] = ()) -> Iterator[None]:
    """Pause the garbage collector during a block of imports, which make millions of objects that stay.

    Meanwhile the ``unused`` packages seem not to be installed, to libraries that can do without them.
    """
    hidden = [name for name in (*_UNUSED, *unused) if name not in sys.modules]
    sys.modules.update(dict.fromkeys(hidden))  # type: ignore[arg-type]
    gc.disable()
    try:
        yield
    finally:
        for name in hidden:
            del sys.modules[name]
        gc.freeze()
        gc.set_threshold(20_000)
        gc.enable()


def in_a_large_frame(work: Callable[[], object]) -> None:
    """Call ``work`` inside a very large Python frame, which makes deep calls faster.

    CPython maps a page of its stack, and frees it again, whenever calls cross a page's edge. One large frame brings
    room to spare.
    """

    def call() -> None:
        work()

    call.__code__ = call.__code__.replace(co_stacksize=_FRAME_SLOTS)
    call()
