"""MIL networks beside torch's transformer and torchmil, and their memory on synthetic bags.

The part `attention` needs: pip install torchmil
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from torch import nn

import radmil
from benchmarks.harness import best_seconds, options, peak_gigabytes, print_table, use_one_thread
from radmil.aggregators import Attention, TransformerCLS
from radmil.extractors import FeatureFiles
from radmil.heads import MILClassifier, MILSurvival
from radmil.nn.packed import Packed

WIDTH = 1024
BATCHINGS = ("padded", "bag by bag")
MAXVIT = {"maxvit": {"weights": "random"}}


class TorchTransformer(nn.Module):
    """HIBRID's network from torch's own layers."""

    def __init__(self):
        super().__init__()
        layer = nn.TransformerEncoderLayer(
            512, 8, 512, 0, "gelu", batch_first=True, norm_first=True
        )
        self.project = nn.Sequential(nn.Linear(WIDTH, 512), nn.ReLU())
        self.token = nn.Parameter(torch.randn(1, 1, 512))
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.norm = nn.LayerNorm(512)

    def forward(self, bags, fast_path=False):
        torch.backends.mha.set_fastpath_enabled(fast_path)
        tokens = torch.cat([self.token.expand(len(bags), -1, -1), self.project(bags)], 1)
        return self.norm(self.encoder(tokens)[:, 0])


class Batched(nn.Module):
    """A torchmil network on a list of bags: "padded" as its own loader does, or "bag by bag"."""

    def __init__(self, network, batching):
        super().__init__()
        self.network, self.batching = network, batching

    def forward(self, bags):
        if self.batching == "bag by bag":
            return torch.cat([self.network(bag[None], None) for bag in bags])
        padded = nn.utils.rnn.pad_sequence(bags, batch_first=True)
        mask = torch.arange(padded.shape[1]) < torch.tensor([[len(bag)] for bag in bags])
        return self.network(padded, mask)


def run(network, training, *inputs):
    network.train(training).zero_grad()
    with torch.set_grad_enabled(training):
        output = network(*inputs)
    if training:
        output.square().mean().backward()


def comparison(work, ours, peers, repeats):
    seconds = best_seconds({"ours": ours, **peers}, repeats)
    mine, peer = seconds.pop("ours"), min(seconds.values())
    return {"work": work, "radmil s": mine, "peer s": peer, "speed-up": peer / mine}


def transformer(quick):
    """torch is timed with fused attention, and in prediction also with its fast path."""
    ours, peer, rows = TransformerCLS().build([WIDTH]), TorchTransformer(), []
    for training, count, tiles in ((True, 16, 512), (False, 1, 4000)):
        bags = torch.randn(count, tiles // 16 if quick else tiles, WIDTH)
        packed = [Packed(bags.flatten(0, 1), [bags.shape[1]] * count)]
        peers = {fast: partial(run, peer, training, bags, fast) for fast in {False, not training}}
        work = f"transformer, {'training' if training else 'prediction'}, {count} × {bags.shape[1]}"
        rows.append(
            comparison(work, partial(run, ours, training, packed), peers, 1 if quick else 5)
        )
    print_table(rows)


def attention(quick):
    """The same layers on both sides, from a list of bags: each side's batching is timed too."""
    from torchmil.models import ABMIL

    sizes = np.random.default_rng(0).lognormal(np.log(50 if quick else 1000), 0.8, 16).astype(int)
    bags = [torch.randn(size, WIDTH) for size in sizes]
    ours = Attention(hidden=64, embedding=128, dropout=0).build([WIDTH])
    network = nn.Sequential(ours, nn.Linear(128, 1))
    peer = ABMIL((WIDTH,), att_dim=64, feat_ext=nn.Sequential(nn.Linear(WIDTH, 128), nn.ReLU()))

    def packed(training):
        run(network, training, [Packed(torch.cat(bags), sizes.tolist())])

    def theirs(batching, training):
        run(Batched(peer, batching), training, bags)

    print(f"16 bags of {sizes.min()} to {sizes.max()} tiles, {sizes.mean():.0f} on average\n")
    rows = []
    for work, training in (("training", True), ("prediction", False)):
        rivals = {name: partial(theirs, name, training) for name in BATCHINGS}
        seconds = best_seconds({"ours": partial(packed, training), **rivals}, 1 if quick else 7)
        ratios = {f"× torchmil, {name}": seconds[name] / seconds["ours"] for name in BATCHINGS}
        rows.append({"work": f"attention, {work}", "radmil s": seconds["ours"], **ratios})
    print_table(rows)


