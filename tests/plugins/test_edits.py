"""An edited plugin is extracted anew, and an unchanged one is not."""

import importlib
import os
import subprocess
import sys
import types

import pandas as pd
import pytest

from radmil.core.code_identity import code_identity
from radmil.core.fingerprint import fingerprint
from radmil.testing import check_plugin

COHORT = pd.DataFrame({"cell": ["a", "b", "c"]}, index=["p", "q", "r"])
PLUGIN = """
import functools, numpy as np
from radmil.extractors import Extractor
{before}
class Mine(Extractor):
    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs
    {member}
    def extract(self, patient):
        return {{"value": {value}}}
"""


def cell(source, namespace=None):
    """Run code as a notebook does."""
    namespace = {"__name__": "__main__"} if namespace is None else namespace
    exec(source, namespace)
    return namespace


def value_of(kind, **params):
    return kind(**params).fit_transform(COHORT)["value"].tolist()


@pytest.mark.parametrize(
    ("before", "member", "value"),
    [
        ("", "", "EDIT"),
        ("def helper(): return EDIT", "", "helper()"),
        ("def a(): return b()\ndef b(n=0): return a() if n else EDIT", "", "a()"),
        ("def helper(by=EDIT): return by", "", "helper()"),
        ("def helper(*, by=EDIT): return by", "", "[helper() for _ in 'a'][0]"),
        ("SCALE = EDIT", "", "SCALE"),
        ("SETTINGS = {'scale': [EDIT]}", "", "SETTINGS['scale'][0]"),
        ("S = {'by': EDIT}", "", "S.copy().update(a=1) or S['by']"),
        ("S = {'by': EDIT}", "", "S.update(last=patient.name) or S['by']"),
        ("KERNEL = np.full(5000, 1.0)\nKERNEL[2500] = EDIT", "", "KERNEL[2500]"),
        ("helper = (lambda by: lambda: by)(EDIT)", "", "helper()"),
        ("@functools.cache\ndef helper(): return EDIT", "", "helper()"),
        ("@np.vectorize\ndef helper(x): return EDIT", "", "float(helper(0))"),
        ("helper = functools.partial(max, EDIT)", "", "helper(0)"),
        ("class Tool:\n def get(self): return EDIT\ntool = Tool()", "", "tool.get()"),
        ("def helper(): return EDIT", "", "globals()['hel' + patient.name[:0] + 'per']()"),
        ("", "scale = EDIT", "self.scale"),
        ("", "scale = property(lambda self: EDIT)", "self.scale"),
        ("", "get = staticmethod(lambda: EDIT)", "self.get()"),
        ("", "get = classmethod(lambda cls: EDIT)", "self.get()"),
    ],
)
def test_an_edit_anywhere_is_noticed(before, member, value):
    source = PLUGIN.format(before=before, member=member, value=value)
    kinds = [cell(source.replace("EDIT", str(number)))["Mine"] for number in (1, 2, 1)]
    assert code_identity(kinds[0]) == code_identity(kinds[2])
    assert [value_of(kind)[0] for kind in kinds] == [1, 2, 1]


@pytest.mark.parametrize(
    ("before", "count"),
    [
        ("calls = []\ndef tick(): calls.append(1)", "len(calls)"),
        ("calls = 0\ndef tick():\n global calls\n calls += 1", "calls"),
        ("calls = {'n': 0}\ndef tick(): calls['n'] += 1", "calls['n']"),
        ("def tick(): Mine.calls += 1", "Mine.calls"),
    ],
)
def test_counting_its_calls_does_not_change_a_plugin(before, count, empty_cache):
    namespace = cell(PLUGIN.format(before=before, member="calls = 0", value="tick() or 1"))
    value_of(namespace["Mine"])
    cell("def unrelated(): pass", namespace)
    value_of(namespace["Mine"])
    assert eval(count, namespace) == len(COHORT)


