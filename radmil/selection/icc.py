"""Keeping the features that do not depend on who drew the mask."""

import numbers
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.pipeline import FeatureUnion
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from radmil.core.bag import object_column
from radmil.core.errors import InputError
from radmil.core.findings import Findings
from radmil.core.fingerprint import fingerprint
from radmil.core.patients import name_some, patient_ids, require_columns
from radmil.core.plugin_params import PluginParamsMixin, resolve_plugin
from radmil.extractors.radiomics import Radiomics
from radmil.io.mask_perturbation import perturbed_mask
from radmil.io.scans import load_scan
from radmil.pipeline import make_pipeline
from radmil.radiomics.params import parse_params
from radmil.selection.regions import RegionFilter
from radmil.stats.agreement import icc

_FEWEST_PATIENTS = 3


class ICCFilter(PluginParamsMixin, TransformerMixin, BaseEstimator):
    """An extractor's features, less those on which two readers' masks disagree.

    It takes the cohort table. Agreement is learnt from the training patients who have a second
    mask; the features that go on are always the first reader's, and new patients need no other.

    Parameters
    ----------
    extractor : extractor, or a list of them
        One with a `mask` parameter, such as `Radiomics`. A list's columns are joined.
    second_mask : str or dict, optional
        The column of the second reader's masks, empty for patients who have none. With several
        mask columns, a dict from each (or from its image) to the second reader's. Without it, the
        first reader's masks are perturbed.
    threshold : float
        Features stay if their ICC is above this.
    kind : str
        As in `radmil.stats.icc`. The default measures absolute agreement.
    regions : list of str, optional
        Consider only these regions' features, as in `RegionFilter`.
    perturb_mm : float
        The SD by which a perturbed boundary moves, and at least half a voxel.
    n_perturbed : int
        The most patients whose masks are perturbed.
    random_state : int

    Attributes
    ----------
    features_, icc_ : arrays
        Every feature of the extractor, and its ICC: NaN if it is constant, which drops it.
    n_patients_ : int
        How many patients were compared.
    """

    plugin_params: ClassVar[Mapping[str, str | None]] = {"extractor": "extractor"}

    def __init__(
        self,
        extractor: Any,
        second_mask: str | Mapping[str, str] | None = None,
        *,
        threshold: float = 0.75,
        kind: str = "ICC2",
        regions: Sequence[str] | None = None,
        perturb_mm: float = 1.0,
        n_perturbed: int = 30,
        random_state: int | None = 0,
    ) -> None:
        self.extractor = extractor
        self.second_mask = second_mask
        self.threshold = threshold
        self.kind = kind
        self.regions = regions
        self.perturb_mm = perturb_mm
        self.n_perturbed = n_perturbed
        self.random_state = random_state

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        self.fit_transform(X, y)
        return self

    def fit_transform(self, X: pd.DataFrame, y: Any = None) -> pd.DataFrame:
        self._check_settings()
        template = self._template()
        readers = self._readers()
        require_columns(X, [column for _, column in readers if column], "ICCFilter")
        self.extractor_ = clone(template)
        first = self.extractor_.fit_transform(X, y)
        if not all(map(pd.api.types.is_numeric_dtype, first.dtypes)):
            raise InputError("ICCFilter compares numbers, but its extractor gives bags or text.")
        agreement: dict[str, float] = {}
        compared = []
        for (extractor, column), fitted in zip(
            readers, _extractors_in(self.extractor_), strict=True
        ):
            ours = first[list(fitted.get_feature_names_out())]
            ratings = self._ratings(extractor, column, X, ours)
            agreement |= dict(zip(ours.columns, icc(ratings, self.kind), strict=True))
            compared.append(len(ratings))
        if self.regions is not None:
            first = RegionFilter(self.regions).fit_transform(first)
        self.features_ = first.columns.to_numpy(object)
        self.icc_ = np.array([agreement[name] for name in self.features_])
        self.n_patients_ = min(compared)
        self.support_ = self.icc_ > self.threshold
        if not self.support_.any():
            self.support_[np.nan_to_num(self.icc_, nan=-np.inf).argmax()] = True
            warnings.warn(
                f"No feature has an ICC above {self.threshold}, so only the best is kept. "
                "Check that both readers outlined the same lesions.",
                stacklevel=2,
            )
        return first.loc[:, self.support_]

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        return self.extractor_.transform(X)[self.get_feature_names_out()]

    def input_columns(self, X: pd.DataFrame) -> list[str]:
        """Those that the second reading takes."""
        pairs = [(each, second) for each, second in self._readers() if second and second in X]
        return [column for each, second in pairs for column in (*each.input_columns(X), second)]

    def inspect_cohort(self, X: pd.DataFrame, training: pd.DataFrame) -> Iterator[str]:
        self._check_settings()
        for column in (column for _, column in self._readers() if column and X is training):
            require_columns(X, [column], "ICCFilter")
            if (count := sum(map(_is_filled, X[column]))) < _FEWEST_PATIENTS:
                yield _too_few(count, len(X))

    def inspect(self, patient: pd.Series, found: Findings) -> None:
        for extractor, column in self._readers():
            if column and _is_filled(patient.get(column)) and hasattr(extractor, "inspect"):
                second = Findings(pictures=found.pictures)
                clone(extractor).set_params(mask=column).inspect(patient, second)
                found.warnings += [f"With {column}, {doubt}" for doubt in second.warnings]

    def agreement(self) -> pd.DataFrame:
        """Each feature's `icc`, and whether it is `kept`."""
        check_is_fitted(self)
        index = pd.Index(self.features_, name="feature")
        return pd.DataFrame({"icc": self.icc_, "kept": self.support_}, index)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return self.features_[self.support_]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.allow_nan = True
        return tags

    def _template(self) -> Any:
        if isinstance(self.extractor, list):
            return make_pipeline(self.extractor)[0]
        return clone(resolve_plugin(self.extractor, "extractor")).set_output(transform="pandas")

    def _check_settings(self) -> None:
        if not (isinstance(self.threshold, int | float) and -1 <= self.threshold < 1):
            raise InputError(f"threshold is an ICC under 1, such as 0.75, not {self.threshold!r}.")
        if not (isinstance(self.perturb_mm, int | float) and 0 < self.perturb_mm <= 20):
            raise InputError(f"perturb_mm must be above 0 and at most 20, not {self.perturb_mm!r}.")
        if not (
            isinstance(self.n_perturbed, numbers.Integral) and self.n_perturbed >= _FEWEST_PATIENTS
        ):
            raise InputError(
                f"n_perturbed must be {_FEWEST_PATIENTS} or more, not {self.n_perturbed!r}."
            )

    def _readers(self) -> list[tuple[Any, str | None]]:
        """Each extractor, and the column of its second masks."""
        template = self._template()
        return [(each, self._second_column(each, template)) for each in _extractors_in(template)]

    def _second_column(self, extractor: Any, template: Any) -> str | None:
        mask = _mask_column(extractor)
        if self.second_mask is None:
            return None
        masks = list(dict.fromkeys(map(_mask_column, _extractors_in(template))))
        if isinstance(self.second_mask, Mapping):
            of_image = self.second_mask.get(getattr(extractor, "image", mask))
            column = self.second_mask.get(mask, of_image)
        else:
            column = self.second_mask if len(masks) == 1 else None
        if column is None or column == mask:
            raise InputError(
                f"second_mask must give another column for each of {name_some(masks)}, "
                f"as in {{'{mask}': '{mask}2'}}."
            )
        return column

    def _ratings(
        self, extractor: Any, column: str | None, X: pd.DataFrame, first: pd.DataFrame
    ) -> np.ndarray:
        """(patients, 2 readers, features), without the patients that on_error="nan" let fail."""
        usable = first.notna().any(axis=1).to_numpy()
        reader = clone(extractor)
        if column is None:
            rows, masks = self._perturbed(extractor, X, np.flatnonzero(usable))
            if "mask_label" in reader.get_params():
                reader.set_params(mask_label=1)
        else:
            rows = np.flatnonzero(usable & np.array([_is_filled(cell) for cell in X[column]]))
            rows = _without_copies(X, rows, _mask_column(extractor), column)
            masks = list(X[column].iloc[rows])
        ratings = np.empty((0, 2, first.shape[1]))
        if len(rows) >= _FEWEST_PATIENTS:
            redrawn = X.iloc[rows].assign(**{_mask_column(extractor): object_column(masks)})
            try:
                second = reader.fit_transform(redrawn)
            except InputError as error:
                error.add_note(f"The masks were {f'from {column!r}' if column else 'perturbed'}.")
                raise
            ratings = np.stack([first.iloc[rows], second], axis=1)
            ratings = ratings[~np.isnan(ratings[:, 1]).all(axis=1)]
        if len(ratings) < _FEWEST_PATIENTS:
            raise InputError(_too_few(len(rows), len(X)))
        return ratings

    def _perturbed(
        self, extractor: Any, X: pd.DataFrame, usable: np.ndarray
    ) -> tuple[np.ndarray, list[Any]]:
        if not hasattr(extractor, "image"):
            raise InputError("To perturb masks, the extractor needs an `image` parameter.")
        # A patient's lot follows from their files, so that folds agree and share the cache.
        salt = np.random.default_rng(self.random_state).integers(2**32)
        masks = X[_mask_column(extractor)]
        lots = {row: int(fingerprint([salt, masks.iloc[row]]), 16) for row in usable}
        rows = np.sort(sorted(lots, key=lots.__getitem__)[: self.n_perturbed])
        return rows, [
            perturbed_mask(
                _first_mask(extractor, X.iloc[row]),
                self.perturb_mm,
                np.random.default_rng(lots[row]),
            )
            for row in rows
        ]


