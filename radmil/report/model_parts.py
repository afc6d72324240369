"""What the fitted models look like inside: nomograms, selected features and LASSO paths."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import pandas as pd
from sklearn.pipeline import FeatureUnion, Pipeline

from radmil.heads.nomogram import Nomogram
from radmil.report import feature_plots
from radmil.report.content import Figure, Part, Section, Table
from radmil.report.effect_parts import ratio_name, ratio_table
from radmil.report.held_out import MEASURES, HeldOut, interval_columns
from radmil.report.nomogram_plot import nomogram_size, plot_nomogram
from radmil.report.options import Options

if TYPE_CHECKING:
    from radmil.evaluation.result import Evaluation

_TITLE = "Training patients"
_TRAINING = f"{_TITLE}. "
_MOST_BARS = 20


def steps_of(model: Any) -> Iterator[Any]:
    """The fitted model and every fitted estimator within it."""
    yield model
    if isinstance(model, Pipeline | FeatureUnion):
        pairs = model.steps if isinstance(model, Pipeline) else model.transformer_list
        inner = [step for _, step in pairs]
    else:
        inner = [getattr(model, "best_estimator_", getattr(model, "estimator_", None))]
    for step in inner:
        if hasattr(step, "get_params"):
            yield from steps_of(step)


def model_section(result: "Evaluation", options: Options) -> Section:
    parts: list[Part] = []
    for name, model in result.models.items():
        inside = _selection_parts(result, name)
        for step in steps_of(model):
            if isinstance(step, Nomogram):
                inside += _nomogram_parts(name, step, result.kind, options)
            elif getattr(step, "mse_path_", None) is not None and hasattr(step, "coef_path_"):
                inside += _lasso_parts(name, step)
        titled = [replace(p, title=_TITLE) if isinstance(p, Figure) else p for p in inside]
        parts.append(Section(name, titled))
    if len(result.training_predictions):
        (training,) = HeldOut.all_of(result, result.training_predictions)
        rows = [
            {"Model": name, **interval_columns(MEASURES[result.kind], found)}
            | ({} if result.thresholds[name] is None else {"Cut-off": result.thresholds[name]})
            for name, found in training.estimates.items()
        ]
        caption = "Each model on the patients it learnt from. This flatters it: do not report it."
        parts.insert(0, Table("training_performance", pd.DataFrame(rows), _TRAINING + caption))
    return Section("The fitted models (training patients)", parts)


def _selection_parts(result: "Evaluation", name: str) -> list[Part]:
    if result.selected.empty or (picks := result.selected[result.selected["model"] == name]).empty:
        return []
    held_out = result.predictions[result.predictions["cohort"] == "cv"]
    folds = len(held_out[["repeat", "fold"]].drop_duplicates())
    counts = picks.drop_duplicates()["feature"].value_counts()
    shares = (counts / folds).head(_MOST_BARS)
    caption = f"{_TRAINING}How often each feature was picked, in {folds} folds."
    table = pd.DataFrame({"Feature": counts.index, "Folds": counts.to_numpy()})
    draw = partial(feature_plots.plot_selection_frequency, shares)
    most = f" These are the {_MOST_BARS} most picked." if len(counts) > _MOST_BARS else ""
    return [
        Figure(f"{name}_selection", draw, caption + most, (2.6, 0.17 * len(shares) + 0.1)),
        Table(f"{name}_selection", table, caption, folded=True),
    ]


def _lasso_parts(name: str, lasso: Any) -> list[Part]:
    chosen = "The dotted line is the chosen penalty."
    path, error = feature_plots.plot_lasso_path, feature_plots.plot_lasso_error
    kept = lasso.get_support()
    table = pd.DataFrame(
        {"Feature": lasso.get_feature_names_out(), "Coefficient": lasso.coef_[kept]}
    )
    return [
        Figure(f"{name}_lasso_path", partial(path, lasso), f"{_TRAINING}LASSO path. {chosen}"),
        Figure(
            f"{name}_lasso_error",
            partial(error, lasso),
            f"{_TRAINING}The LASSO's squared error, or deviance, in its inner folds. {chosen}",
        ),
        Table(f"{name}_lasso", table, f"{_TRAINING}The features that the LASSO kept."),
    ]


def _nomogram_parts(name: str, nomogram: Nomogram, kind: str, options: Options) -> list[Part]:
    unit = options.time_unit or ""
    draw = partial(plot_nomogram, nomogram, times=options.times, time_unit=unit)
    caption = (
        f"{_TRAINING}The nomogram. Read each predictor's points from the top ruler, add "
        "them, and read the risk beneath the total."
    )
    ratios = ratio_table(nomogram.coefficient_table(), ratio_name(kind))
    parts: list[Part] = [
        Figure(f"{name}_nomogram", draw, caption, nomogram_size(nomogram, options.times)),
        Table(f"{name}_nomogram", ratios, f"{_TRAINING}The regression behind the nomogram."),
    ]
    if nomogram.alpha is not None:
        headings = ["Variable", "p univariable", "p multivariable", "In the model"]
        screening = nomogram.screening_table().set_axis(headings, axis="columns")
        caption = f"{_TRAINING}Screening at p < {nomogram.alpha:g}. Kept variables are not tested."
        parts.append(Table(f"{name}_screening", screening, caption))
    return parts
