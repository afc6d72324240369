"""The classes and functions that a model file may name. Nothing else is imported or called."""

import dataclasses
import importlib
import inspect
import re
import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from radmil.core.errors import InputError
from radmil.core.registry import broken_plugin_notes, find_plugin, list_plugins, plugin_name

_LIBRARIES = ("radmil", "sklearn", "imblearn", "lightgbm", "xgboost", "sksurv")
_NEVER = re.compile(r"__|\.(tests?|conftest|cli|externals|experimental)\b|Vectorizer$")
_PLAIN_HELPERS = re.compile(
    r"sklearn\.(model_selection:\w*(Fold|Split|Out)"
    r"|calibration:_CalibratedClassifier"
    r"|compose:make_column_selector"
    r"|gaussian_process\.kernels:\w+"
    r"|metrics\._scorer:_(Scorer|PassthroughScorer|MultimetricScorer))"
)
_FUNCTIONS = re.compile(
    r"sklearn\.feature_selection:(chi2|[fr]_\w+|mutual_info_\w+)"
    r"|sklearn\.metrics:\w+_(score|error|loss)"
    r"|numpy:(nan)?(mean|median|std|min|max|sum)"
)
_TYPES = {"builtins:float": float, "builtins:int": int, "builtins:str": str, "builtins:bool": bool}


def public_name(target: Any) -> str:
    """'module:name' by the shortest public module, since private ones move between releases."""
    parts = (getattr(target, "__module__", None) or "numpy").split(".")
    name = getattr(target, "__qualname__", target.__name__)
    modules = (".".join(parts[:end]) for end in range(1, len(parts)))
    found = (m for m in modules if vars(sys.modules.get(m, object)).get(name) is target)
    own = ".".join(parts)
    # radmil's packages fill in their names lazily, so what they hold depends on the moment.
    return f"{own if parts[0] == 'radmil' else next(found, own)}:{name}"


def class_name(instance: object) -> str:
    """A plugin goes by its registered name, which outlives a move of its module."""
    plugin = plugin_name(instance)
    return f"plugin:{plugin}" if plugin else public_name(type(instance))


def trusted_class(name: str) -> type:
    """An estimator of a known library or an installed plugin, or a plain helper of theirs."""
    module, _, attribute = name.partition(":")
    package = module.partition(".")[0]
    found: Any = None
    if module == "plugin":
        if attribute not in list_plugins():
            raise InputError(
                f"it needs the plugin '{attribute}'. Install or register that first."
                + broken_plugin_notes()
            )
        if inspect.isclass(found := find_plugin(attribute).load()):
            return found
    elif package in _LIBRARIES and not _NEVER.search(name):
        found = _imported(module, attribute)
    elif package in _plugin_packages():
        found = getattr(sys.modules.get(module), attribute, None)
    if inspect.isclass(found) and found.__module__.partition(".")[0] == package:
        is_record = dataclasses.is_dataclass(found) and package not in _LIBRARIES[1:]
        if issubclass(found, BaseEstimator) or is_record or _PLAIN_HELPERS.fullmatch(name):
            return found
    raise InputError(
        f"'{name}' is not a class that model files trust. They hold estimators of "
        f"{', '.join(_LIBRARIES)} and of plugins: register your own with radmil.register."
    )


def trusted_function(name: str) -> Any:
    """A function that only computes, or a type of number, as parameters often name."""
    module, _, attribute = name.partition(":")
    if name in _TYPES:
        return _TYPES[name]
    if _FUNCTIONS.fullmatch(name):
        return _imported(module, attribute)
    found = vars(np).get(attribute) if module == "numpy" else None
    if isinstance(found, np.ufunc) or (inspect.isclass(found) and issubclass(found, np.number)):
        return found
    raise InputError(
        f"'{name}' is code, which model files do not hold. Use a NumPy function such as np.log1p, "
        "or put the code in an estimator and register that with radmil.register."
    )


def _imported(module: str, attribute: str) -> Any:
    try:
        return getattr(importlib.import_module(module), attribute)
    except (ImportError, AttributeError):
        raise InputError(
            f"it needs '{module}.{attribute}', which is not installed. Install the versions that "
            "radmil.persistence.model_file.read_info lists."
        ) from None


def _plugin_packages() -> set[str]:
    packages = set()
    for name in list_plugins():
        plugin = find_plugin(name)
        if not plugin.location.startswith("radmil."):
            packages.add(re.split("[.:]", plugin.location)[0])
    return packages
