"""Each extractor, aggregator and head that fit together, on each real data set.

All models of a data set share one set of five folds, and keep their default settings. To add your
own cohort or plugin, name study files in RADMIL_STUDIES, separated as in PATH.
"""

import os
import tempfile
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.linear_model import LogisticRegression

import radmil
from benchmarks import harness
from benchmarks.mil_accuracy import PUBLISHED as PUBLISHED_ACCURACY
from benchmarks.mil_accuracy import read_bags
from benchmarks.slides_accuracy import colon_fields
from benchmarks.tables import read_table
from radmil.cli.run import run
from radmil.extractors import Clinical, Radiomics, Slices, SlideTiles
from radmil.heads import MILClassifier, MILSurvival

TUNED = ["logistic", "svm", "random_forest", "extra_trees", "lightgbm", "xgboost", "nomogram"]
NEURAL = ["attention", "gated_attention", "transformer"]
LABEL_FREE = {"summary statistics": ["summary_stats"], "codebook TF-IDF": ["tfidf"]}
SCORED = {"instance scores, PLH + TF-IDF": ["instance_scorer", ["plh", "tfidf"]]}
# The median and the best AUC of 616 pipelines in radMLBench.
PUBLISHED = {"GIST": (0.68, 0.76), "Liver": (0.62, 0.82), "Melanoma": (0.48, 0.62)}


def table_models(name, steps, survival=False, select=True):
    """Heads follow the selection chain, as in the papers, unless they are made to need none."""
    chain = ["radiomics_selection"] * select
    if survival:
        heads = {"plain": [{"cox": {"alpha": 1}}], "cox": ["cox"], "nomogram": [*chain, "nomogram"]}
        heads["cox after selection"] = ["radiomics_selection", "cox"]
    else:
        heads = {
            "plain": ["standardize", LogisticRegression(max_iter=2000)],
            "ensemble": ["ensemble"],
        }
        heads |= {head: [*chain, head] for head in TUNED}
    return {(name, head): radmil.make_pipeline(*steps, *rest) for head, rest in heads.items()}


def bag_models(prefix, steps, survival=False):
    head = MILSurvival if survival else MILClassifier
    models = {}
    for name, aggregators in (LABEL_FREE if survival else LABEL_FREE | SCORED).items():
        models |= table_models(prefix + name, [*steps, *aggregators], survival)
    return models | {(prefix + n, "MIL"): radmil.make_pipeline(*steps, head(n)) for n in NEURAL}


def compare(title, models, X, y, quick):
    if quick:
        models = {key: model for key, model in models.items() if key[1] in ("logistic", "cox")}
    named = {str(number): model for number, model in enumerate(models.values())}
    summary = radmil.evaluate(named, X, y, cv=2 if quick else 5).summary.loc[list(named)]
    figures = summary.filter(regex="^(auc|c_index)(_low|_high)?$").to_numpy()
    cells = ["{:.2f} ({:.2f}–{:.2f})".format(*three) for three in figures]
    table = pd.Series(cells, pd.MultiIndex.from_tuples(models)).unstack(sort=False).fillna("")
    harness.print_table(table.rename_axis(title).reset_index().to_dict("records"))


def radiomics_tables(quick):
    for name, (median, best) in PUBLISHED.items():
        title = f"{name}; published median {median}, best {best}"
        compare(title, table_models("1,015 features", []), *read_table(name, quick), quick)


def clinical(quick):
    folder = harness.real_data() / "statistics"
    bleeds = pd.read_csv(folder / "aSAH.csv")
    models = table_models("s100b", [Clinical(["s100b"])], select=False)
    columns = ["gender", "age", "wfns", "s100b", "ndka"]
    models |= table_models("five variables", [Clinical(columns)], select=False)
    compare("aSAH; s100b alone has 0.73 in R's pROC", models, bleeds, bleeds["poor"], quick)
    trial = pd.read_csv(folder / "colon_recurrence.csv", index_col="id")
    columns = ["rx", "sex", "age", "obstruct", "perfor", "adhere", "nodes", "differ", "extent"]
    models = table_models("nine variables", [Clinical(columns)], survival=True, select=False)
    recurrence = radmil.survival(trial["status"], trial["time"])
    compare("colon cancer trial, recurrence", models, trial, recurrence, quick)


def bags(quick):
    for name in list(PUBLISHED_ACCURACY)[: 1 if quick else None]:
        title = f"{name}; published accuracy {PUBLISHED_ACCURACY[name]}"
        compare(title, bag_models("", []), *read_bags(name), quick)


def sarcoma_models(survival, quick):
    table = partial(table_models, survival=survival)
    volume = {"featureClass": {"shape": ["VoxelVolume"]}}
    models = table("age, sex, grade", [Clinical(["age", "sex", "grade"])], select=False)
    models |= table("tumour volume", [Radiomics("t1", params=volume)], select=False)
    if quick:
        return models
    for image, preset in (("pet", "pet"), ("t1", "mr")):
        extractor = Radiomics(image, rings_mm=[1, 2, 3, 4, 5], params=preset)
        models |= table(f"{image} tumour", [extractor, "regions"])
        models |= table(f"{image} tumour and rings", [extractor])
    models |= bag_models("slices: ", [Slices(["t1", "pet"], encoder="resnet18")], survival)
    apart = [Slices(image, encoder="resnet18") for image in ("t1", "pet")]
    fused = (MILSurvival if survival else MILClassifier)("cross_modal")
    return models | {("slices: cross_modal", "MIL"): radmil.make_pipeline(apart, fused)}


def sarcoma(quick):
    cohort = radmil.read_cohort(harness.real_data() / "sarcoma" / "cohort.csv")
    metastasis = cohort["lung_metastasis"]
    compare("sarcoma, lung metastasis", sarcoma_models(False, quick), cohort, metastasis, quick)
    death = radmil.survival(cohort["died"], cohort["follow_up_days"])
    compare("sarcoma, survival", sarcoma_models(True, quick), cohort, death, quick)


def colon(quick):
    tiles = SlideTiles("slide", "resnet18", tile_um=64, mpp=0.62)
    compare("colon fields", bag_models("tiles: ", [tiles]), *colon_fields(quick), quick)


def own(quick):
    if not (studies := os.environ.get("RADMIL_STUDIES")):
        print("To add your own cohort, name its study file in RADMIL_STUDIES.")
    for study in studies.split(os.pathsep) if studies else ():
        with tempfile.TemporaryDirectory() as folder:
            with redirect_stdout(None):  # it names a report that is not kept
                run(Path(study), Path(folder))
            harness.print_table(pd.read_csv(Path(folder, "summary.csv")).to_dict("records"))


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (radiomics_tables, clinical, bags, sarcoma, colon, own)
    }
    options = harness.options(__doc__, list(parts))
    harness.use_one_thread()
    for part in options.parts:
        parts[part](options.quick)
