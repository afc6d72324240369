"""A digest of a plugin's code, so that an edit is never answered from the cache."""

import dis
import functools
import hashlib
import importlib
import importlib.util
import inspect
import re
import site
import sys
import sysconfig
import uuid
import warnings
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from joblib.hashing import NumpyHasher

from radmil.core.registry import LUGGAGE, outside_packages

_CONTAINER_CHANGES = {"append", "appendleft", "extend", "add", "update", "clear"}
_LOADS = ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_ATTR")
_SCALARS = (type(None), bool, int, float, complex, str, bytes, range, Path)
# Python, pickle and scikit-learn add these to a class, some only once it has been used.
_BOOKKEEPING = ("_abc_impl", "_sklearn_auto_wrap_output_keys")
_PER_PROCESS = re.compile(
    r"0x\w+|(NumberOf(Threads|WorkUnits)|ProgressMeasurement|Modified Time): .*"
)


# A dict that the code fills may hold settings too, so it counts as it was when first met.
_first_contents: dict[int, tuple[dict[Any, Any], list[str]]] = {}


def code_identity(target: Any, *, whole: bool = True) -> str:
    """A digest of a class or function, and of the functions, classes and constants that it uses.

    A user's own code and plugin packages are followed; other libraries count by name. Variables
    that the code itself changes, such as counters, do not count. Without `whole`, nor do the dicts
    that it fills or the files on disk, so two processes with the same code agree.
    """
    is_ours = any(_package_of(base) == "radmil" for base in getattr(target, "__mro__", ()))
    walk = _Walk(_package_of(target) if is_ours else "", whole)
    walk.facts(target)  # to learn what the code changes
    walk.seen.clear()
    return hashlib.sha256(repr(walk.facts(target)).encode()).hexdigest()


def is_own_code(target: Any) -> bool:
    """Whether this class or function is from a script, a user's module or a plugin package."""
    return _is_own(_package_of(target))


def _package_of(target: Any) -> str:
    name = target.__name__ if inspect.ismodule(target) else getattr(target, "__module__", None)
    return (name or "__main__").partition(".")[0]


def _is_own(package: str) -> bool:
    return package != "radmil" and (not _is_installed(package) or package in outside_packages())


@functools.cache
def _is_installed(package: str) -> bool:
    if package == "__main__" or package in sys.stdlib_module_names:
        return package != "__main__"
    with suppress(ValueError):  # a module that was made at run time
        if spec := importlib.util.find_spec(package):
            place = spec.origin or next(iter(spec.submodule_search_locations or [""]))
            homes = (*site.getsitepackages(), site.getusersitepackages())
            return any(map(Path(place).is_relative_to, (*homes, sysconfig.get_path("purelib"))))
    return False


