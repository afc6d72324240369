"""Collagen-fibre features of SHG images."""

import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import copy
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
import pandas as pd
from joblib import Parallel
from PIL import Image

from radmil.core.atomic import atomic_path
from radmil.core.errors import ExtractionError, InputError
from radmil.core.findings import Findings
from radmil.core.patients import patient_ids, require_columns
from radmil.core.progress import show_progress
from radmil.core.workers import delayed
from radmil.extractors.multiphoton_base import MultiphotonExtractor
from radmil.microscopy.fiber_overlay import draw_overlay
from radmil.microscopy.fibers import MIN_LENGTH, Fibers, axial_statistics, trace_fibers
from radmil.microscopy.multiphoton import Channel, Field, positive_number, sources_in
from radmil.microscopy.multiphoton_files import open_image


class FiberStats(MultiphotonExtractor):
    """CT-FIRE's measures of single collagen fibres, pooled over a patient's fields.

    The columns are `{image}_density` (fibres per mm²), `_length_mean` and `_length_sd` (µm),
    `_angle_mean` (0 to 180 degrees, anticlockwise from horizontal), `_angle_sd` (degrees),
    `_circular_variance` (0 if parallel, 1 if spread evenly), `_width_mean` (µm) and
    `_intensity_mean` (over all pixels, with 16-bit levels divided by 257). Without fibres the
    density is 0, and the six measures of fibres are NaN.

    Parameters
    ----------
    image : str
        The column with each patient's field or fields.
    channel : int or str, optional
        SHG's channel, by name or by number from 0. By default: the only channel, the one with
        "SHG" in its name, or the red of an RGB image.
    mpp : float or str, optional
        µm a pixel, in place of what the files say; or a column with each patient's, in which an
        empty cell leaves it to the files.
    target_mpp : float, optional
        The pixel size, in µm, at which all fields are traced, since what counts as one fibre
        depends on it. By default, the training patients' median.
    min_length_um : float, optional
        The shortest fibre that counts. By default 30 traced pixels, as in CT-FIRE.
    axes : str, optional
        The files' axes, such as "CYX" or "CTYX", where they do not say or are wrong.
    project : "mean" or "max", optional
        How a stack in depth or time becomes one image.
    cache, n_jobs, on_error
        As in `Extractor`.

    Attributes
    ----------
    target_mpp_ : float
        The pixel size at which fields are traced.
    """

    def __init__(
        self,
        image: str,
        channel: Channel = None,
        mpp: float | str | None = None,
        *,
        target_mpp: float | None = None,
        min_length_um: float | None = None,
        axes: str | None = None,
        project: str | None = None,
        cache: bool = True,
        n_jobs: int | None = None,
        on_error: str = "raise",
    ) -> None:
        self.image = image
        self.channel = channel
        self.mpp = mpp
        self.target_mpp = target_mpp
        self.min_length_um = min_length_um
        self.axes = axes
        self.project = project
        self.cache = cache
        self.n_jobs = n_jobs
        self.on_error = on_error

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return self._with_mpp_column(self.image)

    def cache_identity(self) -> Any:
        for name in ("target_mpp", "min_length_um"):
            if getattr(self, name) is not None:
                positive_number(getattr(self, name), name)
        return super().cache_identity() | {"target_mpp": self._tracing_mpp()}

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self.target_mpp_ = self._usual_mpp(X)
        return super().fit_transform(X, y)

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        if hasattr(self, "target_mpp_"):
            return super().transform(X)
        settled = self._settled_on(X)
        table = settled.transform(X)
        self.errors_ = settled.errors_
        return table

    def extract(self, patient: pd.Series) -> dict[str, float]:
        tables, areas_mm2, intensities = [], [], []
        for field, traced, fibers in self._traced_fields(patient):
            tables.append(_in_micrometres(fibers, traced))
            areas_mm2.append(field.pixels.size * np.prod(field.pixel_um) / 1e6)
            sixteen_bit = field.stored.kind in "ui" and field.stored.itemsize == 2
            intensities.append(field.pixels.mean(dtype=float) / (257 if sixteen_bit else 1))
        table = pd.concat(tables)
        angle_mean, angle_sd, alignment = axial_statistics(table["angle"])
        features = {
            "density": len(table) / sum(areas_mm2),
            "length_mean": table["length"].mean(),
            "length_sd": table["length"].std(ddof=int(len(table) > 1)),
            "angle_mean": angle_mean,
            "angle_sd": angle_sd,
            "circular_variance": 1 - alignment,
            "width_mean": table["width"].mean(),
            "intensity_mean": np.average(intensities, weights=areas_mm2),
        }
        return {f"{self.image}_{name}": float(value) for name, value in features.items()}

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        for number, source in enumerate(sources_in(patient[self.image], self.image), start=1):
            (field,) = self._read(source, {"shg": self.channel}, patient)
            self._note(found, self.image, field, f"{self.image}: SHG, field {number}")

    def fibers(self, X: pd.DataFrame) -> pd.DataFrame:
        """A row for each fibre of each patient.

        The columns are `patient`, `field` (its position among the patient's files), `length` and
        `width` (µm), `angle` (degrees), `straightness` (chord over length), and the midpoint's
        `x_um` and `y_um`.
        """
        return pd.concat(self._for_each_patient(X, FiberStats._fiber_tables), ignore_index=True)

    def write_overlays(self, X: pd.DataFrame, folder: str | os.PathLike[str]) -> list[Path]:
        """Draw each field's fibres over it, in `{patient}_{field}.png`, and give the paths."""
        return self._for_each_patient(X, FiberStats._write_overlays, Path(folder))

    def _fiber_tables(self, patient: pd.Series) -> Iterator[pd.DataFrame]:
        for position, (_, traced, fibers) in enumerate(self._traced_fields(patient)):
            table = _in_micrometres(fibers, traced)
            yield table.assign(patient=patient.name, field=position)[["patient", "field", *table]]

    def _write_overlays(self, patient: pd.Series, folder: Path) -> Iterator[Path]:
        for position, (_, traced, fibers) in enumerate(self._traced_fields(patient)):
            path = folder / f"{quote(str(patient.name), safe='')}_{position}.png"
            with atomic_path(path) as partial:
                Image.fromarray(draw_overlay(traced.pixels, fibers.paths)).save(partial)
            yield path

    def _for_each_patient(self, X: pd.DataFrame, job: Callable[..., Any], *args: Any) -> list[Any]:
        settled = self if hasattr(self, "target_mpp_") else self._settled_on(X)
        settled.cache_identity()
        patients = self._patients_in(X)
        work = Parallel(self.n_jobs, return_as="generator")(
            delayed(_listed_or_reason)(job, settled, patient, *args) for patient in patients
        )
        results = dict(zip(patient_ids(X), show_progress(work, "Fibres", len(X)), strict=True))
        if failures := {name: why for name, why in results.items() if isinstance(why, str)}:
            raise ExtractionError(failures, len(X))
        return [item for result in results.values() for item in result]

    def _traced_fields(self, patient: pd.Series) -> Iterator[tuple[Field, Field, Fibers]]:
        """Each field as read and as traced, and its fibres."""
        for source in sources_in(patient[self.image], self.image):
            (field,) = self._read(source, {"shg": self.channel}, patient)
            mpp = self._tracing_mpp() or max(field.pixel_um)
            traced = field.resampled(mpp)
            shortest = self.min_length_um / mpp if self.min_length_um else MIN_LENGTH
            yield field, traced, trace_fibers(traced.pixels, shortest)

    def _tracing_mpp(self) -> float | None:
        return self.target_mpp or getattr(self, "target_mpp_", None)

    def _settled_on(self, X: pd.DataFrame) -> "FiberStats":
        """A copy that traces at X's usual pixel size, for use without `fit`."""
        settled = copy(self)
        settled.target_mpp_ = self._usual_mpp(X)
        return settled

    def _usual_mpp(self, X: pd.DataFrame) -> float | None:
        self.cache_identity()
        if self.target_mpp:
            return float(self.target_mpp)
        sizes = []
        for patient in self._patients_in(X):
            with suppress(InputError):  # extraction reports it, with the other failures
                if given := self._given_mpp(patient):
                    sizes.append(given)
                    continue
                with open_image(sources_in(patient[self.image], self.image)[0]) as image:
                    sizes += [max(image.pixel_um)] if image.pixel_um else []
        return float(f"{statistics.median_high(sizes):.4g}") if sizes else None

    def _patients_in(self, X: pd.DataFrame) -> list[pd.Series]:
        columns = self.input_columns(X)
        require_columns(X, columns, type(self).__name__)
        return [patient for _, patient in X[columns].set_axis(patient_ids(X)).iterrows()]


def _in_micrometres(fibers: Fibers, traced: Field) -> pd.DataFrame:
    table = fibers.table.rename(columns={"x": "x_um", "y": "y_um"})
    table[["length", "width", "x_um", "y_um"]] *= np.mean(traced.pixel_um)
    return table


def _listed_or_reason(job: Callable[..., Any], *args: Any) -> list[Any] | str:
    try:
        return list(job(*args))
    except InputError as error:
        return str(error)
