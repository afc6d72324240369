"""Clinical variables as numbers: imputed and encoded, from training patients alone."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, event_and_time, is_survival
from radmil.core.patients import groups_of, name_some, patient_ids, require_columns
from radmil.io.cell_paths import has_image_suffix
from radmil.io.cell_values import category_key, is_missing
from radmil.io.table_input import text_of_cell

_FEW = 10
_MOST_UNSEEN = 0.25


class Clinical(TransformerMixin, BaseEstimator):
    """Imputes and encodes columns of the cohort table.

    Numbers keep their units, and a gap takes the training median. Text becomes one 0/1 column,
    `{column}_{category}`, for each category but the first, and a gap takes the commonest category.
    Categories of a single training patient are pooled as `{column}_(rare)`, and are not saved.

    Parameters
    ----------
    columns : list of str
    categorical : list of str
        Those of `columns` whose numbers are codes, such as a site's, and not amounts.
    unseen : "auto", "raise" or "impute"
        What a category that no training patient had leads to. "impute" warns, and counts it as
        rare, or as a gap if none were rare. "auto" does so for the odd patient, as
        cross-validation needs, and raises for over a quarter of them, which means another coding.
    """

    patient_attributes: ClassVar[tuple[str, ...]] = ("rare_categories_",)

    def __init__(
        self, columns: Sequence[str] | str, categorical: Sequence[str] = (), unseen: str = "auto"
    ) -> None:
        self.columns = columns
        self.categorical = categorical
        self.unseen = unseen

    def fit(self, X: pd.DataFrame, y: Any = None) -> Self:
        columns, codes = _names_in(self.columns), _names_in(self.categorical)
        if not columns or not set(codes) <= set(columns):
            raise InputError("Clinical needs one or more columns, among them all of `categorical`.")
        if self.unseen not in ("auto", "raise", "impute"):
            raise InputError(f"unseen must be 'auto', 'raise' or 'impute', not {self.unseen!r}.")
        require_columns(X, columns, "Clinical")
        if y is not None:
            _refuse_outcome(X, columns, y)
        self.fill_values_: dict[str, float | str] = {}
        self.categories_: dict[str, list[str]] = {}
        self.rare_shares_: dict[str, float] = {}
        self.rare_categories_: dict[str, list[str]] = {}
        for name in columns:
            column = X[name]
            if column.isna().all() or (
                column.dtype.kind not in "biuf" and not any(_words_of(column))
            ):
                raise InputError(
                    f"The column '{name}' is empty for all {len(X)} training patients. "
                    "Fill it in, or leave it out of Clinical."
                )
            if name not in codes and _holds_amounts(column):
                self.fill_values_[name] = float(np.nanmedian(_numbers_of(column)))
            else:
                self._learn_categories(name, column)
        return self

    def transform(self, X: pd.DataFrame) -> pd.DataFrame:
        check_is_fitted(self)
        require_columns(X, self.fill_values_, "Clinical")
        blocks = []
        for name, fill in self.fill_values_.items():
            if name in self.categories_:
                levels = len(self.categories_[name]) + bool(self.rare_shares_[name])
                blocks.append(np.eye(levels)[self._codes_of(name, X[name]), min(levels - 1, 1) :])
            else:
                blocks.append(np.nan_to_num(_numbers_of(X[name]), nan=float(fill))[:, None])
        return pd.DataFrame(np.hstack(blocks), X.index, self.get_feature_names_out())

    def inspect_cohort(self, X: pd.DataFrame, training: pd.DataFrame) -> Iterator[str]:
        """For `radmil.check`: the fault of each column, and a warning of its gaps."""
        for name in _names_in(self.columns):
            codes = [name] if name in _names_in(self.categorical) else []
            single = Clinical([name], codes, self.unseen)
            try:
                single.fit(training).transform(X)
            except InputError as error:
                if X is training or name in getattr(single, "fill_values_", ()):
                    yield str(error)
                continue
            words = zip(patient_ids(X), _words_of(X[name]), strict=True)
            if gaps := [patient for patient, word in words if not word]:
                warnings.warn(
                    f"Patients {name_some(gaps)}: '{name}' is empty, and is imputed.", stacklevel=2
                )

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        names = []
        for name in self.fill_values_:
            if name not in self.categories_:
                names.append(name)
                continue
            levels = self.categories_[name] + ["(rare)"] * bool(self.rare_shares_[name])
            names += [f"{name}_{level}" for level in levels[1:] or levels]
        return np.asarray(names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.categorical = tags.input_tags.allow_nan = True
        return tags

    def _learn_categories(self, name: str, column: pd.Series) -> None:
        spellings = Counter(filter(None, _words_of(column)))
        usual: dict[str, str] = {}
        for word in sorted(spellings, key=lambda word: (-spellings[word], word)):
            usual.setdefault(category_key(word), word)
        counts: Counter[str] = Counter()
        for word, count in spellings.items():
            counts[usual[category_key(word)]] += count
        _refuse_identifiers(column, counts)
        kept = sorted((word for word in counts if counts[word] > 1), key=category_key)
        if isinstance(column.dtype, pd.CategoricalDtype):  # its order names the reference
            order = _words_of(column.cat.categories.to_series())
            kept.sort(key=order.index)
        self.categories_[name] = kept
        self.rare_categories_[name] = [word for word in counts if counts[word] == 1]
        self.rare_shares_[name] = len(self.rare_categories_[name]) / counts.total()
        self.fill_values_[name] = max(kept, key=counts.__getitem__, default="")

    def _codes_of(self, name: str, column: pd.Series) -> np.ndarray:
        kept, rare_share = self.categories_[name], self.rare_shares_[name]
        codes = {category_key(word): code for code, word in enumerate(kept)}
        codes[""] = codes.get(category_key(str(self.fill_values_[name])), 0)
        other = len(kept) if rare_share else codes[""]
        rare = getattr(self, "rare_categories_", {}).get(name, [])
        codes |= dict.fromkeys(map(category_key, rare), other)
        words = _words_of(column)
        by_word = {word: codes.get(category_key(word), -1) for word in set(words)}
        found = np.fromiter(map(by_word.__getitem__, words), np.intp, len(words))
        if unseen := np.flatnonzero(found < 0).tolist():
            ids = patient_ids(column)
            odd = name_some(dict.fromkeys(f"'{words[row]}'" for row in unseen))
            problem = (
                f"Patients {name_some(ids[row] for row in unseen)}: '{name}' is {odd}, which the "
                f"model does not know. It knows: {name_some(kept, 30)}."
            )
            many = len(unseen) > (_MOST_UNSEEN + rare_share) * sum(map(bool, words))
            recoded = many and (len(unseen) > 2 or not rare_share)
            if self.unseen == "raise" or (self.unseen == "auto" and recoded):
                raise InputError(
                    f"{problem} Spell the value as in training, or empty the cell to impute it."
                )
            fate = "a rare category" if rare_share else "missing"
            warnings.warn(f"{problem} It counts as {fate}.", stacklevel=4)
        return np.where(found < 0, other, found)


def _names_in(names: Sequence[str] | str) -> list[str]:
    return [names] if isinstance(names, str) else list(dict.fromkeys(names))


def _words_of(column: pd.Series) -> list[str]:
    """Each cell as text; '' for a gap."""
    if column.dtype == object:  # factorize would take True for 1, and refuses lists
        places, cells = np.where(column.isna(), -1, np.arange(len(column))), column.tolist()
    else:
        places, cells = pd.factorize(column)
    words = ["" if is_missing(word) else word for word in map(text_of_cell, cells)]
    return np.array([*words, ""], dtype=object)[places].tolist()


def _as_numbers(column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
    """The cells' values, and which cells hold something other than a number or a gap."""
    if column.dtype.kind in "biuf":
        values = column.to_numpy(float, na_value=np.nan)
        return values, np.isinf(values)
    places, distinct = pd.factorize(np.array(_words_of(column), dtype=object))
    words = pd.Series([{"True": "1", "False": "0"}.get(w, w) for w in distinct], dtype=object)
    values = pd.to_numeric(words, errors="coerce").to_numpy(float)
    return values[places], (~np.isfinite(values) & (words != "").to_numpy())[places]


