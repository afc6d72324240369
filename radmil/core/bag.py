"""A patient's instances: tiles, slices or their feature vectors."""

from collections.abc import Mapping, Sequence
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from radmil.core.errors import InputError


@runtime_checkable
class InstanceSource(Protocol):
    """Instances that stay on disk until asked for. A source must survive pickling."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def read(self, rows: np.ndarray | None = None) -> np.ndarray:
        """The given rows, in the order given, or all of them."""


class Bag:
    """One patient's instances, and where each came from.

    Parameters
    ----------
    instances : array of shape (n, ...), or an InstanceSource
        Vectors or images. A source is read on each use and never kept in memory.
    coords : DataFrame or array with n rows, optional
        For tiles: `slide` (its position among the patient's files), and `x_um` and `y_um`
        (the top-left corner).
    info : mapping, optional
        Facts about the whole bag, such as the tile size. Values must fit in JSON.
    """

    # No __getitem__: with it, NumPy would stack equal-sized bags into one array.

    def __init__(
        self,
        instances: ArrayLike | InstanceSource,
        coords: pd.DataFrame | np.ndarray | None = None,
        info: Mapping[str, Any] | None = None,
    ) -> None:
        # Testing for a protocol is slow.
        is_source = not isinstance(instances, np.ndarray) and isinstance(instances, InstanceSource)
        self.source: Any = instances if is_source else np.asarray(instances)
        self.coords = coords
        self.info = dict(info or {})
        if len(self.shape) < 2:
            raise InputError(f"A bag needs one row an instance, but has shape {self.shape}.")
        if coords is not None and len(coords) != len(self):
            raise InputError(f"A bag of {len(self)} instances has {len(coords)} coordinates.")

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `instances`, known without loading them."""
        return tuple(self.source.shape)

    @property
    def instances(self) -> np.ndarray:
        """All instances, one a row."""
        return self.source if isinstance(self.source, np.ndarray) else self.source.read()

    def take(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """Some instances, without loading the rest."""
        rows = np.asarray(rows, dtype=np.intp)
        return self.source[rows] if isinstance(self.source, np.ndarray) else self.source.read(rows)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"Bag({' × '.join(map(str, self.shape))})"


def faulty_instances(instances: np.ndarray) -> np.ndarray:
    """The positions of the instances that hold NaN or an infinite value."""
    rows = instances.reshape(len(instances), -1)
    if rows.dtype == np.float16:  # NumPy tests these one by one; both faults fill the exponent
        return np.flatnonzero((rows.view(np.int16) & 0x7C00).max(axis=1) == 0x7C00)
    if rows.dtype.kind != "f" or (finite := np.isfinite(rows)).all():
        return np.empty(0, int)
    return np.flatnonzero(~finite.all(axis=1))


def object_column(cells: Sequence[object]) -> np.ndarray:
    """A 1-D object array of the cells, which NumPy does not look into."""
    return np.fromiter(cells, dtype=object, count=len(cells))
