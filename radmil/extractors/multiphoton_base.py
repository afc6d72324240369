"""What the extractors of multiphoton images share: how a patient's files are read."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.extractors.base import Extractor
from radmil.io.outlines import outlined
from radmil.microscopy.multiphoton import Channel, Field, positive_number, read_fields

_COARSEST_MPP = 10
_MPP_TOLERANCE = 2.5


class MultiphotonExtractor(Extractor):
    """A subclass takes the parameters `mpp`, `axes` and `project`."""

    mpp: float | str | None
    axes: str | None
    project: str | None

    def cache_identity(self) -> Any:
        if not isinstance(self.mpp, str | None):
            positive_number(self.mpp, "mpp")
        if self.project not in (None, "mean", "max"):
            raise InputError(f"project must be 'mean', 'max' or None, not {self.project!r}.")
        if not isinstance(self.axes, str | None):
            raise InputError(f"axes must be letters, such as 'CYX', not {self.axes!r}.")
        return super().cache_identity()

    def _with_mpp_column(self, *images: str) -> list[str]:
        return [*images, self.mpp] if isinstance(self.mpp, str) else list(images)

    def _given_mpp(self, patient: pd.Series) -> float | None:
        if isinstance(self.mpp, str):
            cell = patient[self.mpp]
            mpp = None if pd.isna(cell) is True else positive_number(cell, f"'{self.mpp}'")
        else:
            mpp = self.mpp
        if mpp and mpp >= _COARSEST_MPP:
            raise InputError(
                f"An mpp of {mpp:g} is too coarse for cells and fibres, and looks like a "
                "magnification or nanometres. Give the pixel size in µm."
            )
        return mpp

    def _note(self, found: Findings, column: str, field: Field, caption: str) -> None:
        found.scan(column, field.pixels)
        found.measure(f"{column}: pixel size (µm)", max(field.pixel_um), _MPP_TOLERANCE)
        if field.pixels.min() == field.pixels.max():
            found.warnings.append(f"{field.name} is blank. Check the file, and the channel.")
        if found.pictures is not None:
            found.pictures[caption] = outlined(field.pixels)

    def _read(
        self, source: Any, channels: Mapping[str, Channel], patient: pd.Series
    ) -> list[Field]:
        return read_fields(source, channels, self._given_mpp(patient), self.axes, self.project)