def _without_copies(X: pd.DataFrame, rows: np.ndarray, first: str, second: str) -> np.ndarray:
    """The rows that were outlined twice. A copy of the first mask would inflate every ICC."""
    pairs = zip(X[first].iloc[rows], X[second].iloc[rows], strict=True)
    is_copy = np.array([_is_same_file(*pair) for pair in pairs], dtype=bool)
    if is_copy.any():
        who = name_some(patient_ids(X.iloc[rows[is_copy]]))
        warnings.warn(
            f"{second!r} holds a copy of {first!r} for {who}, who are left out of the ICC. "
            "Leave the cell empty where there is no second outline.",
            stacklevel=2,
        )
    return rows[~is_copy]


def _is_same_file(one: Any, other: Any) -> bool:
    if isinstance(one, str | Path) and isinstance(other, str | Path):
        with suppress(OSError):  # the extractor reports a file that cannot be read
            return fingerprint(one) == fingerprint(other)
    return False


def _too_few(count: int, total: int) -> str:
    return (
        f"An ICC needs {_FEWEST_PATIENTS} training patients with a second mask, and {count} of "
        f"these {total} have one. Outline more patients twice, or leave second_mask out to "
        "perturb the masks instead."
    )


def _extractors_in(template: Any) -> Iterator[Any]:
    if isinstance(template, FeatureUnion):
        for _, branch in template.transformer_list:
            yield from _extractors_in(branch)
    else:
        yield template


def _mask_column(extractor: Any) -> str:
    mask = getattr(extractor, "mask_column", getattr(extractor, "mask", None))
    if not isinstance(mask, str):
        raise InputError(
            f"ICCFilter needs an extractor that takes a mask, such as Radiomics, "
            f"not {type(extractor).__name__}."
        )
    return mask


def _first_mask(extractor: Any, patient: pd.Series) -> Any:
    if isinstance(extractor, Radiomics):  # its parameter file may name the label
        return extractor.load(patient, parse_params(extractor.params))[1]
    cells = patient[extractor.image], patient[_mask_column(extractor)]
    return load_scan(*cells, getattr(extractor, "mask_label", None))[1]


def _is_filled(cell: Any) -> bool:
    if isinstance(cell, str | list | tuple):
        return bool(cell.strip() if isinstance(cell, str) else cell)
    return not (pd.api.types.is_scalar(cell) and pd.isna(cell))
