import os
import sys
import tomllib
from pathlib import Path

import pytest

from radmil.core import registry

PLUGINS = Path(__file__).parents[2] / "plugins"


@pytest.fixture(autouse=True)
def _scratch_registry(monkeypatch):
    builtin = {k: v for k, v in registry._plugins.items() if k not in registry.outside_plugins()}
    monkeypatch.setattr(registry, "_plugins", builtin)
    registry.broken_plugins.cache_clear()
    yield
    registry.broken_plugins.cache_clear()


@pytest.fixture
def install(tmp_path, monkeypatch):
    """Make a folder's package visible here and to new processes, as pip would."""
    packages = []

    def install(folder, entry_points=None):
        folder = PLUGINS / folder
        if entry_points is None:
            project = tomllib.loads((folder / "pyproject.toml").read_text())["project"]
            entry_points = project["entry-points"]["radmil.plugins"]
        info = tmp_path / "site" / f"package{len(packages)}-1.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text(f"Name: package{len(packages)}\nVersion: 1")
        lines = [f"{name} = {module}" for name, module in entry_points.items()]
        (info / "entry_points.txt").write_text("\n".join(["[radmil.plugins]", *lines]))
        for path in (info.parent, folder):
            monkeypatch.syspath_prepend(path)
            monkeypatch.setenv("PYTHONPATH", str(path), prepend=os.pathsep)
        packages.extend(entry_points.values())
        registry.broken_plugins.cache_clear()

    yield install
    for name in [name for name in sys.modules if name.partition(".")[0] in packages]:
        del sys.modules[name]
