"""Writing slides' vectors as .h5 files in STAMP 2's layout, which other tools read too."""

import os
import re
import warnings
from collections import Counter, defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
from joblib import Parallel

from radmil.core.atomic import atomic_path
from radmil.core.bag import Bag, object_column
from radmil.core.errors import ExtractionError, InputError, needs_extra
from radmil.core.patients import patient_ids, require_columns
from radmil.core.progress import show_progress
from radmil.core.version import __version__
from radmil.core.workers import delayed
from radmil.extractors.slide_tiles import SlideTiles, thumbnail
from radmil.nn.encoder_lookup import resolve_encoder

_STAMP_LAYOUT = "2.1.0"


def export_features(
    extractor: SlideTiles, cohort: pd.DataFrame, folder: str | os.PathLike[str]
) -> pd.Series:
    """Write `folder/<slide>.h5` and `folder/thumbnails/<slide>.jpg` for every slide.

    Returns each patient's list of .h5 files, a column for `FeatureFiles`. If slides fail, the rest
    are written first; with `on_error="nan"` those patients' cells are then NaN.
    """
    if extractor.encoder is None:
        raise InputError("Feature files hold vectors. Give SlideTiles an encoder.")
    require_columns(cohort, extractor.input_columns(cohort), "SlideTiles")
    extractor.cache_identity()  # bad settings and missing weights are no patient's fault
    ids = patient_ids(cohort)
    reasons: dict[int, list[str]] = defaultdict(list)
    slides: list[tuple[int, pd.DataFrame]] = []
    for row, name in enumerate(ids):
        try:
            own = extractor.slides_of(cohort.iloc[row].rename(name))
            slides += [(row, own.iloc[[number]]) for number in range(len(own))]
        except InputError as error:
            reasons[row].append(str(error))
    stems = _distinct_stems([(ids[row], one[extractor.slide].iloc[0]) for row, one in slides])
    paths = [Path(folder).absolute() / f"{stem}.h5" for stem in stems]
    single = SlideTiles(**extractor.get_params(deep=False) | {"on_error": "raise"})
    work = Parallel(extractor.n_jobs, return_as="generator")(
        delayed(_export_one)(single, one, path)
        for (_, one), path in zip(slides, paths, strict=True)
    )
    files: dict[int, list[str]] = defaultdict(list)
    done = show_progress(work, "Slides", len(slides))
    for (row, _), path, reason in zip(slides, paths, done, strict=True):
        files[row].append(str(path))
        if reason:
            reasons[row].append(reason)
    if reasons:
        failures = {ids[row]: " ".join(reasons[row]) for row in sorted(reasons)}
        if extractor.on_error != "nan":
            raise ExtractionError(failures, len(ids))
        warnings.warn(str(ExtractionError(failures, len(ids))), stacklevel=2)
    cells = [np.nan if row in reasons else files[row] for row in range(len(ids))]
    return pd.Series(object_column(cells), index=cohort.index, name="features")


def _distinct_stems(slides: list[tuple[str, str]]) -> list[str]:
    """The slides' own names; where those clash, with the patient's ID, and then a number."""
    stems = [Path(path).stem for _, path in slides]
    totals = Counter(stem.casefold() for stem in stems)
    taken = {stem for stem, total in totals.items() if total == 1}
    for position, (patient, _) in enumerate(slides):
        if totals[stems[position].casefold()] > 1:
            base = stem = re.sub(r"[^\w-]", "_", patient) + f"_{stems[position]}"
            number = 1
            while stem.casefold() in taken:
                number += 1
                stem = f"{base}_{number}"
            taken.add(stem.casefold())
            stems[position] = stem
    return stems


def _export_one(extractor: SlideTiles, slide: pd.DataFrame, path: Path) -> str | None:
    """Write one slide's files, or return the reason why not."""
    from PIL import Image

    try:
        bag = extractor.transform(slide).iloc[0, 0]
    except ExtractionError as error:
        return " ".join(error.failures.values())
    _write_h5(path, bag, extractor)
    with atomic_path(path.parent / "thumbnails" / f"{path.stem}.jpg") as partial:
        Image.fromarray(thumbnail(bag)).save(partial, quality=85)
    return None


def _write_h5(path: Path, bag: Bag, extractor: SlideTiles) -> None:
    with needs_extra("slides"):
        import h5py

    vectors, name = bag.instances, extractor.encoder
    if not isinstance(name, str):
        name = next(iter(name)) if isinstance(name, dict) else resolve_encoder(name).name
    fits_half = np.abs(vectors).max() <= np.finfo(np.float16).max
    with atomic_path(path) as partial, h5py.File(partial, "w") as file:
        file["feats"] = vectors.astype(np.float16 if fits_half else np.float32)
        file["coords"] = pd.DataFrame(bag.coords)[["x_um", "y_um"]].to_numpy()
        file.attrs.update(
            stamp_version=_STAMP_LAYOUT,
            extractor=name,
            unit="um",
            tile_size_um=float(extractor.tile_um),
            tile_size_px=extractor.tile_px,
            feat_type="tile",
            stain=extractor.stain or "none",
            radmil_version=__version__,
        )
