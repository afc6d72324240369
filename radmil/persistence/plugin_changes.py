"""Noticing that an outside plugin has changed since a model was saved with it."""

import sys
import warnings
from collections.abc import Mapping
from typing import Any

from radmil.core.code_identity import code_identity
from radmil.core.errors import InputError
from radmil.persistence.trust import trusted_class


def plugin_facts(kind: type) -> dict[str, Any]:
    package = sys.modules.get(kind.__module__.partition(".")[0])
    version = getattr(kind, "version", None)
    return {
        "version": version if isinstance(version, int) else None,
        "release": str(getattr(package, "__version__", "")),
        "python": sys.implementation.cache_tag,
        "code": code_identity(kind, whole=False),
    }


def compare_plugins(saved: Mapping[str, Mapping[str, Any]]) -> None:
    """A new `version` is known to give other results. Any other edit may be a harmless one."""
    for key, then in saved.items():
        now, name = plugin_facts(trusted_class(key)), key.partition(":")[2]
        if now["version"] != then["version"]:
            raise InputError(
                f"it was trained with version {then['version']} of the plugin '{name}', whose "
                f"results differ from those of version {now['version']}. Install the earlier "
                "plugin, or train the model again."
            )
        # The digest is of bytecode, which differs between releases of Python.
        telling = "code" if now["python"] == then["python"] else "release"
        if now[telling] != then[telling]:
            warnings.warn(
                f"The plugin '{name}' has changed since this model was saved. If it now gives "
                "other results, the predictions are wrong: train the model again.",
                stacklevel=3,
            )
