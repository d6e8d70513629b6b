"""What this machine offers a long job."""

import ctypes
import mmap
import platform
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import cache

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # From glibc's malloc.h.
_HUGE_HEAP_BYTES = 4 * 2**30


def keep_freed_memory() -> None:
    """Have glibc reuse large blocks. By default each goes back to the system and faults in anew."""
    if platform.libc_ver()[0] == "glibc":
        libc = ctypes.CDLL(None)
        libc.mallopt(_M_MMAP_MAX, 0)
        libc.mallopt(_M_TRIM_THRESHOLD, -1)


def return_freed_memory() -> None:
    """Aligned blocks leave holes that glibc cannot reuse, which add up over a long job."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


@cache
def tune_allocator() -> None:
    """Make glibc keep freed memory and use huge pages, for the rest of this process.

    Large networks on a CPU then run faster. The commands do this, and the library does not.
    """
    if platform.libc_ver()[0] == "glibc":
        keep_freed_memory()
        libc = ctypes.CDLL(None)
        libc.valloc.restype, size = ctypes.c_void_p, ctypes.c_size_t(_HUGE_HEAP_BYTES)
        if block := ctypes.c_void_p(libc.valloc(size)):
            libc.madvise(block, size, mmap.MADV_HUGEPAGE)
            libc.free(block)


@contextmanager
def on_stop_signals(handler: Callable[[int, object], None]) -> Iterator[None]:
    """Send Ctrl-C and SIGTERM to `handler` for a while. Only the main thread ever gets them."""
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handler))
        yield
