"""An edited plugin is extracted anew, and an unchanged one is not."""

import importlib
import os
import subprocess
import sys
import types
import warnings

import pandas as pd
import pytest

import radmil
from radmil.core.code_identity import code_identity
from radmil.core.errors import PluginError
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
        (
            "import SimpleITK; blur = SimpleITK.MeanImageFilter(); blur.SetRadius(EDIT)",
            "",
            "blur.GetRadius()[0]",
        ),
        (
            "from sklearn.preprocessing import FunctionTransformer\n"
            "def helper(x): return EDIT\nstep = FunctionTransformer(helper)",
            "",
            "step.func(0)",
        ),
        (
            "import threading, types; S = types.SimpleNamespace(a=threading.Lock(), b=EDIT)",
            "",
            "S.b",
        ),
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
import copy, functools, importlib, joblib, os, pathlib, warnings
import numpy as np, pandas as pd, radmil
from sklearn.model_selection import cross_val_score, cross_validate
from sklearn.linear_model import LogisticRegression
from radmil.extractors import Extractor

X = pd.DataFrame({"x": np.arange(12.0)}, index=[f"P{n}" for n in range(12)])
y = np.arange(12) % 2

@functools.cache
def is_odd(x):
    return x > 0 and not is_odd(x - 1)

INNER = radmil.create("radiomics", image="t2")

def helper(x):
    return INNER.image == "t1" or is_odd(x) or "a" in {"b", "c"}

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

@functools.cache
def is_odd(x):
    return 5

with warnings.catch_warnings(action="error"):
    assert set(Mine(n_jobs=2).fit_transform(X)["odd"]) == {5}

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


def test_an_object_whose_settings_cannot_be_read_is_never_cached():
    pytest.importorskip("cv2")
    before = "import cv2; equalise = cv2.createCLAHE(1)"
    script = cell(PLUGIN.format(before=before, member="", value="equalise.getClipLimit()"))
    for limit in (1, 2):
        script["equalise"].setClipLimit(limit)
        with pytest.warns(UserWarning, match="CLAHE whose settings"):
            assert value_of(script["Mine"])[0] == limit


def test_a_used_simpleitk_filter_is_still_the_same():
    before = "import SimpleITK as sitk; blur = sitk.SmoothingRecursiveGaussianImageFilter()"
    value = "blur.Execute(sitk.Image(8, 8, sitk.sitkFloat32))[0, 0]"
    used, fresh = (cell(PLUGIN.format(before=before, member="", value=value)) for _ in "ab")
    value_of(used["Mine"])
    assert code_identity(used["Mine"]) == code_identity(fresh["Mine"])


def test_a_model_file_notices_that_its_plugin_has_changed(tmp_path):
    def define(value, member=""):
        kind = cell(PLUGIN.format(before="", member=member, value=value))["Mine"]
        return radmil.register("extractor", "edited")(kind)

    radmil.save(define("1")().fit(COHORT), path := tmp_path / "model.radmil")
    define("(1)")
    with warnings.catch_warnings(action="error"):
        radmil.load(path)
    define("2")
    with pytest.warns(UserWarning, match="'edited' has changed"):
        radmil.load(path)
    define("2", "version = 2")
    with pytest.raises(radmil.InputError, match="version 1 of the plugin 'edited'"):
        radmil.load(path)


def test_a_step_that_workers_cannot_rebuild_blames_no_patient(empty_cache):
    member = "def __setstate__(self, state): raise LookupError('no atlas')"
    kind = cell(PLUGIN.format(before="", member=member, value="1"))["Mine"]
    with pytest.raises(PluginError, match="cannot rebuild this step: LookupError: no atlas"):
        value_of(kind, n_jobs=2)


def test_a_variable_that_cannot_travel_is_explained(empty_cache):
    before = "import SimpleITK; blur = SimpleITK.MeanImageFilter()"
    kind = cell(PLUGIN.format(before=before, member="", value="blur.GetRadius()[0]"))["Mine"]
    with pytest.raises(PluginError, match=r"cannot pickle.*within a function"):
        value_of(kind, n_jobs=2)
    with pytest.raises(PluginError, match="within a function"):
        check_plugin(kind, X=COHORT)