def test_a_function_given_as_a_parameter_counts_by_its_code():
    digests = [fingerprint({"f": cell(f"def f(): return {n}")["f"]}) for n in (1, 2, 1)]
    assert digests[0] == digests[2] != digests[1]


def test_a_module_imported_within_a_method_is_followed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    member = "def get(self):\n        from lab_tools import helper\n        return helper()"
    kind = cell(PLUGIN.format(before="", member=member, value="self.get()"))["Mine"]
    for number in (1, 2):
        (tmp_path / "lab_tools.py").write_text(f"def helper(): return {number}")
        importlib.invalidate_caches()
        assert value_of(kind)[0] == number
        del sys.modules["lab_tools"]


SCRIPT = """
import copy, importlib, joblib, os, pathlib, warnings
import numpy as np, pandas as pd, radmil
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.linear_model import LogisticRegression
from radmil.extractors import Extractor

X = pd.DataFrame({"x": np.arange(12.0)}, index=[f"P{n}" for n in range(12)])
y = np.arange(12) % 2

def helper(x):
    return x in {1, 3, 5, 7, 9, 11} or "a" in {"b", "c"}

@radmil.register("extractor", "mine")
class Mine(Extractor):
    def __init__(self, n_jobs=None):
        self.n_jobs = n_jobs

    def extract(self, patient):
        with open("calls", "a") as log:
            print(os.getpid(), file=log)
        return {"odd": helper(patient["x"])}

@radmil.register("head", "my_head")
def my_head():
    return LogisticRegression()

if os.path.exists("calls"):
    os.remove("calls")
    Mine().fit_transform(X)
    assert not os.path.exists("calls"), "a second run of the script extracted again"
    raise SystemExit

with warnings.catch_warnings(action="error"):
    assert Mine(n_jobs=2).fit_transform(X)["odd"].tolist() == y.tolist()
assert str(os.getpid()) not in pathlib.Path("calls").read_text().split()
model = radmil.make_pipeline("mine", radmil.Signature("my_head", cv=2), "my_head")
assert cross_val_score(model, X, y, cv=2, n_jobs=2, error_score="raise").min() == 1
assert radmil.evaluate(model, X, y, cv=2, n_jobs=2).summary["auc"].item() == 1
cross_validate(model, X, y, cv=2, n_jobs=2, return_estimator=True)
Mine.note = "old"
copy.deepcopy(Mine())
Mine.note = "new"
joblib.Parallel(2)(joblib.delayed(radmil.Signature)("svm") for _ in "ab")
assert Mine.note == "new"
del Mine.note

def helper(x):
    return 7

assert set(Mine(n_jobs=2).fit_transform(X)["odd"]) == {7}

for number in (1, 22):
    pathlib.Path("lab.py").write_text(os.environ["MODULE"].replace("EDIT", str(number)))
    importlib.invalidate_caches()
    lab = importlib.reload(importlib.import_module("lab"))
    with warnings.catch_warnings(record=True) as said:
        assert set(lab.Mine(n_jobs=2).fit_transform(X)["value"]) == {number}
assert "other code" in str(said[0].message)
"""


def test_a_scripts_plugins_work_in_workers_and_from_run_to_run(tmp_path, empty_cache):
    (tmp_path / "study.py").write_text(SCRIPT)
    module = PLUGIN.format(before="", member="", value="EDIT")
    for seed in "12":
        environment = os.environ | {"MODULE": module, "PYTHONHASHSEED": seed}
        subprocess.run([sys.executable, "study.py"], cwd=tmp_path, env=environment, check=True)


def test_an_edit_after_check_plugin_is_noticed(monkeypatch):
    script = types.ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", script)
    cell(PLUGIN.format(before="SCALE = 1", member="", value="SCALE"), vars(script))
    check_plugin(script.Mine, X=COHORT)
    script.SCALE = 2
    assert value_of(script.Mine) == [2, 2, 2]
