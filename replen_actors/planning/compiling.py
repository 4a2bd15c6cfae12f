"""The ways in which Numba compiles the loops that go through every row or every SKU.

Compiled code has no `:=`, as Numba can lose the type of its value.
"""

from functools import partial

from numba import njit

_compile = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
compiled = _compile(cache=True)
"""For an ordinary function. Its machine code is kept on disk, so that only the first run waits for the compiler."""
inlined = njit(inline="always", error_model="numpy")
"""For a small function whose body is copied into each caller."""
bare = _compile(cache=True, _nrt=False)
"""Without reference counting, which would cost more for each SKU than its arithmetic. Such code cannot make arrays."""
internal = _compile(_nrt=False, forceinline=True, no_cpython_wrapper=True)
"""For a bare function that only compiled code calls. It has no entry point for Python, and so compiles sooner."""
vectorised = _compile(cache=True, _nrt=False, fastmath={"reassoc", "contract", "arcp", "nsz"})
"""Like `bare`, for floating-point sums that may be added up in another order, several at a time."""
