"""Does fusion beat either modality alone, on synthetic pairs whose label needs both?

Each model is trained end to end from a small untrained encoder, and scores another synthetic
cohort. By construction, one modality can reach an AUC of 0.75, and both together 1.
"""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import harness
from radmil import stats
from radmil.datasets import make_multiphoton_cohort
from radmil.heads import MILClassifier, explain_modalities
from radmil.studies import mpmrecnet

# Untrained, with fixed batch-norm statistics, the network gives faint vectors unless its input is
# amplified. At rates near 1e-3 the fusion often saturates on one modality.
_ENCODER = {"weights": "random", "input_px": 32, "mean": [0.2] * 3, "std": [0.02] * 3}
SMALL: dict[str, Any] = {
    "encoder": {"test_resnet": _ENCODER},
    "aggregator__hidden": 96,
    "tile_px": 256,
    "out_px": 32,
    "batch_size": 2,
    "epochs": (1, 1, 6),
    "lr": 3e-4,
}
FUSED = "fused"


def held_out_scores(
    training: pd.DataFrame, test: pd.DataFrame, **settings: Any
) -> dict[str, np.ndarray]:
    """By model: the fused one, one trained on each modality, and the fused one's ablations."""
    tiles, fused = (step for _, step in mpmrecnet("tpef", "shg", **SMALL | settings).steps)
    bags, new_bags, y = tiles.fit_transform(training), tiles.transform(test), training["label"]
    found = explain_modalities(fused.fit(bags, y), new_bags).probabilities
    scores = {FUSED: found["both"].to_numpy()}
    for column in bags:
        # The same phases with nothing frozen, so a lone encoder gets more steps than a fused one.
        phases = [phase | {"freeze": []} for phase in fused.phases]
        shared = fused.get_params(deep=False) | {"aggregator": "attention", "phases": phases}
        alone = MILClassifier(**shared).fit(bags[[column]], y)
        scores[f"trained on {column} alone"] = alone.predict_proba(new_bags[[column]])[:, 1]
    return scores | {
        f"fused, ablated to {name}": found[name].to_numpy() for name in found.columns[1:]
    }


def main() -> None:
    quick = harness.options(__doc__).quick
    harness.use_one_thread()
    trained, tested, seeds = (8, 8, 1) if quick else (40, 120, 3)
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        training = make_multiphoton_cohort(Path(folder, "training"), trained, random_state=1)
        test = make_multiphoton_cohort(Path(folder, "test"), tested, random_state=2)
        y = test["label"].to_numpy()
        for seed in range(seeds):
            scores = held_out_scores(training, test, cache=False, random_state=seed)
            for name, score in scores.items():
                auc, gap = stats.roc_auc(y, score), stats.delong_test(y, scores[FUSED], score)
                rows.append(
                    {
                        "Seed": seed,
                        "Model": name,
                        f"AUC, {tested} new patients": auc.value,
                        "95% interval": f"{auc.low:.2f}–{auc.high:.2f}",
                        "DeLong p against fused": "" if name == FUSED else gap.pvalue,
                    }
                )
    harness.print_table(rows)


if __name__ == "__main__":
    main()
