"""Writes docs/api.md from the docstrings of radmil's public names."""

import importlib
import inspect
import itertools
import re
import textwrap
from pathlib import Path

PAGE = Path(__file__).with_name("api.md")
PACKAGES = ("extractors", "aggregators", "selection", "heads", "studies", "stats", "report")
MODULES = ("radmil", *(f"radmil.{name}" for name in (*PACKAGES, "datasets", "testing")))
RETURNED = ("radmil.evaluation.result:Evaluation", "radmil.nn.encoder:Encoder")
HEADING = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)


def render() -> str:
    sections = {name: _public_in(importlib.import_module(name)) for name in MODULES}
    for module, name in (place.split(":") for place in RETURNED):
        sections[module] = {name: getattr(importlib.import_module(module), name)}
    lines = ["# API reference", "`python docs/make_api.py` writes this page from the docstrings."]
    lines.append(" · ".join(f"[{name}](#{name.replace('.', '')})" for name in sections))
    public = {target for targets in sections.values() for target in targets.values()}
    for module, targets in sections.items():
        lines.append(f"## {module}")
        for name, target in targets.items():
            lines += _entry(name, target, public)
        for base in dict.fromkeys(b for t in targets.values() for b in _hidden_bases(t, public)):
            lines += _entry(base.__name__, base, public, with_signature=False)
    return "\n\n".join(filter(None, lines)) + "\n"


def _public_in(module) -> dict:
    members = {name: getattr(module, name) for name in sorted(module.__all__, key=str.casefold)}
    return {name: member for name, member in members.items() if callable(member)}


def _hidden_bases(target, public: set) -> list[type]:
    """Base classes that are not exported, but document parameters."""
    bases = (base for base in getattr(target, "__mro__", ()) if base not in public)
    return [b for b in bases if _is_ours(b) and "Parameters\n" in (b.__doc__ or "")]


def _has_own_init(kind: type) -> bool:
    return _is_ours(next(base for base in kind.__mro__ if "__init__" in vars(base)))


def _is_ours(kind: type) -> bool:
    return kind.__module__.startswith("radmil.")


def _entry(name: str, target, public: set, with_signature: bool = True) -> list[str]:
    lines = [f"### {name}"]
    if with_signature and (not inspect.isclass(target) or _has_own_init(target)):
        call = textwrap.fill(
            name + _signature(target), 100, subsequent_indent="    ", break_on_hyphens=False
        )
        lines.append(f"```text\n{call}\n```")
    text = inspect.cleandoc(target.__doc__ or "")
    lines.append("" if text.startswith(f"{name}(") else _markdown(text))
    if inspect.isclass(target):
        bases = [b for b in target.__mro__[1:] if b in public] + _hidden_bases(target, public)
        links = [f"[{b.__name__}](#{b.__name__.lower()})" for b in bases if b is not target]
        lines += [f"Builds on {', '.join(links)}." if links else "", _members(target)]
    return lines


def _signature(target, skip: int = 0) -> str:
    parameters = list(inspect.signature(target).parameters.values())[skip:]
    text = str(inspect.Signature([each.replace(annotation=each.empty) for each in parameters]))
    return re.sub(r"<function (\S+) at \w+>", r"\1", text)


def _members(kind: type) -> str:
    items = []
    for name, member in vars(kind).items():
        function = inspect.unwrap(getattr(member, "fget", getattr(member, "func", member)))
        if not name.startswith("_") and inspect.isfunction(function) and function.__doc__:
            if not function.__module__.startswith("radmil."):
                continue
            call = name + (_signature(function, skip=1) if inspect.isfunction(member) else "")
            text = _markdown(inspect.cleandoc(function.__doc__))
            items.append(f"- `{call}`: {textwrap.indent(text, '  ').lstrip()}")
    return "\n".join(["**Members**\n", *items]) if items else ""


def _markdown(docstring: str) -> str:
    """NumPy's sections as lists."""
    paragraphs = HEADING.sub(r"**\1**\n\n", docstring).split("\n\n")
    return "\n\n".join(
        "\n".join(map(_item, re.split(r"\n(?=\S)", text)))
        if re.match(r".*\w : ", text) or before in ("**Parameters**", "**Attributes**")
        else text
        for before, text in itertools.pairwise(["", *paragraphs])
    )


def _item(block: str) -> str:
    head, _, rest = block.partition("\n")
    if match := re.fullmatch(r"(\*{0,2}\w+(?:, \w+)*)(?: : (.*))?", head):
        head = f"`{match[1]}`" + (f" ({match[2]})" if match[2] else "")
    elif not rest.strip():
        return head
    return f"- {head}" + (f": {' '.join(rest.split())}" if rest.strip() else "")


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
