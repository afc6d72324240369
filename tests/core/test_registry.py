import pytest

import radmil
from radmil.core import registry
from radmil.core.errors import MissingExtraError, PluginError, needs_extra


@pytest.fixture(autouse=True)
def _scratch_registry(monkeypatch):
    monkeypatch.setattr(registry, "_plugins", dict(registry._plugins))
    yield
    registry.broken_plugins.cache_clear()


def test_a_registered_plugin_is_listed_and_built():
    @radmil.register("head", "mine")
    def mine(size=1):
        return size

    assert "mine" in set(radmil.list_plugins("head")) - set(radmil.list_plugins("selector"))
    assert radmil.create("mine", size=3) == 3


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: radmil.create("extra_tress"), "Did you mean 'extra_trees'"),
        (lambda: radmil.create("radiomics", imag="t2"), "Did you mean 'image'"),
        (lambda: radmil.create("radiomics"), "missing .*'image'"),
        (lambda: radmil.list_plugins("heads"), "Did you mean 'head'"),
        (lambda: radmil.register("head", "radiomics")(dict), "taken by the extractor"),
        (lambda: registry.find_plugin("radiomics", "head"), "extractor, not head"),
    ],
)
def test_mistakes_get_a_way_out(call, message):
    with pytest.raises(PluginError, match=message):
        call()


def test_entry_points_are_found_and_a_broken_one_is_contained(tmp_path, monkeypatch):
    info = tmp_path / "outside-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: outside\nVersion: 1")
    (info / "entry_points.txt").write_text("[radmil.plugins]\nbad = no_such_module\ngood = outside")
    (tmp_path / "outside.py").write_text("import radmil\nradmil.register('head', 'theirs')(list)")
    monkeypatch.syspath_prepend(tmp_path)
    registry.broken_plugins.cache_clear()
    assert radmil.create("theirs") == []
    assert "no_such_module" in registry.broken_plugins()["bad"]


def test_a_missing_extra_gives_its_install_line():
    with pytest.raises(MissingExtraError, match=r'pip install "\.\[deep\]"'), needs_extra("deep"):
        import no_such_module  # noqa: F401
