import runpy
from pathlib import Path

import pytest


def test_the_api_reference_is_current():
    pytest.importorskip("torch")
    script = runpy.run_path(str(Path(__file__).parents[1] / "docs/make_api.py"))
    is_current = script["PAGE"].read_text(encoding="utf-8") == script["render"]()
    assert is_current, "Run: python docs/make_api.py"
