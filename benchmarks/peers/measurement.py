"""Measuring one call, in the same way in radmil's environment and in a peer's."""

import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import memray


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    """The seconds that the call takes, and its answer."""
    with warnings.catch_warnings(action="ignore"):
        start = time.perf_counter()
        answer = call()
        return time.perf_counter() - start, answer


def allocated_megabytes(call: Callable[[], Any]) -> float:
    """The most memory that the call holds at once, its compiled libraries' included."""
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder, "allocations")
        with memray.Tracker(record, file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS):
            timed(call)
        return memray.FileReader(record).metadata.peak_memory / 1e6
