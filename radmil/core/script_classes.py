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


def restore(members: Members) -> None:
    for kind, before in members.items():
        for name, member in before.items():
            if vars(kind).get(name) is not member:
                setattr(kind, name, member)


@contextmanager
def script_classes_kept() -> Iterator[None]:
    members = script_members()
    try:
        yield
    finally:
        restore(members)
