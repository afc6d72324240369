"""Survival in groups: Kaplan–Meier, log-rank, hazard ratios, landmarks and treatment effects."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import chdtrc
from statsmodels.duration.survfunc import SurvfuncRight, survdiff

from radmil.core.errors import InputError
from radmil.core.outcomes import check_outcome, event_and_time, is_survival
from radmil.core.patients import name_some, patient_ids
from radmil.stats.categories import as_categories, as_groups, means_absence
from radmil.stats.estimate import Z95, ChiSquare
from radmil.stats.regression import events_of, fit_regression, interaction_pvalue

RISK_GROUPS = ["Low risk", "High risk"]
STRATA = ["Double low", "Either high", "Double high"]


@dataclass(frozen=True)
class KaplanMeier:
    """A survival curve: its value just after each event time, with R's log-scale 95% interval."""

    times: np.ndarray
    survival: np.ndarray
    low: np.ndarray
    high: np.ndarray
    follow_up: np.ndarray  # everyone's time, sorted

    def at(self, times: ArrayLike) -> pd.DataFrame:
        """`survival`, `low`, `high` and `at_risk` at each time; NaN once nobody is followed."""
        asked = np.atleast_1d(np.asarray(times, dtype=float))
        steps = self.times.searchsorted(asked, "right")
        values = np.vstack([np.ones(3), np.column_stack([self.survival, self.low, self.high])])
        found = values[steps]
        at_risk = len(self.follow_up) - self.follow_up.searchsorted(asked)
        found[(at_risk == 0) & (found[:, 0] > 0)] = np.nan
        table = pd.DataFrame(found, columns=["survival", "low", "high"])
        return table.assign(at_risk=at_risk).set_axis(pd.Index(asked, name="time"))

    @property
    def median(self) -> float:
        """When survival reaches a half (the middle of a stretch at just a half); else NaN."""
        reached = self.times[self.survival <= 0.5 + 1e-9]
        passed = self.times[self.survival < 0.5 - 1e-9]
        return float(np.mean([reached[0], *passed[:1]])) if len(reached) else np.nan


def kaplan_meier(y: Any) -> KaplanMeier:
    """The Kaplan–Meier estimate of a survival outcome."""
    event, time = event_and_time(y)
    with np.errstate(divide="ignore", invalid="ignore"):
        curve = SurvfuncRight(time, event.astype(float))
        widening = np.exp(Z95 * curve.surv_prob_se / curve.surv_prob)
    survival = curve.surv_prob
    high = np.minimum(survival * widening, 1)
    return KaplanMeier(curve.surv_times, survival, survival / widening, high, np.sort(time))


def median_follow_up(y: Any) -> float:
    """The median time of observation, by the reverse Kaplan–Meier method."""
    reverse = y.copy()
    reverse[y.dtype.names[0]] = ~event_and_time(y)[0]
    return kaplan_meier(reverse).median


def survival_at(y: Any, times: Sequence[float], group: ArrayLike | None = None) -> pd.DataFrame:
    """Survival at set `times` with its interval and the number at risk, in each group."""
    groups = as_groups(["All"] * len(y) if group is None else group)
    check_outcome(groups, y)
    tables = {
        level: kaplan_meier(y[(groups == level).to_numpy()]).at(times)
        for level in groups.cat.categories
    }
    return pd.concat(tables, names=["group"]).reset_index()


def logrank_test(y: Any, group: ArrayLike) -> ChiSquare:
    """The log-rank test that survival is the same in all groups; NaN if none can be compared."""
    groups = _complete_categories(group, y)
    event, time = event_and_time(y)
    informative = time >= time[event].min(initial=np.inf)
    codes = groups.cat.codes.to_numpy()[informative]
    if (df := len(np.unique(codes)) - 1) < 1:
        return ChiSquare(np.nan, 0, np.nan)
    try:
        statistic = survdiff(time[informative], event[informative].astype(float), codes)[0]
    except np.linalg.LinAlgError:  # everyone at risk has the event at once
        statistic = np.nan
    return ChiSquare(float(statistic), df, float(chdtrc(df, statistic)))


def hazard_ratios(y: Any, group: ArrayLike, reference: Any = None) -> pd.DataFrame:
    """Each group's hazard ratio against the reference group, as in `Regression.table`."""
    event_and_time(y)
    return fit_regression(_complete_categories(group, y, reference).to_frame("group"), y).table


def landmark(y: Any, time: float) -> tuple[np.ndarray, np.ndarray]:
    """Who is still event-free and followed after `time`, and their outcome counted from then."""
    still_at_risk = event_and_time(y)[1] > time
    later = y[still_at_risk].astype([("event", bool), ("time", float)])
    later["time"] -= time
    return still_at_risk, later


