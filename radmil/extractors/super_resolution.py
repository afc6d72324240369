"""A GAN that makes scans finer within each slice."""

import numbers
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from safetensors import SafetensorError
from safetensors.numpy import load_file, save_file
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags

from radmil.core.atomic import atomic_path
from radmil.core.bag import Bag, object_column
from radmil.core.cache import FeatureCache, cache_folder
from radmil.core.errors import ExtractionError, InputError
from radmil.core.findings import Findings
from radmil.core.fingerprint import fingerprint
from radmil.core.outcomes import check_outcome
from radmil.core.patients import patient_ids, require_columns
from radmil.core.progress import show_progress
from radmil.extractors.slices import Volumes, volume_of
from radmil.io.scan_findings import note_scan
from radmil.io.scans import load_image

if TYPE_CHECKING:
    from radmil.nn.super_resolution import Generator
    from radmil.nn.super_resolution_scans import Scan

_VERSION = 1  # raise it when the same scans would give other weights, or the same weights voxels
_LARGEST_SCALE = 8


# The other columns pass through whatever they are, so scikit-learn must not rename the output.
class SuperResolution(TransformerMixin, BaseEstimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Replaces scans with upscaled ones, and passes the cohort's other columns on.

    The field of view and the intensity scale are kept, so masks drawn at either resolution still
    fit. Each original voxel is the mean of the voxels that replace it.

    Parameters
    ----------
    images : str or list of str
        The columns of scans. One generator serves them all. Of a dict, the keys are used.
    scale : int
        How many times finer the voxels become, along both axes of a slice.
    weights : path, optional
        A generator from `save_weights` or `radmil upscale`. Without it, `fit` trains one on the
        patients that it is given.
    volume : int, str or dict by image, optional
        The volume to use, where a scan has several, as in `Radiomics`.
    steps : int
        Training steps, each on 16 patches.
    adversarial_weight : float
        The discriminator's share of the loss. More gives sharper images and less faithful ones.
    denoise : bool
        Whether the training slices are denoised first. Scans to upscale never are.
    memory_gb : float
        Upscaled scans are SimpleITK images until they fill this much. The rest are nibabel images
        that are computed whenever a later step reads them.
    device : str
        "auto" takes a GPU if there is one.
    cache : bool
        Keep the trained generator, so that the same scans and settings train only once.
    random_state : int

    Attributes
    ----------
    weights_ : dict of arrays
    """

    def __init__(
        self,
        images: str | Sequence[str] | Mapping[str, str],
        scale: int = 4,
        weights: str | os.PathLike[str] | Mapping[str, np.ndarray] | None = None,
        *,
        volume: Volumes = None,
        steps: int = 2000,
        adversarial_weight: float = 0.005,
        denoise: bool = True,
        memory_gb: float = 1.0,
        device: str = "auto",
        cache: bool = True,
        random_state: int | None = 0,
    ) -> None:
        self.images = images
        self.scale = scale
        self.weights = weights
        self.volume = volume
        self.steps = steps
        self.adversarial_weight = adversarial_weight
        self.denoise = denoise
        self.memory_gb = memory_gb
        self.device = device
        self.cache = cache
        self.random_state = random_state

    @property
    def image_columns(self) -> list[str]:
        return [self.images] if isinstance(self.images, str) else list(dict.fromkeys(self.images))

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        """Train on these patients' scans, unless `weights` is given. Labels are not used."""
        self._check(X)
        if y is not None:
            check_outcome(X, y)
        self.weights_ = self._trained(X) if self.weights is None else self._given_weights()
        self.generator()
        self.columns_ = [str(column) for column in X.columns]
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        from radmil.nn import super_resolution_scans as scans

        self._check(X)
        generator, identity = self.generator(), fingerprint([_VERSION, self._current_weights()])
        room = self.memory_gb * 1e9

        def upscale(scan: "Scan") -> Any:
            nonlocal room
            image = scan.load()
            room -= 4 * self.scale**2 * image.GetNumberOfPixels()
            if room >= 0 or image.GetDimension() == 2:
                return scans.upscale_scan(generator, image)
            return scans.upscale_when_read(generator, image, scan, identity + scan.digest())

        cells = object_column(list(self.for_each_scan(X, upscale, "Upscaling")))
        upscaled = X.copy()
        for at, column in enumerate(self.image_columns):
            upscaled[column] = cells[at :: len(self.image_columns)]
        return upscaled

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        return self.image_columns

    def inspect_cohort(self, X: pd.DataFrame, training: pd.DataFrame) -> list[str]:
        self._check(X)
        if self.weights is not None:
            self._given_weights()
        return []

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        for column in self.image_columns:
            note_scan(found, column, load_image(patient[column], volume_of(column, self.volume)))

    def quality(self, X: pd.DataFrame) -> pd.DataFrame:
        """How well each scan is restored after downsampling. Give it held-out patients.

        A row a patient and image: `psnr` (dB) and `ssim`, then `psnr_bicubic` and `ssim_bicubic`.
        """
        from radmil.nn.super_resolution_scans import restoration_quality

        self._check(X)
        generator = self.generator()
        scores = self.for_each_scan(
            X, lambda scan: restoration_quality(generator, scan.load()), "Comparing"
        )
        scans = [patient_ids(X), self.image_columns]
        return pd.DataFrame(scores, pd.MultiIndex.from_product(scans, names=["patient", "image"]))

    def save_weights(self, path: str | os.PathLike[str]) -> None:
        """Write the generator as a safetensors file, for `weights=`."""
        with atomic_path(path) as partial:
            save_file(self._current_weights(), partial)

    def generator(self) -> "Generator":
        """The torch module."""
        from radmil.nn.super_resolution import generator_from

        return generator_from(self._current_weights(), self.scale, self.device)

    def for_each_scan(
        self, X: pd.DataFrame, work: Callable[["Scan"], Any], description: str
    ) -> Iterator[Any]:
        """`work` on each patient's scans in turn. One error at the end lists all failures."""
        from radmil.nn.super_resolution_scans import Scan

        failures: dict[str, str] = {}
        patients = zip(patient_ids(X), *(X[column] for column in self.image_columns), strict=True)
        for patient, *cells in show_progress(patients, description, len(X)):
            for column, cell in zip(self.image_columns, cells, strict=True):
                try:
                    yield work(Scan(cell, volume_of(column, self.volume)))
                except InputError as error:
                    failures[patient] = f"{failures.get(patient, '')} {error}".strip()
        if failures:
            raise ExtractionError(failures, len(X))

    def portable_params(self) -> dict[str, Any]:
        """The weights themselves, so that a model file needs no other file."""
        return {} if self.weights is None else {"weights": self._current_weights()}

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        if input_features is None and not hasattr(self, "columns_"):
            raise NotFittedError("SuperResolution learns its column names in fit.")
        return np.asarray(self.columns_ if input_features is None else input_features, dtype=object)

    def set_output(self, *, transform: str | None = None) -> Self:
        """The output is always a DataFrame."""
        return self

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.requires_fit = self.weights is None
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _check(self, X: pd.DataFrame) -> None:
        if not self.image_columns:
            raise InputError("SuperResolution needs at least one column of scans in images=.")
        require_columns(X, self.image_columns, "SuperResolution")
        if not (isinstance(self.scale, numbers.Integral) and 2 <= self.scale <= _LARGEST_SCALE):
            raise InputError(
                f"scale must be a whole number from 2 to {_LARGEST_SCALE}, not {self.scale!r}."
            )
        if not (isinstance(self.steps, numbers.Integral) and self.steps >= 1):
            raise InputError(f"steps must be a whole number, 1 or more, not {self.steps!r}.")
        for name in ("adversarial_weight", "memory_gb"):
            if not (isinstance(value := getattr(self, name), int | float) and value >= 0):
                raise InputError(f"{name} must be a number, 0 or more, not {value!r}.")

    def _current_weights(self) -> dict[str, np.ndarray]:
        if hasattr(self, "weights_"):
            return self.weights_
        return self._given_weights()

    def _given_weights(self) -> dict[str, np.ndarray]:
        if self.weights is None:
            raise NotFittedError(
                "SuperResolution has no generator yet. Call fit, or give weights=."
            )
        if isinstance(self.weights, Mapping):
            return dict(self.weights)
        try:
            return load_file(self.weights)
        except (OSError, SafetensorError, TypeError) as error:
            raise InputError(
                f"The weights '{self.weights}' cannot be read ({error}). Give a file from "
                "`radmil upscale` or save_weights, or leave weights= out to train a generator."
            ) from None

    def _trained(self, X: pd.DataFrame) -> dict[str, np.ndarray]:
        if not self.cache or self.random_state is None:
            return self._train(X)
        settings = [self.scale, self.steps, self.adversarial_weight, self.denoise]
        scans = list(self.for_each_scan(X, lambda scan: scan.digest(), "Reading scans"))
        key = fingerprint(
            ["generator", _VERSION, settings, self.random_state, scans], folders=False
        )
        cache = FeatureCache(cache_folder())
        if (record := cache.read(key)) is not None:
            return {name: bag.instances for name, bag in record.items()}
        weights = self._train(X)
        cache.write(key, {name: Bag(array) for name, array in weights.items()})
        return weights

    def _train(self, X: pd.DataFrame) -> dict[str, np.ndarray]:
        from radmil.nn.super_resolution_scans import acquired_slices
        from radmil.nn.super_resolution_training import train_generator, training_slices

        rng = np.random.default_rng(self.random_state)
        volumes = self.for_each_scan(X, lambda scan: acquired_slices(scan.load()), "Reading scans")
        pool = training_slices(volumes, len(X) * len(self.image_columns), self.denoise, rng)
        seed = int(rng.integers(2**31))
        return train_generator(
            pool, self.scale, self.steps, self.adversarial_weight, seed, self.device
        )
