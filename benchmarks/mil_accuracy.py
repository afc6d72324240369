"""Attention MIL with default settings on MUSK1, MUSK2 and Elephant, by repeated 10-fold CV."""

from functools import partial

import numpy as np
import pandas as pd
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score

import radmil
from benchmarks.harness import options, print_table, real_data, use_one_thread
from radmil.aggregators import SummaryStats
from radmil.heads import MILClassifier

PUBLISHED = {"musk1": 0.892, "musk2": 0.858, "elephant": 0.868}  # Ilse et al. 2018


def read_bags(name):
    table = pd.read_csv(real_data() / "mil_bags" / f"{name}.csv.gz")
    patients = table.groupby("bag_id")
    bags = [rows.iloc[:, 2:].to_numpy(np.float32) for _, rows in patients]
    return bags, patients["bag_label"].max().to_numpy()


def accuracy(model, bags, y, folds, repeats):
    """The mean, and the standard deviation of the repeats' means."""
    cv = RepeatedStratifiedKFold(n_splits=folds, n_repeats=repeats, random_state=1)
    means = cross_val_score(model, bags, y, cv=cv, error_score="raise").reshape(repeats, -1).mean(1)
    return f"{means.mean():.3f} ± {means.std():.3f}"


def main():
    chosen = options(__doc__, list(PUBLISHED))
    use_one_thread()
    baseline = radmil.make_pipeline(SummaryStats(), ExtraTreesClassifier(random_state=0))
    rows = []
    for name in chosen.parts:
        bags, y = read_bags(name)
        folds, repeats = (2, 1) if chosen.quick else (10, 5)
        measure = partial(accuracy, bags=bags, y=y, folds=folds, repeats=repeats)
        rows.append(
            {
                "data": name,
                "published": PUBLISHED[name],
                "attention MIL": measure(MILClassifier("attention")),
                "SummaryStats + extra trees": measure(baseline),
            }
        )
    print_table(rows)


if __name__ == "__main__":
    main()
