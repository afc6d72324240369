"""Building stock scikit-learn pipelines from plugins."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from sklearn.pipeline import FeatureUnion, Pipeline

from radmil.core.errors import InputError
from radmil.core.plugin_params import resolve_plugin
from radmil.core.registry import plugin_name

NamedSteps = list[tuple[str, Any]]


def make_pipeline(*steps: Any, random_state: int | None = None) -> Pipeline:
    """Chain steps into a stock pipeline with pandas output.

    A step is an estimator, a plugin's name, `{name: {parameters}}`, a pipeline (whose steps are
    spliced in), or a list of steps whose columns are joined. `random_state`, if given, seeds
    every step.
    """
    if not steps:
        raise InputError("A pipeline needs at least one step.")
    named = _numbered([pair for step in steps for pair in _spliced(step)])
    if any(hasattr(step, "fit_resample") for _, step in named):
        from imblearn.pipeline import Pipeline as SamplingPipeline

        pipeline = SamplingPipeline(named)
    else:
        pipeline = Pipeline(named)
    for _, step in named:
        # Pipeline.set_output would refuse all steps for the sake of one that lacks it.
        if hasattr(step, "set_output"):
            step.set_output(transform="pandas")
    if random_state is not None:
        seed_steps(pipeline, random_state)
    return pipeline


def seed_steps(estimator: Any, random_state: int) -> None:
    """Set every `random_state` in the estimator, however deep."""
    seeds = [name for name in estimator.get_params() if name.split("__")[-1] == "random_state"]
    estimator.set_params(**dict.fromkeys(seeds, random_state))


def _spliced(step: Any) -> NamedSteps:
    name, estimator = _named(step)
    if isinstance(estimator, Pipeline):
        return [
            pair
            for inner in estimator.steps
            for pair in (_spliced(inner[1]) if isinstance(inner[1], Pipeline) else [inner])
        ]
    return [(name, estimator)]


def _named(step: Any) -> tuple[str, Any]:
    if isinstance(step, list):
        if not step:
            raise InputError("A list of steps to join is empty.")
        # A list within the list is one branch, whose steps follow each other.
        branches = [make_pipeline(*part) if isinstance(part, list) else part for part in step]
        joined = _numbered([_named(branch) for branch in branches])
        return "union", FeatureUnion(joined, verbose_feature_names_out=False)
    estimator = resolve_plugin(step)
    # Not by its base class, whose import would load torch.
    if hasattr(estimator, "build_head") and not isinstance(estimator, type):
        raise InputError(f"{step!r} is a network that a head trains: use MILClassifier({step!r}).")
    if isinstance(estimator, type) or not hasattr(estimator, "fit"):
        raise InputError(
            f"{step!r} is not a step. Give an estimator (an instance, not its class), "
            "a plugin's name, or a list of them."
        )
    if isinstance(step, str | Mapping):
        return (step if isinstance(step, str) else next(iter(step))), estimator
    if isinstance(estimator, Pipeline):
        return estimator.steps[0][0], estimator
    return plugin_name(estimator) or type(estimator).__name__.lower(), estimator


def _numbered(steps: NamedSteps) -> NamedSteps:
    """Tell namesakes apart as scikit-learn does: 'radiomics-1', 'radiomics-2'."""
    totals = Counter(name for name, _ in steps)
    seen: Counter[str] = Counter()
    numbered = []
    for name, step in steps:
        seen[name] += 1
        numbered.append((f"{name}-{seen[name]}" if totals[name] > 1 else name, step))
    return numbered
