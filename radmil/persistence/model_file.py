"""Saving a fitted model for use elsewhere, and loading it without running code from the file."""

import datetime
import hashlib
import json
import os
import platform
import re
import sys
import warnings
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from radmil.core.atomic import atomic_path
from radmil.core.cache import cache_folder
from radmil.core.errors import InputError, MissingExtraError, PluginError
from radmil.core.version import __version__
from radmil.persistence.decoding import Decoding
from radmil.persistence.encoding import Encoding
from radmil.persistence.plugin_changes import compare_plugins, plugin_facts

FORMAT_VERSION = 1
MOST_BYTES = 16 * 2**30
MOST_JSON_BYTES = 128 * 2**20

_FORMAT = "radmil model"
_MOST_MEMBERS = 1000
_MOST_PACKING = 100  # real arrays shrink about fivefold
_LARGE_BYTES = 2**28  # only network weights are this large, and they do not shrink


def save(
    model: Any,
    path: str | os.PathLike[str],
    metadata: Mapping[str, Any] | None = None,
    allow_patient_rows: bool = False,
) -> None:
    """Write a model to one file, without pickle, patient IDs, paths or training rows.

    Parameters
    ----------
    model : pipeline or estimator
    metadata : mapping, optional
        Anything that fits in JSON, for `read_info` to give back.
    allow_patient_rows : bool
        Also save a model that predicts with its training rows, such as nearest neighbours or an
        SVM with a kernel. The file is then patient data.
    """
    if not hasattr(model, "get_params"):
        raise InputError(f"save(model, path) takes a model first, not {type(model).__name__}.")
    try:
        # A lone plugin may keep its fit under names that scikit-learn does not recognise.
        if hasattr(model, "predict") and type(model).__module__.startswith(("radmil.", "sklearn.")):
            check_is_fitted(model)
    except NotFittedError:
        raise InputError(
            "The model is not fitted, so its file could predict nothing. `evaluate` fits copies: "
            "save one of its result's `models`, or call `fit` first."
        ) from None
    encoding = Encoding(allow_patient_rows)
    try:
        tree = json.dumps(encoding.encode(model), separators=(",", ":"))
    except InputError as error:
        place = " > ".join([name for name in encoding.place if name][:12])
        raise InputError(f"The model cannot be saved. In {place or 'it'}: {error}") from None
    steps = getattr(model, "named_steps", {"": model}).values()
    info = {
        "format": _FORMAT,
        "format_version": FORMAT_VERSION,
        "created": datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds"),
        "versions": _versions_of(encoding.packages),
        "plugins": {name: plugin_facts(kind) for name, kind in encoding.plugins.items()},
        "steps": [type(step).__name__ for step in steps],
        "may_hold_patient_rows": allow_patient_rows,
        "metadata": dict(metadata or {}),
    }
    try:
        header = json.dumps(info, indent=1, default=_plain)
    except (TypeError, ValueError) as error:
        raise InputError(f"The metadata must be text, numbers, lists and dicts: {error}") from None
    try:
        with atomic_path(path, private=allow_patient_rows) as partial:
            _write(partial, header, tree, encoding)
            with _opened(partial):  # never leave a file that is past the limits of `load`
                pass
    except OSError as error:
        raise InputError(f"'{path}' cannot be written: {error.strerror or error}.") from error


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that `save` wrote. Embedded weights are unpacked into the cache folder."""
    with _opened(path) as (archive, info), archive.open("arrays.bin") as arrays:
        compare_plugins(info.get("plugins", {}))
        size = archive.getinfo("arrays.bin").file_size
        decoding = Decoding(arrays, size, lambda digest: _unpacked_weights(archive, digest))
        model = decoding.decode(json.loads(archive.read("model.json")))
        if arrays.read(1) or not hasattr(model, "get_params"):
            raise ValueError("its parts do not belong together")
        _warn_of_other_versions(info["versions"], path)
    return model


def read_info(path: str | os.PathLike[str]) -> dict[str, Any]:
    """A model file's `format_version`, `created`, `versions`, `steps` and `metadata`.

    The model is not built, so its libraries and plugins need not be installed.
    """
    with _opened(path) as (_, info):
        return info


def _write(path: Path, header: str, tree: str, encoding: Encoding) -> None:
    size = sum(array.nbytes for array in encoding.arrays)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("info.json", header)
        archive.writestr("model.json", tree)
        archive.compression = zipfile.ZIP_STORED if size > _LARGE_BYTES / 8 else archive.compression
        with archive.open("arrays.bin", "w", force_zip64=True) as stream:
            for array in encoding.arrays:
                stream.write(array.view(np.uint8).data)
        for digest, content in encoding.weights.items():
            archive.writestr(f"weights/{digest}.safetensors", content, zipfile.ZIP_STORED)


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[tuple[zipfile.ZipFile, dict[str, Any]]]:
    """The archive and its header, within limits. A failure in the block is blamed on the file."""
    if not Path(path).is_file():
        raise InputError(f"The model file '{path}' does not exist. Check the path.")
    try:
        with zipfile.ZipFile(path) as archive:
            _require_within_limits(archive.infolist())
            info = json.loads(archive.read("info.json"))
            if info["format"] != _FORMAT:
                raise ValueError("it is of another format")
            if info["format_version"] > FORMAT_VERSION:
                raise InputError(
                    f"it has format version {info['format_version']}, which is newer than radmil "
                    f"{__version__} reads ({FORMAT_VERSION}). Upgrade radmil."
                )
            yield archive, info
    except (InputError, PluginError) as error:
        raise InputError(f"The model file '{path}' cannot be loaded: {error}") from None
    except MissingExtraError:
        raise
    except OSError as error:
        raise InputError(f"The model file '{path}' cannot be loaded: {error}.") from error
    except Exception as error:
        raise InputError(
            f"'{path}' is not a radmil model file, or is truncated or damaged "
            f"({str(error)[:200]}). Copy it again, or write it with radmil.save."
        ) from error


def _require_within_limits(members: list[zipfile.ZipInfo]) -> None:
    if len(members) > _MOST_MEMBERS or sum(member.file_size for member in members) > MOST_BYTES:
        raise InputError(f"it is past the limit of {MOST_BYTES // 2**30} GiB or 1,000 parts.")
    for member in members:
        is_json = member.filename.endswith(".json")
        most = MOST_JSON_BYTES if is_json else _LARGE_BYTES + _MOST_PACKING * member.compress_size
        if member.file_size > most:
            raise InputError(f"its part {member.filename} is past the limit of {most:,} bytes.")
        # zipfile unpacks the other methods without a bound.
        if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            raise ValueError("it is packed by another method")


def _unpacked_weights(archive: zipfile.ZipFile, digest: str) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest):
        raise ValueError("its weights are misnamed")
    content = archive.read(name := f"weights/{digest}.safetensors")
    if hashlib.sha256(content).hexdigest() != digest:
        raise ValueError("its weights have been changed")
    target = cache_folder() / name
    if not (target.is_file() and target.read_bytes() == content):
        with atomic_path(target, private=True) as partial:
            partial.write_bytes(content)
    return str(target)


def _versions_of(packages: set[str]) -> dict[str, str]:
    versions = {"radmil": __version__, "python": platform.python_version()}
    for name in sorted({*packages, "numpy", "sklearn"}):
        if version := getattr(sys.modules.get(name), "__version__", None):
            versions[name] = str(version)
    return versions


def _warn_of_other_versions(saved: dict[str, str], path: object) -> None:
    """scikit-learn's estimators are stored by their attributes, which it is free to change."""
    then, now = saved["sklearn"], _versions_of(set())["sklearn"]
    if then.split(".")[:2] != now.split(".")[:2]:
        warnings.warn(
            f"'{path}' was saved with scikit-learn {then}, and this is {now}. "
            "Check the model on patients whose predictions you know.",
            stacklevel=3,
        )


def _plain(value: Any) -> Any:
    if isinstance(value, np.generic | np.ndarray):
        return value.tolist()
    raise TypeError(f"it holds a {type(value).__name__}.")