def _holds_amounts(column: pd.Series) -> bool:
    """Also true of measurements with a stray word among them, which is then refused."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        return False
    values, odd = _as_numbers(column)
    if column.dtype.kind in "biuf" or not odd.any():
        return True
    amounts = values[np.isfinite(values)]
    return len(amounts) > odd.sum() and len(set(amounts)) > _FEW / 2


def _numbers_of(column: pd.Series) -> np.ndarray:
    values, odd = _as_numbers(column)
    if odd.any():
        raise InputError(
            f"Patients {name_some(patient_ids(column[odd]))}: '{column.name}' is "
            f"{name_some(f'{str(cell)!r}' for cell in column[odd])}, but the column holds numbers. "
            "Give a number or empty the cell. If they are codes, name the column in categorical=."
        )
    return values


def _refuse_identifiers(column: pd.Series, counts: Counter[str]) -> None:
    """Names, dates and paths predict nothing for a new patient, and must not reach a model file."""
    groups = groups_of(column)
    names_rows = len(counts) > 2 * _FEW and set(counts) <= {
        *patient_ids(column),
        *([] if groups is None else map(str, groups)),
    }
    paths = any(has_image_suffix(word.rstrip("']")) or word[0] == "/" for word in counts)
    if paths or names_rows or len(counts) > max(_FEW, 0.6 * counts.total()):
        raise InputError(
            f"The column '{column.name}' has {len(counts)} different values for {len(column)} "
            "patients, and seems to hold IDs, paths, dates or free text. Leave it out of Clinical, "
            "or turn it into a number or a few categories."
        )


def _refuse_outcome(X: pd.DataFrame, columns: list[str], y: Any) -> None:
    values = check_outcome(X, y)
    parts = event_and_time(values) if is_survival(values) else [values]
    for name in columns:
        cells = X[name].to_numpy(object, na_value=np.nan)
        copied = len(X) >= _FEW and any(np.array_equal(cells, part) for part in parts)
        if copied or name == getattr(y, "name", None):
            raise InputError(
                f"The column '{name}' is the outcome or a copy of it, so it cannot be a predictor. "
                "Leave it out of Clinical."
            )
