"""The report's section on slides: the patients at either end of a model's scores."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.pipeline import Pipeline

from radmil.core.patients import patient_ids
from radmil.core.registry import plugin_name
from radmil.report.content import Part, Picture, Section, Table
from radmil.report.slide_heatmaps import SlideExplanation, explain_slides, is_tiled

_PATIENTS_AT_EACH_END = 2
_MOST_SLIDES = 3
_TOP_TILES = 6
_HEATMAP_PX = 640
_GAP_PX = 6


def slide_sections(model: Any, X: pd.DataFrame) -> list[Section]:
    """Heatmaps and top tiles, if the model is a MIL head on slides or their feature files."""
    steps = [plugin_name(step) for _, step in model.steps] if isinstance(model, Pipeline) else []
    if not ({"slide_tiles", "feature_files"} & set(steps) and str(steps[-1]).startswith("mil_")):
        return []
    head, bags = model[-1], model[:-1].transform(X)
    if bags.shape[1] != 1 or not all(map(is_tiled, bags.iloc[:, 0])):
        return []
    if hasattr(head, "classes_"):
        positive = getattr(model, "decision_rule_", {}).get("positive")
        target = head.classes_[-1] if positive is None else positive
        what = f"probability of {target}"
        scores = head.predict_proba(bags)[:, list(head.classes_).index(target)]
    else:
        what = "risk score" if steps[-1] == "mil_survival" else "prediction"
        target, scores = None, head.predict(bags)
    falling = np.argsort(-scores, kind="stable")
    ends = dict.fromkeys([*falling[:_PATIENTS_AT_EACH_END], *falling[-_PATIENTS_AT_EACH_END:]])
    parts: list[Part] = [
        f"These patients have the highest and the lowest {what}. Red tiles raise it and blue tiles "
        "lower it, compared with the same patient's other tiles, so every map has both colours."
    ]
    tables = []
    for number, row in enumerate(ends, start=1):
        patient = patient_ids(X)[row]
        explanation = explain_slides(head, bags.iloc[[row]], target)[patient]
        parts += _pictures(explanation, number, f"Patient {patient}, {what} {scores[row]:.2f}")
        ranked = explanation.tiles.sort_values("score", ascending=False, kind="stable")
        top = pd.concat([ranked.head(_TOP_TILES // 2), ranked.tail(_TOP_TILES // 2)])
        tables.append(top.drop_duplicates("instance").assign(patient=patient))
    names = {"patient": "Patient", "slide": "Slide", "x_um": "x (µm)", "y_um": "y (µm)"}
    tiles = pd.concat(tables, ignore_index=True)
    frame = tiles[list(names)].rename(columns=names).assign(Slide=tiles["slide"] + 1)
    largest = tiles["score"].abs().groupby(tiles["patient"]).transform("max")
    frame["Relative score"] = (tiles["score"] / largest).fillna(0)
    parts.append(Table("top_tiles", frame, "The top-left corners of the strongest tiles."))
    return [Section("Heatmaps and top tiles", parts)]


def _pictures(explanation: SlideExplanation, number: int, who: str) -> list[Part]:
    slides = explanation.tiles["slide"].unique()
    pictures: list[Part] = [
        Picture(
            f"heatmap_{number}_slide_{slide + 1}",
            explanation.heatmap(slide, _HEATMAP_PX),
            f"{who}: slide {slide + 1} of {len(slides)}.",
        )
        for slide in slides[:_MOST_SLIDES]
    ]
    if explanation.has_slides:
        rows = [explanation.top_tiles(_TOP_TILES, high) for high in (True, False)]
        caption = f"{who}: the tiles that most raise it (above) and most lower it (below)."
        pictures.append(Picture(f"top_tiles_{number}", _sheet_of(rows), caption))
    return pictures


def _sheet_of(rows: list[np.ndarray]) -> np.ndarray:
    edge = rows[0].shape[1]
    sheet = np.full((len(rows), edge + _GAP_PX, _TOP_TILES, edge + _GAP_PX, 3), 255, np.uint8)
    for row, tiles in enumerate(rows):
        sheet[row, :edge, : len(tiles), :edge] = tiles.transpose(1, 0, 2, 3)
    return sheet.reshape(len(rows) * (edge + _GAP_PX), -1, 3)
