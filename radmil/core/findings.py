"""What a quick look at one patient's files shows. Steps fill this in for `radmil.check`."""

import hashlib
import os
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np

Value = TypeVar("Value")

PICTURE_PX = 224


@dataclass
class Findings:
    """A step's `inspect(patient, found)` raises InputError for what would stop it, and notes here.

    Attributes
    ----------
    warnings : list of str
        What deserves a look, but does not stop the step.
    pictures : dict or None
        uint8 RGB images by caption, of about `PICTURE_PX`. None if no contact sheet is wanted.
    """

    warnings: list[str] = field(default_factory=list)
    measures: dict[str, tuple[float, float | None]] = field(default_factory=dict)
    digests: list[tuple[str, str]] = field(default_factory=list)
    files: list[tuple[str, list[str]]] = field(default_factory=list)
    pictures: dict[str, Any] | None = None
    shared: dict[Hashable, Any] = field(default_factory=dict)

    def measure(self, name: str, value: float, tolerance: float | None = None) -> None:
        """Note a positive number. It is flagged beyond `tolerance` times the cohort's median.

        A tolerance of 1 makes any difference an error.
        """
        self.measures[name] = (float(value), tolerance)

    def scan(self, column: str, pixels: np.ndarray) -> None:
        """Note pixels that no other patient may have. Blank images belong to nobody."""
        if pixels.size and pixels.min() != pixels.max():
            digest = hashlib.sha256(np.ascontiguousarray(pixels, np.float32).data)
            self.digests.append((column, digest.hexdigest()))

    def scan_files(self, column: str, paths: Iterable[str | os.PathLike[str]]) -> None:
        """The same, for a scan too large to read. No other patient may have all these files."""
        self.files.append((column, [os.fspath(path) for path in paths]))

    def once(self, key: Hashable, compute: Callable[[], Value]) -> Value:
        """`compute()`, shared with this patient's other steps."""
        if key not in self.shared:
            self.shared[key] = compute()
        return self.shared[key]
