"""Passing a study's keywords on to the steps that have them."""

from collections.abc import Mapping
from typing import Any

from radmil.core.errors import InputError, did_you_mean


def route_settings(study: str, settings: Mapping[str, Any], *steps: Any) -> None:
    """Set each, nested or not, on every step that has it. An unknown one is an error."""
    known = [step.get_params(deep=False) for step in steps]
    choices = [choice for params in known for choice in params]
    for name in settings:
        if name.partition("__")[0] not in choices:
            raise InputError(f"{study} has no setting '{name}' here. {did_you_mean(name, choices)}")
    for step, params in zip(steps, known, strict=True):
        step.set_params(**{k: v for k, v in settings.items() if k.partition("__")[0] in params})
