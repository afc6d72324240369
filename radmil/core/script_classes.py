"""Keeping a script's classes as they are while their instances come back from workers.

cloudpickle replaces their methods with copies, which no longer see an edit to a helper function.
"""

import inspect
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

Members = dict[type, dict[str, Any]]


def script_members() -> Members:
    return {
        kind: dict(vars(kind))
        for kind in list(vars(sys.modules["__main__"]).values())
        if inspect.isclass(kind) and kind.__module__ == "__main__"
    }


def restore(members: Members, only_copied_methods: bool = False) -> None:
    for kind, before in members.items():
        for name, member in before.items():
            now = vars(kind).get(name)
            if now is not member and (not only_copied_methods or _is_copied_method(now)):
                setattr(kind, name, member)


def _is_copied_method(member: Any) -> bool:
    """Whether it belongs to the script, yet has variables of its own in place of the script's."""
    inner = getattr(member, "fget", None) or getattr(member, "func", member)
    variables = getattr(inspect.unwrap(inner), "__globals__", {})
    script = vars(sys.modules["__main__"])
    return variables.get("__name__") == "__main__" and variables is not script


@contextmanager
def script_classes_kept() -> Iterator[None]:
    members = script_members()
    try:
        yield
    finally:
        restore(members)
