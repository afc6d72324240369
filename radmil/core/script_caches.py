"""Taking a script's `functools.cache` functions to workers.

cloudpickle sends them by name alone, and a worker has not run the script that defines them.
"""

import functools
import pickle
import sys
from contextlib import suppress
from typing import Any

Packed = dict[str, tuple[bytes, dict[str, Any]]]

_received: Packed = {}


def pack_cached_functions() -> Packed:
    import cloudpickle

    packed, kind = {}, type(functools.cache(len))
    for name, value in list(vars(sys.modules["__main__"]).items()):
        if isinstance(value, kind) and value.__module__ == "__main__":
            with suppress(Exception):  # one that cannot travel matters only where it is used
                content = cloudpickle.dumps(value.__wrapped__), dict(value.cache_parameters())
                packed[name] = _received.get(name, content)
    return packed


def unpack_cached_functions(packed: Packed) -> None:
    """Define those that this process lacks. They keep their caches until one of them changes."""
    script = vars(sys.modules["__main__"])
    sent = {name: each for name, each in packed.items() if name not in script or name in _received}
    if all(_received.get(name) == each for name, each in sent.items()):
        return
    # They may call each other, so all names must exist before any body is unpickled.
    for name, (_, settings) in sent.items():
        script[name] = functools.lru_cache(**settings)(functools.partial(_call_body, name))
    for name, (body, _) in sent.items():
        functools.update_wrapper(script[name], pickle.loads(body))
    _received.update(sent)


def _call_body(name: str, /, *args: Any, **kwargs: Any) -> Any:
    return getattr(sys.modules["__main__"], name).__wrapped__(*args, **kwargs)
