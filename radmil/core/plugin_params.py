"""Estimator parameters that may be given as a plugin's name."""

from collections.abc import Mapping
from typing import Any, ClassVar, Self

from radmil.core.errors import PluginError
from radmil.core.registry import LUGGAGE, create, find_plugin
from radmil.core.script_classes import Members, restore, script_members

_last_sent: Members = {}


def resolve_plugin(value: Any, kind: str | None = None) -> Any:
    """Build a plugin from `"name"` or `{"name": {parameters}}`; anything else is kept."""
    if isinstance(value, str):
        value = {value: None}
    if not isinstance(value, Mapping):
        return value
    if len(value) != 1:
        raise PluginError(
            f"A step names one plugin, but this one names {len(value)}: {list(value)}. "
            "Put the parameters under the plugin's name."
        )
    ((name, params),) = value.items()
    find_plugin(name, kind)
    if not isinstance(params, Mapping | None):
        raise PluginError(f"The parameters of '{name}' must be name: value pairs, not {params!r}.")
    return create(name, **(params or {}))


class CarriesPlugins:
    """Takes a script's plugins to the workers that the estimator is sent to, by anyone's joblib."""

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        usual: Any = super().__reduce_ex__(protocol)
        build, arguments, *rest = usual
        global _last_sent
        _last_sent = script_members()
        return _rebuild, (LUGGAGE, build, arguments), *rest


def _rebuild(luggage: object, build: Any, arguments: tuple[Any, ...]) -> Any:
    restore(_last_sent, only_copied_methods=True)  # the user may have set the rest since
    return build(*arguments)


class PluginParamsMixin(CarriesPlugins):
    """Lets `set_params(aggregator__hidden=…)` work while `aggregator` is still a name.

    `plugin_params` maps each such parameter to its kind of plugin.
    """

    plugin_params: ClassVar[Mapping[str, str | None]] = {}

    def set_params(self, **params: Any) -> Self:
        for name, kind in self.plugin_params.items():
            if any(key.startswith(f"{name}__") for key in params):
                params[name] = resolve_plugin(params.get(name, getattr(self, name)), kind)
        return super().set_params(**params)  # type: ignore[misc]