def predict_one_bag(tiles):
    rng = np.random.default_rng(0)
    y = radmil.survival(event=[1, 1, 0, 1], time=[1, 2, 3, 4])
    model = MILSurvival("transformer", epochs=1).fit(rng.random((4, 8, WIDTH), "f"), y)
    model.predict([rng.random((tiles, WIDTH), "f")])


def train_on_files(paths):
    model = radmil.make_pipeline(FeatureFiles("file", cache=False), MILClassifier(epochs=1))
    model.fit(pd.DataFrame({"file": paths}), np.arange(len(paths)) % 2)


def memory(quick):
    import h5py

    tiles, files = (2000, 40) if quick else (50_000, 2000)
    rows = [{"work": f"predict {tiles} tiles", "peak GB": peak_gigabytes(predict_one_bag, tiles)}]
    features = np.random.default_rng(0).random((600, WIDTH)).astype(np.float16)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.h5") for number in range(files)]
        for path in paths:
            with h5py.File(path, "w") as file:
                file["feats"] = features
        for count in (files // 10, files):
            work = f"train on {count} files ({count * features.nbytes / 1e9:.2f} GB)"
            rows.append({"work": work, "peak GB": peak_gigabytes(train_on_files, paths[:count])})
    print_table(rows)


def fit_maxvit(pairs, **settings):
    """Two patients, one with `pairs` tile pairs and one with a single pair."""
    rng = np.random.default_rng(0)
    X = [tuple(rng.integers(0, 256, (2, count, 224, 224), np.uint8)) for count in (pairs, 1)]
    MILClassifier("cross_modal", MAXVIT, **{"epochs": 1} | settings).fit(X, [0, 1])


def end_to_end_memory(quick):
    rows = [
        {"MaxViT step, tile pairs": pairs, "peak GB": peak_gigabytes(fit_maxvit, pairs)}
        for pairs in ((1,) if quick else (20, 200))
    ]
    print_table(rows)


def frozen_encoder(quick):
    """A phase with one MaxViT frozen: its vectors kept, or computed again in each step."""
    from unittest.mock import patch

    from radmil.nn.mil_network import BagTask

    train, seconds = MILClassifier._train, []

    def timed_training(*arguments):  # the phase itself, without building two MaxViTs
        seconds.append(best_seconds({"": partial(train, *arguments)}, 1)[""])

    def phase(epochs):
        fit_maxvit(1 if quick else 8, phases=[{"freeze": "bag", "epochs": 1 if quick else epochs}])

    phase(1)  # neither side is to pay for imports, or for the first use of its memory
    with patch.object(MILClassifier, "_train", timed_training):
        phase(8)
        with patch.object(BagTask, "start_phase"):
            phase(8)
    kept, again = seconds
    row = {"vectors kept, s": kept, "encoded each step, s": again, "speed-up": again / kept}
    print_table([{"work": "8 epochs with one encoder frozen", **row}])


def main():
    parts = [transformer, attention, memory, end_to_end_memory, frozen_encoder]
    chosen = options(__doc__, [part.__name__ for part in parts])
    use_one_thread()
    torch.optim.AdamW([torch.zeros(1)])  # the first optimiser imports much of torch
    for part in parts:
        if part.__name__ in chosen.parts:
            part(chosen.quick)


if __name__ == "__main__":
    main()
