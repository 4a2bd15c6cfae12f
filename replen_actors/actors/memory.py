"""Keep freed memory for the next chunk. Fetching it from the kernel again costs a third of a load's time."""

import ctypes
import os
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def reuse_freed_memory() -> None:
    """Call before pyarrow is imported."""
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "3000")  # Arrow's allocator; in milliseconds
    if platform.libc_ver()[0] == "glibc":  # NumPy's
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 256 << 20)
        set_option(_M_TOP_PAD, 64 << 20)  # or a thread's heaps are given back regardless
