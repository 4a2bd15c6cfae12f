"""Keep freed memory for the next chunk. Fetching it from the kernel again costs a third of a load's time."""

import ctypes
import platform

_M_TRIM_THRESHOLD, _M_TOP_PAD, _M_MMAP_THRESHOLD = -1, -2, -3


def reuse_freed_memory() -> None:
    import pyarrow as pa

    if platform.libc_ver()[0] == "glibc":
        pa.set_memory_pool(pa.system_memory_pool())  # so that Arrow, NumPy and drivers use what the others have freed
        set_option = ctypes.CDLL(None).mallopt
        set_option(_M_MMAP_THRESHOLD, 32 << 20)
        set_option(_M_TRIM_THRESHOLD, 256 << 20)
        set_option(_M_TOP_PAD, 64 << 20)  # without this, glibc still returns the heaps of other threads
