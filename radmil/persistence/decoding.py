"""A model from its JSON and its stream of arrays. Only trusted names are looked up."""

import functools
import inspect
import math
from collections.abc import Callable
from typing import IO, Any

import numpy as np
import sklearn

from radmil.persistence.encoding import MOST_DEPTH, PLAIN_DTYPE
from radmil.persistence.library_objects import CONVERTERS
from radmil.persistence.trust import trusted_class, trusted_function

_MOST_TEXT_ARRAY_CHARACTERS = 2**26


class Decoding:
    """Arrays are read in the order in which they were written, so each byte is used once."""

    def __init__(self, arrays: IO[bytes], size: int, unpack_weights: Callable[[str], str]) -> None:
        self.arrays = arrays
        self.bytes_left = size
        self.unpack_weights = unpack_weights

    def decode(self, node: Any, depth: int = 1) -> Any:
        if depth > MOST_DEPTH:
            raise ValueError(f"it is nested over {MOST_DEPTH} deep")
        if isinstance(node, list):
            return [self.decode(item, depth + 1) for item in node]
        if not isinstance(node, dict):
            return node
        ((tag, content),) = node.items()
        inner = functools.partial(self.decode, depth=depth + 1)
        match tag:
            case "float":
                return float(content)
            case "tuple":
                return tuple(map(inner, content))
            case "dict":
                return {inner(key): inner(item) for key, item in content}
            case "array":
                return self._array(inner, *content)
            case "scalar":
                return self._array(inner, *content)[()]
            case "dtype":
                return np.dtype(str(content))
            case "function":
                return trusted_function(content)
            case "weights":
                return self.unpack_weights(content)
            case "object":
                kind = trusted_class(content[0])
                return _instance(kind, {name: inner(item) for name, item in content[1].items()})
        return CONVERTERS[tag].rebuild(*map(inner, content))

    def _array(self, inner: Callable[..., Any], dtype: str, shape: list[int], rest: Any) -> Any:
        if dtype in ("O", "U"):
            items = np.fromiter(map(inner, rest), object, len(rest)).reshape(shape)
            if dtype == "O":
                return items
            if max(map(len, rest), default=0) * len(rest) > _MOST_TEXT_ARRAY_CHARACTERS:
                raise ValueError("an array of text is too large")
            return items.astype(str)
        if not PLAIN_DTYPE.fullmatch(dtype) or not all(type(n) is int and n >= 0 for n in shape):
            raise ValueError(f"an array has the type {dtype} and the shape {shape}")
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if size > self.bytes_left:
            raise ValueError("an array is larger than the file")
        self.bytes_left -= size
        return np.frombuffer(bytearray(self.arrays.read(size)), dtype).reshape(shape, order=rest)


def _instance(kind: type, state: dict[str, Any]) -> Any:
    if shadowing := [name for name in state if inspect.isfunction(getattr(kind, name, None))]:
        raise ValueError(f"it replaces the method {shadowing[0]} of {kind.__name__}")
    if hasattr(state.get("tree_"), "n_features") and (
        state["tree_"].n_features != state.get("n_features_in_")
    ):
        raise ValueError("a tree has other features than its estimator")
    instance: Any = object.__new__(kind)
    # A parameter that a later release has added takes its default.
    state = _defaults_of(kind) | state
    if kind.__module__.startswith(("sklearn.", "imblearn.")) and "memory" in state:
        state["memory"] = None  # joblib would unpickle from that folder
    if kind.__module__.startswith("sklearn.") and hasattr(instance, "__setstate__"):
        state["_sklearn_version"] = sklearn.__version__  # `load` warns once, not once a tree
    getattr(instance, "__setstate__", vars(instance).update)(state)
    return instance


@functools.cache
def _defaults_of(kind: type) -> dict[str, Any]:
    if not hasattr(kind, "get_params"):
        return {}
    parameters = inspect.signature(kind).parameters.values()
    return {known.name: known.default for known in parameters if known.default is not known.empty}
