"""Each extractor, aggregator and head that fit together, on each real data set.

All models of a data set share one set of five folds, and keep their default settings. To add your
own cohort or plugin, name study files in RADMIL_STUDIES, separated as in PATH.
"""

import os
import tempfile
from pathlib import Path

import pandas as pd

import radmil
from benchmarks import harness
from benchmarks.mil_accuracy import read_bags
from benchmarks.slides_accuracy import colon_fields
from benchmarks.tables import read_table
from radmil.cli.run import run
from radmil.extractors import Clinical, Radiomics, Slices, SlideTiles
from radmil.heads import MILClassifier

TABLE_HEADS = ["ensemble", "logistic", "svm", "random_forest", "extra_trees", "lightgbm"]
NEURAL = ["attention", "gated_attention", "transformer"]
PLAIN = {
    "summary statistics": ["summary_stats"],
    "codebook TF-IDF": ["tfidf"],
    "instance scores, PLH + TF-IDF": ["instance_scorer", ["plh", "tfidf"]],
}


def table_models(name, steps):
    """The tuned heads follow the selection chain, as in the papers; the ensemble needs none."""
    return {
        (name, head): radmil.make_pipeline(
            *steps, *["radiomics_selection"] * (head != "ensemble"), head
        )
        for head in TABLE_HEADS
    }


def bag_models(prefix, steps):
    models = {
        (prefix + aggregator, "MIL"): radmil.make_pipeline(*steps, MILClassifier(aggregator))
        for aggregator in NEURAL
    }
    for name, aggregators in PLAIN.items():
        models |= table_models(prefix + name, [*steps, *aggregators])
    return models


def compare(title, models, X, y, quick):
    if quick:
        models = {key: model for key, model in models.items() if key[1] == "logistic"}
    named = {str(number): model for number, model in enumerate(models.values())}
    summary = radmil.evaluate(named, X, y, cv=2 if quick else 5).summary.loc[list(named)]
    cells = [f"{r.auc:.2f} ({r.auc_low:.2f}–{r.auc_high:.2f})" for r in summary.itertuples()]
    table = pd.Series(cells, pd.MultiIndex.from_tuples(models)).unstack(sort=False).fillna("")
    harness.print_table(table.rename_axis(title).reset_index().to_dict("records"))


def radiomics_tables(quick):
    for name in ("GIST", "Liver", "Melanoma"):
        compare(name, table_models("1,015 features", []), *read_table(name, quick), quick)


def bags(quick):
    for name in ("musk1", "musk2", "elephant")[: 1 if quick else None]:
        compare(name, bag_models("", []), *read_bags(name), quick)


def sarcoma(quick):
    cohort = radmil.read_cohort(harness.real_data() / "sarcoma" / "cohort.csv")
    volume = {"featureClass": {"shape": ["VoxelVolume"]}}
    models = table_models("age, sex, grade", [Clinical(["age", "sex", "grade"])])
    models |= table_models("tumour volume", [Radiomics("t1", params=volume)])
    if not quick:
        for image, preset in (("pet", "pet"), ("t1", "mr")):
            for name, rings in (("tumour", []), ("tumour and rings", [1, 2, 3, 4, 5])):
                extractor = Radiomics(image, rings_mm=rings, params=preset)
                models |= table_models(f"{image} {name}", [extractor])
        slices = Slices({"t1": "t1_mask", "pet": "pet_mask"}, encoder="resnet18")
        models |= bag_models("slices: ", [slices])
    compare("sarcoma", models, cohort, cohort["lung_metastasis"], quick)


def colon(quick):
    tiles = SlideTiles("slide", "resnet18", tile_um=64, mpp=0.62)
    compare("colon", bag_models("tiles: ", [tiles]), *colon_fields(quick), quick)


def own(quick):
    for study in filter(None, os.environ.get("RADMIL_STUDIES", "").split(os.pathsep)):
        with tempfile.TemporaryDirectory() as folder:
            run(Path(study), Path(folder))
            harness.print_table(pd.read_csv(Path(folder, "summary.csv")).to_dict("records"))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (radiomics_tables, bags, sarcoma, colon, own)}
    options = harness.options(__doc__, list(parts))
    harness.use_one_thread()
    for part in options.parts:
        parts[part](options.quick)
