"""Write example reports on public data to build/reports, and the README's figure.

sarcoma: lung metastasis from PET (Vallières et al., Phys Med Biol 2015;60:5471).
colon: recurrence in a trial of adjuvant chemotherapy (Moertel et al., 1990; R's survival package).
figure: docs/images/report.png, from the colon table.
"""

from pathlib import Path

import matplotlib.style
import pandas as pd
from matplotlib.figure import Figure

import radmil
from benchmarks.harness import options, real_data
from radmil import report, stats
from radmil.extractors import Clinical, Radiomics
from radmil.heads import Nomogram
from radmil.report.style import JOURNAL

FOLDER = Path("build/reports")
PATHOLOGY = {
    "node4": "Over 4 positive nodes",
    "extent": "Extent of spread",
    "differ": "Differentiation",
    "obstruct": "Obstruction",
    "adhere": "Adherence",
    "perfor": "Perforation",
    "surg": "Late registration",
}


def sarcoma(quick):
    cohort = radmil.read_cohort(real_data() / "sarcoma/cohort.csv")
    pet = Radiomics("pet", mask="pet_mask", params="pet")
    clinical = Clinical(["age", "sex", "grade"])
    signature = radmil.Signature(
        radmil.make_pipeline(pet, "radiomics_selection", "logistic"), name="PET signature"
    )
    models = {
        "PET radiomics": radmil.make_pipeline(pet, "radiomics_selection", "logistic"),
        "combined": radmil.make_pipeline([signature, clinical], Nomogram(keep=["PET signature"])),
        "clinical": radmil.make_pipeline(clinical, "logistic"),
    }
    result = radmil.evaluate(models, cohort, cohort["lung_metastasis"], repeats=1 if quick else 3)
    return result.write_report(
        FOLDER / "sarcoma.html",
        title="Lung metastasis of soft-tissue sarcoma, from PET",
        baselines=["clinical"],
        subgroups=["sex", "age"],
    )


def colon_result(quick):
    table = pd.read_csv(real_data() / "statistics/colon_recurrence.csv", index_col="id")
    table = table.drop(columns=["study", "etype"]).assign(time=table["time"] / 30.4375)
    table = table.rename(columns={"rx": "treatment", **PATHOLOGY})
    clinical = Clinical(["age", "sex", *PATHOLOGY.values()])
    models = {
        "nomogram": radmil.make_pipeline(clinical, Nomogram()),
        "LASSO Cox": radmil.make_pipeline(clinical, "lasso", "cox"),
        "age and sex": radmil.make_pipeline(Clinical(["age", "sex"]), "cox"),
    }
    y = radmil.survival(table["status"], table["time"])
    return radmil.evaluate(models, table, y, repeats=1 if quick else 2)


def colon(quick):
    return colon_result(quick).write_report(
        FOLDER / "colon.html",
        title="Recurrence of colon cancer",
        baselines=["age and sex"],
        subgroups=["sex", "age"],
        marker="Obstruction",
        treatment="treatment",
        landmarks=[3, 6],
        times=[24, 36],
        time_unit="months",
    )


def figure(quick):
    result = colon_result(quick=True)
    rows = result.predictions.query("model == 'nomogram'")
    y = radmil.survival(rows["event"], rows["time"])
    groups = stats.risk_groups(rows["score"], rows["threshold"])
    path = FOLDER / "report.png" if quick else Path("docs/images/report.png")
    path.parent.mkdir(parents=True, exist_ok=True)
    with matplotlib.style.context(JOURNAL):
        canvas = Figure(figsize=(11, 3.6))
        curves, chart = canvas.add_axes((0, 0.3, 0.29, 0.7)), canvas.add_axes((0.49, 0, 0.5, 1))
        report.plot_kaplan_meier(y, groups, curves, time_label="Time (months)")
        report.plot_nomogram(result.models["nomogram"], chart, times=[24, 60], time_unit="months")
        curves.set_title("Colon cancer recurrence (Moertel 1990): held-out patients", fontsize=9)
        chart.set_title("The nomogram, fitted on all patients", fontsize=9)
        canvas.savefig(path, dpi=130, bbox_inches="tight")
    return path


if __name__ == "__main__":
    parts = {"sarcoma": sarcoma, "colon": colon, "figure": figure}
    chosen = options(__doc__, list(parts))
    for name in chosen.parts:
        print(parts[name](chosen.quick))
