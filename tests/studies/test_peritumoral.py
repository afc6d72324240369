import pytest
from sklearn.base import clone

import radmil
from radmil.studies import peritumoral_radiomics


def test_defaults_are_the_papers_and_each_can_be_changed():
    settings = clone(peritumoral_radiomics({"t2": "roi"})).get_params()
    names = ("univariate__alpha", "correlation__threshold", "mrmr__k", "lasso__cv")
    assert [settings[name] for name in names] == [0.05, 0.9, 32, 10]
    assert (settings["radiomics__mask"], settings["radiomics__rings_mm"]) == (
        "roi",
        (1, 2, 3, 4, 5),
    )

    model = peritumoral_radiomics(["t2", "dwi"], k=8, classifier="cox", mask_label=2)
    assert (model["mrmr"].k, type(model[-1]).__name__) == (8, "Cox")
    assert [step.mask_label for _, step in model[0].transformer_list] == [2, 2]
    with pytest.raises(radmil.InputError, match="at least one image"):
        peritumoral_radiomics({})


def test_it_picks_ring_features_where_the_signal_is(tmp_path):
    cohort = radmil.datasets.make_ring_cohort(tmp_path, 36, signal=2)
    model = peritumoral_radiomics(
        {"scan": "scan_mask"}, rings_mm=[4], params=None, classifier="svm"
    )
    model.fit(cohort[:24], cohort["invasion"][:24])
    assert model.score(cohort[24:], cohort["invasion"][24:]) > 0.8
    strongest = model["lasso"].feature_names_in_[model["lasso"].selected_[0]]
    assert strongest.startswith("scan_ring4mm_")