class _Walk:
    """Collects facts as nested lists. On the way, it learns which names the code changes."""

    def __init__(self, package: str, whole: bool) -> None:
        self.package, self.whole = package, whole
        self.rebound: set[str] = set()  # attributes start with a dot
        self.filled: set[str] = set()
        self.seen: dict[int, tuple[int, Any]] = {}

    def facts(self, value: Any) -> Any:
        if isinstance(value, _SCALARS):
            return repr(value)
        if isinstance(value, tuple):
            return [self.facts(item) for item in value]
        if isinstance(value, set | frozenset):  # their order differs from process to process
            return sorted(repr(self.facts(item)) for item in value)
        if isinstance(value, CodeType):
            return [value.co_code, value.co_names, self.facts(value.co_consts)]
        if inspect.ismodule(value):
            return value.__name__
        if isinstance(value, type | FunctionType) and not self.follows(value):
            # A library's decorator hides the user's function.
            wrapped = self.facts(vars(value).get("__wrapped__"))
            return [value.__module__, value.__qualname__, wrapped]
        if id(value) in self.seen:
            return self.seen[id(value)][0]
        self.seen[id(value)] = len(self.seen), value
        return self._facts_of_object(value)

    def _facts_of_object(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, type):
            members = {
                name: member
                for name, member in vars(value).items()
                if isinstance(member, FunctionType) or not name.startswith("__")
                if name not in _BOOKKEEPING and not inspect.ismemberdescriptor(member)
                if not (name.startswith("set_") and name.endswith("_request"))
            }
            return [value.__name__, self.facts(value.__bases__), self._named(members, ".")]
        if isinstance(value, list | deque):
            return self.facts(tuple(value))
        if isinstance(value, dict):
            return self.facts(tuple(value.items()))
        if isinstance(value, functools.partial):
            return self.facts((value.func, value.args, value.keywords))
        if inspect.ismethod(value):
            return self.facts((value.__func__, value.__self__))
        # Properties, and what staticmethod, functools, Numba and np.vectorize wrap.
        for inner in ("fget", "__wrapped__", "func", "pyfunc"):
            if isinstance(function := getattr(value, inner, None), FunctionType):
                return self.facts(function)
        if hasattr(value, "state_dict") and hasattr(value, "modules"):  # a torch module
            layers = tuple(type(layer) for layer in value.modules())
            return [repr(value), self.facts((layers, dict(value.state_dict())))]
        if self.follows(type(value)) and hasattr(value, "__dict__"):
            return [self.facts(type(value)), self._named(vars(value), ".")]
        return _LibraryObjectHasher(self).digest_of(value)

    def _function(self, function: FunctionType) -> Any:
        code, space = function.__code__, function.__globals__
        steps = [step for part in _parts_of(code) for step in dis.get_instructions(part)]
        self._note_changes(steps, code)
        names = {step.argval for step in steps if isinstance(step.argval, str)}
        used = {s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        if used & {"globals", "eval"}:
            used |= {name for name, value in space.items() if isinstance(value, FunctionType)}
        reached = {name: space[name] for name in used & space.keys() if not name.startswith("__")}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet assigned
                reached[name] = cell.cell_contents
        modules = [value for value in reached.values() if inspect.ismodule(value)]
        modules += self._imported_by(steps, space.get("__package__"))
        for module in modules:
            if self.follows(module):
                reached[f"{module.__name__}:"] = self.whole and _source_digest(module)
                for name in names & vars(module).keys():
                    member = reached[f"{module.__name__}.{name}"] = vars(module)[name]
                    if inspect.ismodule(member) and member not in modules:
                        modules.append(member)
        defaults = (function.__defaults__, function.__kwdefaults__)
        source = self.whole and _source_digest(sys.modules.get(space.get("__name__", "")))
        return [source, self.facts((code, defaults)), self._named(reached)]

    def _named(self, values: Mapping[str, Any], prefix: str = "") -> list[Any]:
        facts = []
        for path, value in sorted(values.items()):
            name = path.rpartition(".")[2]
            spellings = {prefix + name, f".{name}" if "." in path else prefix + name}
            if name in self.filled and isinstance(value, list | dict | set | deque):
                if self.whole and isinstance(value, dict):
                    plain = [repr(pair) for pair in value.items() if _is_plain(pair)]
                    facts.append(_first_contents.setdefault(id(value), (value, plain))[1])
            elif isinstance(value, type | FunctionType) or not spellings & self.rebound:
                facts.append([path, self.facts(value)])
        return facts

    def _note_changes(self, steps: list[dis.Instruction], code: CodeType) -> None:
        loaded: dict[tuple[Any, Any], set[str]] = {}  # the names in `a.b.c`, by where it starts
        for step in steps:
            at, name = step.positions or dis.Positions(), step.argval
            chain = loaded.setdefault((at.lineno, at.col_offset), set())
            is_method = step.opname in ("LOAD_METHOD", "LOAD_ATTR")
            if step.opname == "STORE_SUBSCR" or (is_method and name in _CONTAINER_CHANGES):
                self.filled |= chain
            elif step.opname in _LOADS or (step.opname == "LOAD_FAST" and name in ("self", "cls")):
                chain.add(name)
            elif step.opname == "CALL":
                chain &= {"type"}  # what a call returns is another object
            elif step.opname == "STORE_ATTR" and chain and not code.co_name.endswith("init__"):
                self.rebound.add(f".{name}")
            elif step.opname == "STORE_GLOBAL" or (
                step.opname == "STORE_DEREF" and name in code.co_freevars
            ):
                self.rebound.add(name)

    def _imported_by(self, steps: list[dis.Instruction], package: str | None) -> list[ModuleType]:
        """The user's modules that a function imports when it runs."""
        modules = []
        steps = [step for step in steps if step.opname != "EXTENDED_ARG"]
        for level, members, step in zip(steps, steps[1:], steps[2:], strict=False):
            if step.opname == "IMPORT_NAME":
                with suppress(ImportError):  # running the code will say so
                    name = importlib.util.resolve_name("." * level.argval + step.argval, package)
                    if _is_own(name.partition(".")[0]):
                        __import__(name, fromlist=members.argval)
                        modules.append(sys.modules[name])
        return modules

    def follows(self, target: Any) -> bool:
        package = _package_of(target)
        if isinstance(target, FunctionType):  # functools.wraps copies __module__
            package = target.__globals__.get("__name__", "__main__").partition(".")[0]
        return _is_own(package) or package == self.package != "radmil"


class _LibraryObjectHasher(NumpyHasher):
    """Digests a library's object by its state, and the user's code within it by that code."""

    def __init__(self, walk: _Walk) -> None:
        super().__init__("sha1")
        self._walk = walk

    def digest_of(self, value: Any) -> str:
        with suppress(Exception):
            return self.hash(value.detach().cpu().numpy() if hasattr(value, "detach") else value)
        if not self._walk.whole:
            return type(value).__name__
        warnings.warn(
            f"A plugin uses a {type(value).__name__} whose settings radmil cannot read, so its "
            "results are computed anew each time. Create that object within a function.",
            stacklevel=2,
        )
        return uuid.uuid4().hex

    def save(self, value: Any) -> None:
        kind = type(value)
        if isinstance(value, type | FunctionType) and self._walk.follows(value):
            value = repr(self._walk.facts(value))
        elif value is LUGGAGE or kind.__module__ in ("_thread", "_io"):  # these set nothing
            value = kind.__name__
        elif _package_of(kind) == "SimpleITK" and hasattr(value, "Execute"):
            value = _PER_PROCESS.sub("", str(value))  # a filter prints its settings
        super().save(value)


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return isinstance(value, _SCALARS)


def _parts_of(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _parts_of(constant)


def _source_digest(module: ModuleType | None) -> str:
    """A module's file counts whole. A script's does not, as it holds the rest of the study too."""
    file = getattr(module, "__file__", None)
    if module is None or not file or module.__name__ in ("__main__", "__mp_main__"):
        return ""
    with suppress(OSError):
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return ""
