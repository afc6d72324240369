"""The report's section on a model that fuses two modalities."""

from functools import partial
from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from radmil import stats
from radmil.core.errors import MissingExtraError, RadmilError
from radmil.core.patients import groups_of, patient_ids
from radmil.core.registry import plugin_name
from radmil.report import modality_plots as plots
from radmil.report.content import Figure, Part, Picture, Section, Table
from radmil.report.held_out import HeldOut, cohort_title, interval_columns
from radmil.report.model_parts import steps_of
from radmil.report.prediction_plots import plot_precision_recall, plot_roc

if TYPE_CHECKING:
    from radmil.heads.modalities import Modalities

_PATIENTS_AT_EACH_END = 2
_GAP_PX = 8


def modality_sections(cohorts: list[HeldOut], names: list[str]) -> list[Section]:
    """For the first of the named models that fuses two modalities, a section a held-out cohort."""
    result = cohorts[0].result
    name = next((name for name in names if _fuses(result.models[name])), None)
    if name is None:
        return []
    from radmil.heads.modalities import explain_modalities

    sections = []
    for key in [cohort.name for cohort in cohorts if cohort.name != "cv"] or ["training"]:
        X, y, who = result.cohorts[key].X, result.cohorts[key].y, cohort_title(key)
        try:
            found = explain_modalities(result.models[name], X, result.positive)
            parts = _parts(found, X, y, key, two_classes=result.positive is not None)
        except RadmilError as error:  # a file that has moved must not cost the whole report
            parts = [str(error)]
        sections.append(Section(f"Modalities: {name} ({who[0].lower()}{who[1:]})", parts))
    return sections


def _fuses(model: object) -> bool:
    if not any(plugin_name(step) == "mil_classifier" for step in steps_of(model)):
        return False  # other reports need no torch
    from radmil.heads.modalities import has_modalities

    return has_modalities(model)


def _parts(
    found: "Modalities", X: pd.DataFrame, y: np.ndarray, key: str, two_classes: bool
) -> list[Part]:
    parts: list[Part] = [
        Section("Attention maps", _maps(found, patient_ids(X), key)),
        Section("Modality weights", _weights(found, y, key)),
    ]
    if key == "training":
        advice = (
            "The network learnt from these patients, so ablation tests, the flow of predictions "
            "and UMAP would flatter it, and are left out. For those, add a hold-out set "
            "(holdout=0.3) or an external cohort."
        )
        return [advice, *parts]
    ablation: list[Part] = [
        "Each “only” variant is the same network, with the other modality's pooled vector set to "
        "zero before fusion. Nothing is retrained, so this shows what the network relies on, and "
        "not the best that one modality could do."
    ]
    if two_classes and len(set(y)) == 2:
        units = stats.independent_units(patient_ids(X), groups_of(X))
        ablation += _ablation(found, y == found.target, pd.factorize(units)[0], key)
    return [
        *parts,
        Section("Ablation", [*ablation, *_flow(found, y, key)]),
        Section("Patient embeddings", _embeddings(found, y, key)),
    ]


def _maps(found: "Modalities", patients: list[str], key: str) -> list[Part]:
    from radmil.microscopy.attention_maps import FULL_COLOUR, has_places

    left, right = found.bags
    if not all(has_places(bags[patients[0]]) for bags in found.bags.values()):
        return []
    scores = found.probabilities.iloc[:, 0].to_numpy()
    falling = np.argsort(-scores, kind="stable")
    ends = dict.fromkeys([*falling[:_PATIENTS_AT_EACH_END], *falling[-_PATIENTS_AT_EACH_END:]])
    parts: list[Part] = [
        f"These patients have the network's highest and lowest probabilities of {found.target}. "
        f"Each one's most attended field is shown, {left} on the left and {right} on the right. "
        f"Red tiles get more than an even share of that modality's attention (fully red at "
        f"{FULL_COLOUR} times), blue tiles less, and grey ones about an even share. Attention "
        "shows where the network looks, and not which way a tile moves the prediction."
    ]
    for number, row in enumerate(ends, start=1):
        patient = patients[row]
        fields = pd.DataFrame(found.bags[left][patient].coords)["slide"].to_numpy()
        field = int(fields[np.argmax(sum(each[patient] for each in found.attention.values()))])
        first, second = (found.attention_map(patient, name, field) for name in (left, right))
        gap = np.full((len(first), _GAP_PX, 3), 255, np.uint8)
        caption = (
            f"Patient {patient}, probability {scores[row]:.2f}: field {field + 1} of "
            f"{fields.max() + 1}."
        )
        parts.append(Picture(f"{key}_attention_{number}", np.hstack([first, gap, second]), caption))
    return parts


