"""A model as JSON and a stream of arrays. `decoding` is its mirror."""

import hashlib
import inspect
import math
import os
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from radmil.core.code_identity import is_own_code
from radmil.core.errors import InputError, PluginError, needs_extra
from radmil.core.fingerprint import file_digest
from radmil.core.registry import create, list_plugins
from radmil.persistence.library_objects import CONVERTERS, converter_name
from radmil.persistence.shareable import shareable_state
from radmil.persistence.trust import class_name, public_name, trusted_class, trusted_function

MOST_DEPTH = 60
PLAIN_DTYPE = re.compile(r"[<|][biuf]\d{1,2}")

_ROOTED_PATH = re.compile(r"(/|~/|[A-Za-z]:[\\/]|\\\\)\w.*[\\/.]\w")


class Encoding:
    """Turns values into JSON in which every object is `{tag: content}`, and gathers the rest."""

    def __init__(self, allow_patient_rows: bool = False) -> None:
        self.allow_patient_rows = allow_patient_rows
        self.arrays: list[np.ndarray] = []
        self.weights: dict[str, bytes] = {}
        self.packages: set[str] = set()
        self.plugins: dict[str, type] = {}
        self.place: list[str] = []  # after a failure, where it was
        self._new_digests: dict[str, str] = {}

    def encode(self, value: Any, name: object = "") -> Any:
        self.place.append(str(name))
        if len(self.place) > MOST_DEPTH:
            raise InputError(f"it is nested over {MOST_DEPTH} deep, or contains itself.")
        encoded = self._encoded(value)
        self.place.pop()
        return encoded

    def _encoded(self, value: Any) -> Any:
        if value is None or type(value) in (bool, int):
            return value
        if type(value) is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if isinstance(value, str | os.PathLike):
            return self._text(value)
        if name := converter_name(value):
            self.packages.add(type(value).__module__.partition(".")[0])
            return {name: [self.encode(part) for part in CONVERTERS[name].take_apart(value)]}
        if isinstance(value, np.generic):
            return {"scalar": self._array(np.asarray(value))}
        if isinstance(value, np.ndarray):
            return {"array": self._array(value)}
        if isinstance(value, np.dtype):
            return {"dtype": value.str}
        if isinstance(value, list | tuple):
            items = [self.encode(item) for item in value]
            return items if isinstance(value, list) else {"tuple": items}
        if isinstance(value, Mapping):
            pairs = _portable_step(value).items()
            return {"dict": [[self.encode(key), self.encode(item, key)] for key, item in pairs]}
        if inspect.isclass(value) or inspect.isroutine(value) or isinstance(value, np.ufunc):
            trusted_function(name := public_name(value))
            return {"function": name}
        return self._object(value)

    def _object(self, value: Any) -> Any:
        if hasattr(value, "state_dict"):
            raise InputError(
                f"{type(value).__name__} is a torch module, whose code a model file cannot hold. "
                "Name a timm architecture and a file of weights, or register an encoder plugin."
            )
        trusted_class(name := class_name(value))
        if is_own_code(type(value)):
            self.plugins[name] = type(value)
        self.packages.add(type(value).__module__.partition(".")[0])
        self.place[-1] = type(value).__name__
        state = shareable_state(value, self.allow_patient_rows)
        return {"object": [name, {key: self.encode(item, key) for key, item in state.items()}]}

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind in "OU":
            items = [self.encode(item) for item in array.ravel().tolist()]
            return [array.dtype.kind, array.shape, items]
        dtype = array.dtype.newbyteorder("<")
        if not PLAIN_DTYPE.fullmatch(dtype.str):
            raise InputError(f"an array of the type {array.dtype} cannot be saved.")
        # BLAS rounds otherwise in another memory order, and libsvm insists on its own.
        order: Any = "F" if np.isfortran(array) else "C"
        self.arrays.append(array.astype(dtype, copy=False).ravel(order))
        return [dtype.str, array.shape, order]

    def _text(self, value: str | os.PathLike[str]) -> Any:
        text = str(os.fspath(value))
        is_file = "." in text[-13:] and os.path.isfile(os.path.expanduser(text))  # noqa: PTH111, PTH113
        if is_file and self.place[-1] == "weights":
            return {"weights": self._embedded(Path(text).expanduser())}
        if is_file or isinstance(value, os.PathLike) or _ROOTED_PATH.match(text):
            raise InputError(
                f"'{text}' is a path, which means nothing elsewhere and may name a patient. Give "
                "the file's content instead. Weights are embedded, if their file still exists."
            )
        return self._new_digests.get(text, text)

    def _embedded(self, path: Path) -> str:
        """The weights alone, as safetensors: torch's own files are pickles, often with more."""
        if path.suffix == ".safetensors":
            content = path.read_bytes()
        else:
            with needs_extra("deep"):
                import safetensors.torch
                import timm

            state = timm.models.load_state_dict(str(path), weights_only=True)
            content = safetensors.torch.save({k: v.contiguous().clone() for k, v in state.items()})
        digest = hashlib.sha256(content).hexdigest()
        self.weights[digest] = content
        self._new_digests[file_digest(path)] = digest  # a fitted step knows its weights by digest
        return digest


def _portable_step(mapping: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """`{"radiomics": {"params": "file.yaml"}}` needs its file embedded as a built step does."""
    if len(mapping) == 1:
        ((name, params),) = mapping.items()
        if isinstance(params, Mapping) and name in list_plugins("extractor"):
            # It may be no step, but a fact about a column of that name.
            with suppress(PluginError, TypeError):
                step = create(name, **params)
                return {name: {**params, **getattr(step, "portable_params", dict)()}}
    return mapping
