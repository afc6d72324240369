"""The extractors, from files and with no cache, for a few patients and for ten times as many.

`radiomics` and `slides_speed` have the other two.
"""

from functools import partial

import cv2
import h5py
import numpy as np
import pandas as pd
import SimpleITK as sitk
import tifffile
import torch
from skimage import filters, measure, morphology
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import radmil
from benchmarks import harness
from benchmarks.components.case import Case
from benchmarks.components.synthetic import bags, clinical_table
from radmil.datasets.fibers import draw_fibers
from radmil.extractors import (
    Clinical,
    FeatureFiles,
    FiberStats,
    PairedTiles,
    Slices,
    SuperResolution,
)

MPP = 0.8303


def cases(large, folder):
    scale = 10 if large else 1
    sarcoma = radmil.read_cohort(harness.real_data() / "sarcoma" / "cohort.csv")
    yield clinical(500 * scale)
    yield feature_files(folder, 10 * scale)
    scans = sarcoma[: 5 * scale]
    yield Case(
        "`slices`, 5 and 50 MRI scans",
        partial(Slices("t1", cache=False).transform, scans),
        {"SimpleITK and OpenCV script": lambda: list(map(slices, scans["t1"], scans["t1_mask"]))},
    )
    yield super_resolution(sarcoma.loc[["STS_024" if large else "STS_019"]])
    yield paired_tiles(folder, 2 * scale)
    yield fiber_stats(folder, scale)


def clinical(patients):
    X = clinical_table(patients)[0]
    X = X.mask(np.random.default_rng(0).random(X.shape) < 0.05)
    words = ["site", "sex"]
    numbers = list(X.columns.drop(words))
    categories = make_pipeline(
        SimpleImputer(strategy="most_frequent"), OneHotEncoder(drop="first", sparse_output=False)
    )
    peer = make_column_transformer((SimpleImputer(strategy="median"), numbers), (categories, words))
    return Case(
        "`clinical`, 500 and 5,000 patients",
        partial(Clinical(numbers + words).fit_transform, X),
        {"scikit-learn": partial(peer.fit_transform, X)},
        1e-9,
    )


def feature_files(folder, patients):
    paths = [folder / f"{patient}.h5" for patient in range(patients)]
    for path, bag in zip(paths, bags(patients, 2000, 1024)[0], strict=True):
        with h5py.File(path, "w") as file:
            file["feats"], file["coords"] = bag.astype(np.float16), 256 * np.abs(bag[:, :2])
            file.attrs.update(unit="um", tile_size_um=256, extractor="uni")

    def ours():
        table = FeatureFiles("file", cache=False).fit_transform(pd.DataFrame({"file": paths}))
        return [bag.instances[-1, -1] for bag in table["file"]]

    def read(path):
        with h5py.File(path) as file:
            return file["feats"][:][-1, -1], file["coords"][:]

    peers = {"h5py": lambda: [read(path)[0] for path in paths]}
    return Case("`feature_files`, 10 and 100 slides, then read once", ours, peers, 0)


def slices(scan, mask):
    image, tumour = (sitk.DICOMOrient(sitk.ReadImage(path), "LPS") for path in (scan, mask))
    voxels, inside = sitk.GetArrayViewFromImage(image), sitk.GetArrayViewFromImage(tumour) > 0
    chosen = inside.sum(axis=(1, 2)).argmax() + np.array([-4, -2, -1, 0, 1, 2, 4])
    chosen, margin = chosen.clip(0, len(inside) - 1), round(10 / image.GetSpacing()[0])
    spans = np.nonzero(inside[chosen].any(axis=0))
    rows, columns = (slice(max(at.min() - margin, 0), at.max() + margin + 1) for at in spans)
    planes = [cv2.resize(voxels[z, rows, columns].astype("f"), (224, 224)) for z in chosen]
    grey = cv2.normalize(np.vstack(planes), None, 0, 255, cv2.NORM_MINMAX, cv2.CV_8U)
    return cv2.merge([grey] * 3).reshape(-1, 224, 224, 3)


def super_resolution(patient):
    model = SuperResolution("t1", steps=1, denoise=False, cache=False).fit(patient)
    generator = model.generator()

    @torch.inference_mode()
    def plain():
        voxels = sitk.GetArrayFromImage(sitk.ReadImage(patient["t1"].iloc[0])).astype("f")
        return torch.cat([generator(torch.from_numpy(plane)[None, None]) for plane in voxels])

    peers = {"torch script, same network": plain}
    return Case(
        "`super_resolution`, a small and a large scan", partial(model.transform, patient), peers
    )


def paired_tiles(folder, patients):
    rng, paths = np.random.default_rng(0), [folder / f"pair{n}.tif" for n in range(patients)]
    for path in paths:
        tifffile.imwrite(path, rng.integers(0, 4096, (2, 2048, 2048), np.uint16), imagej=True)

    def plain(path):
        tiles = (
            tifffile.imread(path).reshape(2, 4, 512, 4, 512).swapaxes(2, 3).reshape(-1, 512, 512)
        )
        return np.stack([cv2.resize(t, (224, 224), interpolation=cv2.INTER_AREA) for t in tiles])

    extractor = PairedTiles("pair", "pair", channels=(0, 1), mpp=MPP, cache=False)
    return Case(
        "`paired_tiles`, 2 and 20 fields of 2,048²",
        partial(extractor.transform, pd.DataFrame({"pair": paths})),
        {"tifffile and OpenCV script": lambda: list(map(plain, paths))},
    )


def fiber_stats(folder, patients):
    """CT-FIRE needs MATLAB. The script finds ridges, and does not follow them through crossings."""
    paths = [folder / f"fibres{n}.tif" for n in range(patients)]
    for seed, path in enumerate(paths):
        tifffile.imwrite(path, draw_fibers(random_state=seed)[0])

    def plain(path):
        ridges = filters.sato(tifffile.imread(path), sigmas=[1, 2, 4], black_ridges=False)
        pieces = measure.label(morphology.skeletonize(ridges > filters.threshold_otsu(ridges)))
        return measure.regionprops_table(pieces, properties=["area", "orientation"])

    return Case(
        "`fiber_stats`, 1 and 10 fields of 512²",
        partial(
            FiberStats("shg", mpp=MPP, cache=False).fit_transform, pd.DataFrame({"shg": paths})
        ),
        {"scikit-image script": lambda: list(map(plain, paths))},
    )