def _weights(found: "Modalities", y: np.ndarray, key: str) -> list[Part]:
    correct = found.predicted.iloc[:, 0].to_numpy() == y
    groups = {"All": np.ones_like(correct), "Correct": correct, "Wrong": ~correct}
    table = pd.DataFrame(
        {"Predictions": name, "Patients": rows.sum()}
        | found.weights[rows].mean().add_prefix("Mean weight of ").to_dict()
        for name, rows in groups.items()
    )
    draw = partial(plots.plot_modality_weights, found.weights, correct)
    caption = "The two weights, by whether the network's likeliest class was right."
    return [
        Figure(f"{key}_modality_weights", draw, f"{caption} Lines are means."),
        Table(f"{key}_modality_weights", table, caption),
    ]


def _ablation(found: "Modalities", y: np.ndarray, units: np.ndarray, key: str) -> list[Part]:
    scores = {str(name): column.to_numpy() for name, column in found.probabilities.items()}
    aucs = {name: stats.cross_validated_auc(y, score, units) for name, score in scores.items()}
    areas = pd.DataFrame(
        {"Variant": name}
        | interval_columns("AUC", aucs[name])
        | interval_columns("PR AUC", stats.average_precision(y, score, units))
        for name, score in scores.items()
    )
    gaps = {pair: stats.compare(*map(aucs.__getitem__, pair)) for pair in combinations(aucs, 2)}
    tests = pd.DataFrame(
        {"Variant": one, "Against": other, **interval_columns("Difference", gap), "p": gap.pvalue}
        for (one, other), gap in gaps.items()
    )
    roc, recall = (
        partial(plot, y, scores, patient=units) for plot in (plot_roc, plot_precision_recall)
    )
    caption = "DeLong's paired tests of AUC. The p-values are not adjusted for their number."
    return [
        Figure(f"{key}_ablation_roc", roc, "ROC curves of the variants."),
        Figure(f"{key}_ablation_precision_recall", recall, "Their precision–recall curves."),
        Table(f"{key}_ablation", areas, "The variants, with 95% intervals."),
        Table(f"{key}_ablation_delong", tests, caption),
    ]


def _flow(found: "Modalities", y: np.ndarray, key: str) -> list[Part]:
    both, *alone = found.predicted
    predicted = {str(name): found.predicted[name].to_numpy() for name in [*alone, both]}
    paths = pd.DataFrame(predicted | {"Outcome": y}).value_counts().reset_index(name="Patients")
    caption = "How patients move between the variants' likeliest classes, and their outcomes."
    draw = partial(plots.plot_prediction_flow, y, predicted)
    return [
        Figure(f"{key}_prediction_flow", draw, f"{caption} Bars read “class: patients”.", (5, 2.6)),
        Table(f"{key}_prediction_flow", paths, caption, folded=True),
    ]


def _embeddings(found: "Modalities", y: np.ndarray, key: str) -> list[Part]:
    if len(y) < plots.FEWEST_FOR_UMAP:
        return [f"UMAP needs at least {plots.FEWEST_FOR_UMAP} patients."]
    try:
        layouts = {name: plots.umap_layout(each) for name, each in found.embeddings.items()}
    except MissingExtraError as error:
        return [f"UMAP is not drawn. {error}"]
    return [
        Figure(
            f"{key}_umap_{name}",
            partial(plots.plot_embedding, y, layout),
            f"UMAP of the fused vectors of “{name}”, laid out without the outcomes.",
            (2.2, 2.2),
            title=name,
        )
        for name, layout in layouts.items()
    ]
