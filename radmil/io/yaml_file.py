"""Reading YAML (and so JSON) settings files, within limits."""

import os
from pathlib import Path
from typing import Any

import yaml

from radmil.core.errors import InputError

MOST_BYTES = 1_000_000
MOST_DEPTH = 30
MOST_VALUES = 100_000


class _Loader(yaml.SafeLoader):
    """Refuses deep nesting as it reads, and a repeated key, of which YAML would keep the last."""

    depth = 0

    def compose_node(self, parent: Any, index: Any) -> Any:
        if self.depth > MOST_DEPTH:
            raise yaml.YAMLError(f"it is nested more than {MOST_DEPTH} deep")
        self.depth += 1
        node = super().compose_node(parent, index)
        self.depth -= 1
        if isinstance(node, yaml.MappingNode):
            seen = set()
            for key in (key for key, _ in node.value if isinstance(key, yaml.ScalarNode)):
                if key.value in seen:
                    raise yaml.YAMLError(f"line {key.start_mark.line + 1} repeats '{key.value}'")
                seen.add(key.value)
        return node

    def construct_document(self, node: Any) -> Any:
        # Aliases let a few lines stand for billions of values, or for themselves.
        waiting, count = [node], 0
        while waiting:
            if (count := count + 1) + len(waiting) > MOST_VALUES:
                raise yaml.YAMLError(f"it holds more than {MOST_VALUES} values")
            item = waiting.pop()
            if isinstance(item, tuple | yaml.CollectionNode):
                waiting.extend(item if isinstance(item, tuple) else item.value)
        return super().construct_document(node)


def read_yaml(path: str | os.PathLike[str]) -> Any:
    """The file's content as plain values."""
    try:
        if Path(path).stat().st_size > MOST_BYTES:
            raise yaml.YAMLError(f"it is larger than {MOST_BYTES} bytes")
        return yaml.load(Path(path).read_bytes(), _Loader)
    except OSError as error:
        raise InputError(f"'{path}' cannot be read: {error.strerror}.") from None
    except (yaml.scanner.ScannerError, yaml.parser.ParserError) as error:
        raise InputError(
            f"'{path}' is not usable YAML: {error}\nCheck that line for tabs or no-break spaces, "
            "which look like plain spaces, and for stray marks such as ```."
        ) from None
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"'{path}' is not usable YAML: {error}") from None
