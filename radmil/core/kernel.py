"""How radmil's loops are compiled."""

import numba

exact_kernel = numba.njit(cache=True, nogil=True, error_model="numpy")
"""Rounds as written. For values that are then binned, where one last bit can change a level."""

kernel = numba.njit(
    cache=True, nogil=True, error_model="numpy", fastmath={"reassoc", "contract", "nsz", "arcp"}
)
"""May reorder sums, so that they run in vector registers."""
