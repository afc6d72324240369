"""Which instances a MIL network's output rests on."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from radmil.nn.mil_network import MILNetwork
from radmil.nn.packed import Packed

_LONE_INSTANCES_AT_ONCE = 256


def instance_saliency(
    network: MILNetwork, bags: Sequence[np.ndarray], target: int | None
) -> list[dict[str, np.ndarray]]:
    """For each of one patient's bags: `attention`, `importance`, `instance_score` and `score`.

    `importance` is |mean over features of gradient × feature|, `instance_score` the output for
    the instance alone, and `score` their product once the latter is standardised over the bag.
    The output is the log-odds of class `target` (None: the predicted one), or the only output.
    """
    with torch.no_grad():
        columns = network.pack([[bag] for bag in bags])
        attention = network.pooling.attention(columns)
    with torch.enable_grad():
        features = [column.instances.requires_grad_() for column in columns]
        outputs = network(columns)
        chosen = int(outputs[0].argmax()) if target is None else target
        gradients = torch.autograd.grad(log_odds(outputs, chosen)[0], features)
    results = []
    with torch.no_grad():
        for position, (instances, gradient) in enumerate(zip(features, gradients, strict=True)):
            importance = (gradient * instances).mean(1).abs().cpu().double().numpy()
            alone = (
                log_odds(_lone_outputs(network, features, position), chosen).cpu().double().numpy()
            )
            # Identical instances differ by rounding, which must not be scaled up to ±1.
            varies = alone.std() > 1e-6 * max(1, np.abs(alone).max())
            relative = (alone - alone.mean()) / alone.std() if varies else np.zeros_like(alone)
            results.append(
                {
                    "attention": attention[position].cpu().double().numpy(),
                    "importance": importance,
                    "instance_score": alone,
                    "score": importance * relative,
                }
            )
    return results


def log_odds(outputs: Tensor, target: int) -> Tensor:
    """Class `target` against the others, or else the only output."""
    if outputs.shape[1] == 1:
        return outputs[:, 0]
    others = [column for column in range(outputs.shape[1]) if column != target]
    return outputs[:, target] - outputs[:, others].logsumexp(1)


def _lone_outputs(network: MILNetwork, features: Sequence[Tensor], position: int) -> Tensor:
    """The outputs for one-instance bags. Another column is stood in for by its mean instance."""
    means = [instances.mean(0, keepdim=True) for instances in features]
    outputs = []
    for chunk in features[position].split(_LONE_INSTANCES_AT_ONCE):
        columns = [mean.expand(len(chunk), -1) for mean in means]
        columns[position] = chunk
        outputs.append(network([Packed(column, [1] * len(chunk)) for column in columns]))
    return torch.cat(outputs)
