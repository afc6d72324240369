import numpy as np
import pandas as pd
import pytest

import radmil
from radmil.core.bag import Bag, object_column

torch = pytest.importorskip("torch")
pytest.importorskip("timm")

from radmil.aggregators import CrossModalAttention  # noqa: E402
from radmil.heads import MILClassifier  # noqa: E402
from radmil.nn.bag_encoder import BagEncoder  # noqa: E402
from radmil.nn.encoder_network import build_network  # noqa: E402
from radmil.nn.mil_network import BagTask  # noqa: E402

MAXVIT = {"maxvit": {"weights": "random"}}
TINY = {"test_resnet": {"weights": "random", "input_px": 32}}


def paired_tiles(patients, tiles, edge=32, seed=0):
    rng = np.random.default_rng(seed)
    y = np.arange(patients) % 2
    images = rng.integers(0, 100, (2, patients, tiles, edge, edge), dtype=np.uint8)
    images[1, y == 1, 0] += 150
    columns = [object_column([Bag(bag) for bag in column]) for column in images]
    return pd.DataFrame(dict(zip(("tpef", "shg"), columns, strict=True))), y


def test_each_phase_changes_exactly_its_parts_of_maxvit(monkeypatch):
    states, start_phase = [], BagTask.start_phase

    def record(task, phase):
        states.append({name: value.clone() for name, value in task.network.state_dict().items()})
        start_phase(task, phase)

    monkeypatch.setattr(BagTask, "start_phase", record)
    phases = [{"freeze": "tpef"}, {"freeze": ["shg", "fusion"]}, {}]
    model = MILClassifier("cross_modal", MAXVIT, phases=phases, epochs=1, weight_decay=0)
    network = model.fit(*paired_tiles(2, 1)).network_
    states.append(network.state_dict())
    parts = ["inputs.0", "inputs.1", "pooling.pools", "pooling.fusion", "head"]
    frozen = [{"inputs.0"}, {"inputs.1", "pooling.fusion"}, set()]
    for before, after, still in zip(states, states[1:], frozen, strict=False):
        changed = {name for name in before if not before[name].equal(after[name])}
        assert changed <= dict(network.named_parameters()).keys()  # no batch-norm statistics
        # Attention over one tile has no gradient.
        expected = set(parts) - still - {"pooling.pools"}
        assert {part for part in parts if any(n.startswith(part) for n in changed)} == expected
        for encoder in {"inputs.0", "inputs.1"} - still:
            assert f"{encoder}.encoder.backbone.stem.0.0.weight" in changed


def test_sub_batched_gradients_of_maxvit_equal_those_of_one_pass():
    encoder = BagEncoder(build_network(MAXVIT), sub_batch=2).train()
    images = paired_tiles(1, 3)[0].iat[0, 0].instances
    direction = torch.randn(3, 512, generator=torch.Generator().manual_seed(0))
    split, whole = (
        torch.nn.utils.parameters_to_vector(
            part.contiguous()
            for part in torch.autograd.grad(vectors, list(encoder.parameters()), direction)
        )
        for vectors in (encoder([images]), encoder.encoder(torch.from_numpy(images)))
    )
    assert (split - whole).norm() < 1e-4 * whole.norm()


def test_a_frozen_encoder_sees_each_bag_once_a_phase(monkeypatch):
    calls, encode = [], BagEncoder.encode
    monkeypatch.setattr(BagEncoder, "encode", lambda *args: calls.append(1) or encode(*args))
    model = MILClassifier(CrossModalAttention(8), TINY, phases=[{"freeze": "encoder"}], epochs=4)
    before = model.fit(*paired_tiles(10, 3)).history_["loss"]
    assert (len(calls), len(before)) == (2 * 10, 4)


def test_the_trained_model_predicts_explains_and_is_saved(tmp_path):
    X, y = paired_tiles(12, 3)
    model = MILClassifier(encoder=TINY, epochs=12, lr=2e-3, batch_size=4, validation_fraction=None)
    model.fit(X[["shg"]], y)
    new, truth = paired_tiles(8, 3, seed=1)
    assert model.score(new, truth) == 1
    assert model.explain(new[1:2])["1"]["score"].argmax() == 0
    radmil.save(model, tmp_path / "model.radmil")
    loaded = radmil.load(tmp_path / "model.radmil").set_params(sub_batch=1)
    np.testing.assert_allclose(loaded.predict_proba(new), model.predict_proba(new), atol=1e-5)
