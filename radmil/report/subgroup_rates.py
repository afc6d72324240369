"""How well the positive class is found within subgroups."""

import numpy as np
import pandas as pd

from radmil import stats
from radmil.report.content import Table
from radmil.report.held_out import HeldOut, interval_columns
from radmil.stats.categories import as_groups
from radmil.stats.estimate import UNDEFINED


def subgroup_rates(cohort: HeldOut, subgroups: pd.DataFrame, model: str) -> Table:
    """PR AUC and sensitivity, for two classes. `subgroups` has a row for each prediction."""
    called = (cohort.rows[model]["predicted"] == cohort.result.positive).to_numpy()
    rows = []
    for name, values in subgroups.items():
        groups = as_groups(values)
        for level in groups.cat.categories:
            inside = (groups == level).to_numpy()
            y, keys = cohort.y[inside], {key: each[inside] for key, each in cohort.keys.items()}
            area = recall = UNDEFINED
            if len(np.unique(y)) == 2:
                area = stats.average_precision(y, cohort.scores[model][inside], **keys)
                rates = stats.classification_metrics(y, called[inside], keys["patient"])
                recall = rates["sensitivity"]
            rows.append(
                {"Variable": name, "Subgroup": level, "Prevalence": y.mean()}
                | interval_columns("PR AUC", area)
                | interval_columns("Sensitivity", recall)
            )
    caption = f"“{model}” within subgroups. Judge each PR AUC against its own prevalence."
    return Table(f"{cohort.name}_subgroup_rates", pd.DataFrame(rows), cohort.caption(caption))