def risk_groups(risk: ArrayLike, cut: ArrayLike) -> pd.Series:
    """'High risk' above `cut`, which is the training patients' median, and 'Low risk' otherwise."""
    margin = np.asarray(risk, dtype=float) - np.asarray(cut, dtype=float)
    codes = np.where(np.isnan(margin), -1, margin > 0)
    index = risk.index if isinstance(risk, pd.Series) else None
    return pd.Series(pd.Categorical.from_codes(codes, RISK_GROUPS), index=index, name="risk group")


def marker_levels(marker: ArrayLike, negative: Any = None) -> pd.Series:
    """A two-level marker as categories, the negative one first."""
    levels = as_categories(marker, negative)
    names = list(levels.cat.categories)
    if len(names) != 2:
        raise InputError(
            f"The marker '{levels.name}' must have two values, but has {len(names)}: "
            f"{name_some(names)}. Recode it as negative and positive."
        )
    if negative is not None:
        return levels
    absent = [name for name in names if means_absence(name)]
    if len(absent) != 1:
        raise InputError(
            f"The marker '{levels.name}' is '{names[0]}' or '{names[1]}', and it is not clear "
            "which is negative. Name that value as its reference, or recode it as 0 and 1."
        )
    return as_categories(levels, absent[0])


def risk_marker_strata(group: ArrayLike, marker: ArrayLike, negative: Any = None) -> pd.Series:
    """'Double low', 'Either high' or 'Double high', from `risk_groups` and a two-level marker.

    `negative` names the marker's negative value where that is not plain from its spelling.
    The stratum is missing where the marker is.
    """
    groups = pd.Series(group)
    high = pd.Index(RISK_GROUPS).get_indexer(groups)
    if (high < 0).any():
        raise InputError("Each patient's group must be 'Low risk' or 'High risk': see risk_groups.")
    positive = marker_levels(marker, negative).cat.codes.to_numpy()
    codes = np.where(positive < 0, -1, high + positive)
    return pd.Series(pd.Categorical.from_codes(codes, STRATA), index=groups.index, name="stratum")


def treatment_effects(
    y: Any, treatment: ArrayLike, subgroups: pd.DataFrame | pd.Series, reference: Any = None
) -> pd.DataFrame:
    """The treatment's hazard ratio (or odds ratio) overall and within each subgroup.

    Each row sets one arm (`level`) against the `reference` arm, as in `Regression.table`. It adds
    the `subgroup`, the `logrank` p-value, and the variable's p-value for `interaction`.
    """
    arms = _complete_categories(treatment, y, reference).reset_index(drop=True)
    subgroups = pd.DataFrame(subgroups)
    outcome = check_outcome(subgroups, y)
    if not is_survival(outcome):
        outcome = events_of(outcome)
    rows = [{"variable": "All patients", "subgroup": "", **r} for r in _effects(outcome, arms)]
    for name, values in subgroups.items():
        groups = as_groups(values)
        testable = groups.nunique() > 1 and _can_fit(outcome)
        shared = {"interaction": interaction_pvalue(outcome, arms, groups)} if testable else {}
        for level in groups.cat.categories:
            inside = (groups == level).to_numpy()
            place = {"variable": name, "subgroup": level, **shared}
            rows += [row | place for row in _effects(outcome[inside], arms[inside])]
    columns = ["variable", "subgroup", "level", "reference", "n", "events", "ratio", "low", "high"]
    return pd.DataFrame(rows, columns=[*columns, "pvalue", "logrank", "interaction", "note"])


def _effects(y: np.ndarray, arms: pd.Series) -> Iterator[dict[str, Any]]:
    """Each arm against the control arm, among the patients of those two."""
    control, *treated = arms.cat.categories
    for arm in treated:
        pair = arms.isin([control, arm]).to_numpy()
        row: dict[str, Any] = {"note": "too few patients"}
        if arms[pair].nunique() == 2 and _can_fit(y[pair]):
            row = fit_regression(arms[pair].to_frame("arm"), y[pair]).table.iloc[0].to_dict()
            del row["variable"]
            if is_survival(y):
                row["logrank"] = logrank_test(y[pair], arms[pair].array).pvalue
        counts = {"n": int(pair.sum()), "events": int(events_of(y[pair]).sum())}
        yield row | {"level": arm, "reference": control, **counts}


def _can_fit(y: np.ndarray) -> bool:
    event = events_of(y)
    return bool(event.any()) and (is_survival(y) or not event.all())


def _complete_categories(group: ArrayLike, y: Any, reference: Any = None) -> pd.Series:
    check_outcome(group, y)
    groups = as_categories(group, reference)
    if (missing := groups.isna().to_numpy()).any():
        raise InputError(
            f"Patients {name_some(np.array(patient_ids(groups))[missing])}: the group is missing. "
            "Fill it in, or leave these patients out."
        )
    return groups
