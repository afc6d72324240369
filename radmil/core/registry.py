"""Plugins by name. Built-in and outside plugins register alike, and are imported on first use."""

import functools
import inspect
import pickle
import pkgutil
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from importlib import metadata
from typing import Any, Self, TypeVar

from radmil.core.builtin_plugins import BUILTIN_PLUGINS
from radmil.core.errors import MissingExtraError, PluginError, did_you_mean
from radmil.core.script_caches import Packed, pack_cached_functions, unpack_cached_functions

KINDS = ("extractor", "encoder", "aggregator", "selector", "head", "study")
ENTRY_POINT_GROUP = "radmil.plugins"

Target = TypeVar("Target", bound=Callable[..., Any] | str)


@dataclass(frozen=True)
class Plugin:
    """A registered class or function, or the 'module:name' at which it can be imported."""

    kind: str
    name: str
    target: Callable[..., Any] | str
    packed: bytes | None = None
    """The class or function itself, if another process has sent it."""

    @property
    def location(self) -> str:
        return self.target if isinstance(self.target, str) else _location_of(self.target)

    def load(self) -> Callable[..., Any]:
        if self.packed is not None:
            return pickle.loads(self.packed)
        if not isinstance(self.target, str):
            return self.target
        try:
            return pkgutil.resolve_name(self.target)
        except MissingExtraError:
            raise
        except (Exception, SystemExit) as error:
            raise PluginError(
                f"The plugin '{self.name}' at {self.target} cannot be imported. {_why(error)}"
            ) from error


_plugins: dict[str, Plugin] = {}
_BUILTIN_NAMES = {name for targets in BUILTIN_PLUGINS.values() for name in targets}


def register(kind: str, name: str) -> Callable[[Target], Target]:
    """Decorate a class, or a function that builds one, to make it available by `name`.

    `register(kind, name)("package.module:Class")` delays the import until first use.
    """
    _require_kind(kind)
    if not isinstance(name, str) or not name or "__" in name:
        raise PluginError(
            f"{name!r} cannot name a plugin. Give text without '__', which scikit-learn reserves."
        )

    def add(target: Target) -> Target:
        if not (isinstance(target, str) or callable(target)):
            raise PluginError(f"Register the class of '{name}', or a function that builds it.")
        plugin = Plugin(kind, name, target)
        taken = _plugins.get(name)
        # The same definition again is a notebook cell that was run twice.
        if taken and not taken.packed and (taken.kind, taken.location) != (kind, plugin.location):
            raise PluginError(
                f"The name '{name}' is taken by the {taken.kind} at {taken.location}. "
                f"Register {plugin.location} under another name."
            )
        _plugins[name] = plugin
        return target

    return add


def find_plugin(name: str, kind: str | None = None) -> Plugin:
    """The plugin called `name`, which must be of `kind` if that is given."""
    if name not in _plugins:
        notes = broken_plugin_notes()
        if name not in _plugins:
            raise PluginError(
                f"There is no {kind or 'plugin'} called '{name}'. "
                f"{did_you_mean(name, list_plugins(kind))}{notes}"
            )
    plugin = _plugins[name]
    if kind not in (None, plugin.kind):
        raise PluginError(
            f"'{name}' is of the kind {plugin.kind}, not {kind}. "
            f"Choose from: {', '.join(list_plugins(kind))}."
        )
    return plugin


def create(name: str, /, **params: Any) -> Any:
    """Build the plugin called `name` with these parameters."""
    factory = find_plugin(name).load()
    signature = inspect.signature(factory)
    if all(known.kind != known.VAR_KEYWORD for known in signature.parameters.values()):
        for key in params:
            if key not in signature.parameters:
                raise PluginError(
                    f"'{name}' has no parameter '{key}'. {did_you_mean(key, signature.parameters)}"
                )
    try:
        signature.bind(**params)
    except TypeError as error:
        raise PluginError(f"'{name}' cannot be built: {error}.") from None
    return factory(**params)


def list_plugins(kind: str | None = None) -> list[str]:
    """The names of all plugins, or those of one kind."""
    if kind is not None:
        _require_kind(kind)
    broken_plugins()
    return sorted(name for name, plugin in _plugins.items() if kind in (None, plugin.kind))


def plugin_name(estimator: object) -> str | None:
    """The name under which the estimator's class is registered, if it is."""
    location = _location_of(type(estimator))
    return next((name for name, known in _plugins.items() if known.location == location), None)


@functools.cache
def broken_plugins() -> dict[str, str]:
    """Import the installed outside plugins, once, and say why any of them failed."""
    broken = {}
    for entry in metadata.entry_points(group=ENTRY_POINT_GROUP):
        known = len(_plugins)
        try:
            entry.load()
        except (Exception, SystemExit) as error:  # one package must not take the others with it
            broken[entry.name] = _why(error)
        else:
            if len(_plugins) == known and entry.module.partition(".")[0] not in outside_packages():
                broken[entry.name] = f"'{entry.module}' does not call radmil.register."
    return broken


def broken_plugin_notes() -> str:
    """Lines to add to the message that a plugin is missing."""
    return "".join(f"\n'{key}' failed to load: {why}" for key, why in broken_plugins().items())


def outside_plugins() -> dict[str, Plugin]:
    """The plugins of scripts and of other packages that have been registered so far."""
    return {name: each for name, each in _plugins.items() if name not in _BUILTIN_NAMES}


def outside_packages() -> set[str]:
    """The top-level modules that `outside_plugins` come from."""
    packages = {re.split("[.:]", plugin.location)[0] for plugin in outside_plugins().values()}
    return packages - {"radmil", "builtins", "functools", "sklearn"}


class Luggage:
    """Pickled along with an estimator, it registers the outside plugins where it is unpickled.

    A worker has not run the script that registered them, yet must find them by name.
    """

    def __reduce__(self) -> tuple[Any, ...]:
        import cloudpickle

        plugins = []
        for name, plugin in outside_plugins().items():
            with suppress(Exception):  # one that cannot travel matters only where it is named
                packed = plugin.packed
                if not isinstance(plugin.target, str):
                    packed = cloudpickle.dumps(plugin.target)
                plugins.append(Plugin(plugin.kind, name, plugin.location, packed))
        return _unpack, (plugins, pack_cached_functions())

    def __deepcopy__(self, memo: object) -> Self:
        return self


LUGGAGE = Luggage()


def _unpack(plugins: list[Plugin], cached_functions: Packed) -> Luggage:
    unpack_cached_functions(cached_functions)
    for plugin in plugins:
        if plugin.name not in _plugins or _plugins[plugin.name].packed:
            _plugins[plugin.name] = plugin
    return LUGGAGE


def _why(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}"


def _location_of(target: Any) -> str:
    return f"{target.__module__}:{getattr(target, '__qualname__', repr(target))}"


def _require_kind(kind: str) -> None:
    if kind not in KINDS:
        raise PluginError(f"'{kind}' is not a kind of plugin. {did_you_mean(kind, KINDS)}")


for _kind, _targets in BUILTIN_PLUGINS.items():
    for _name, _target in _targets.items():
        register(_kind, _name)(_target)
