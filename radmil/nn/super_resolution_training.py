"""Training the generator against a patch discriminator, on slices and their downsampled copies."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np
from skimage.restoration import denoise_wavelet

from radmil.core.errors import InputError, needs_extra
from radmil.nn.plan import Phase, Plan
from radmil.nn.super_resolution import Generator

with needs_extra("deep"):
    import torch
    from monai.losses.adversarial_loss import PatchAdversarialLoss
    from monai.networks.nets.patchgan_discriminator import PatchDiscriminator
    from torch import nn

    from radmil.nn.state import choose_device, seeded, weights_of
    from radmil.nn.training import Task, train

_COARSE_PATCH_PX = 16
_BATCH = 16
_LEARNING_RATE = 2e-3
_STEPS_AN_EPOCH = 50
_GRADIENT_WEIGHT = 0.5
_POOL_PIXELS = 2**26  # 256 MB of training slices, however large the cohort
_SMALLEST_TO_DENOISE_PX = 16


def training_slices(
    volumes: Iterable[np.ndarray], count: int, denoise: bool, rng: np.random.Generator
) -> list[list[np.ndarray]]:
    """Normalised slices from each of `count` (n, H, W) volumes, read one at a time."""
    pool = []
    for volume in volumes:
        varied = np.flatnonzero(volume.max(axis=(1, 2)) > volume.min(axis=(1, 2)))
        most = max(1, _POOL_PIXELS // (count * volume[0].size))
        chosen = volume[rng.permutation(varied)[:most]].astype(np.float64)
        if len(chosen):
            scores = ((chosen - chosen.mean()) / chosen.std()).astype(np.float32)
            pool.append([_denoised(plane) if denoise else plane for plane in scores])
    if not pool:
        raise InputError("Every training slice is constant, so there is no detail to learn.")
    return pool


def train_generator(
    pool: list[list[np.ndarray]],
    scale: int,
    steps: int,
    adversarial_weight: float,
    seed: int,
    device: str = "auto",
) -> dict[str, np.ndarray]:
    """The generator's weights after L1 + gradient losses, joined halfway by the adversarial one."""
    epochs = math.ceil(steps / _STEPS_AN_EPOCH)
    with seeded(seed):
        pair = _Pair(scale).to(choose_device(device))
    task = _AdversarialTask(pair, pool, round(steps / epochs), steps // 2, adversarial_weight)
    phase = Phase(epochs, _LEARNING_RATE, "cosine", warmup=0.05)
    # Half precision is too coarse for the detail, which is a small part of each intensity.
    train(task, Plan([phase], 1, mixed_precision=False, seed=seed), "Super-resolution")
    return weights_of(pair.generator)


class _Pair(nn.Module):
    steps_done: torch.Tensor

    def __init__(self, scale: int) -> None:
        super().__init__()
        self.generator = Generator(scale)
        self.discriminator = PatchDiscriminator(2, 16, 1, num_layers_d=2, norm="INSTANCE")
        self.register_buffer("steps_done", torch.tensor(0))  # a buffer, so that it is resumed too


@dataclass(eq=False)
class _AdversarialTask(Task):
    """Each of an epoch's `size` examples is a whole batch of patches, drawn when it is needed."""

    network: _Pair
    pool: list[list[np.ndarray]]
    size: int
    plain_steps: int
    adversarial_weight: float

    parts = ("discriminator", "generator")

    def __post_init__(self) -> None:
        self.identity = [self.pool, self.size, self.plain_steps, self.adversarial_weight]
        self.judge = PatchAdversarialLoss(criterion="least_squares", no_activation_leastsq=True)

    def losses(
        self, rows: np.ndarray, rng: np.random.Generator
    ) -> Iterator[tuple[str, torch.Tensor]]:
        pair, scale = self.network, self.network.generator.scale
        patches = _patches(self.pool, _COARSE_PATCH_PX * scale, rng)
        real = torch.from_numpy(patches).to(pair.steps_done.device)
        made = pair.generator(nn.functional.avg_pool2d(real, scale))
        error = made - real
        slopes = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
        loss = error.abs().mean() + _GRADIENT_WEIGHT * slopes
        pair.steps_done += 1
        if self.adversarial_weight and pair.steps_done > self.plain_steps:
            on_real, on_made = pair.discriminator(torch.cat([real, made.detach()]))[-1].chunk(2)
            yield (
                "discriminator",
                self.judge(on_real, True, True) + self.judge(on_made, False, True),
            )
            fooling = self.judge(pair.discriminator(made)[-1], True, False)
            loss = loss + self.adversarial_weight * fooling
        yield "generator", loss


def _denoised(plane: np.ndarray) -> np.ndarray:
    if min(plane.shape) < _SMALLEST_TO_DENOISE_PX:
        return plane
    # The noise level is the median of the finest diagonal band; a flat background has none.
    corners = plane[1:, 1:] - plane[1:, :-1] - plane[:-1, 1:] + plane[:-1, :-1]
    sigma = float(np.median(np.abs(corners))) / (2 * 0.6745)
    return denoise_wavelet(plane, sigma, "db2", wavelet_levels=1) if sigma else plane


def _patches(pool: list[list[np.ndarray]], edge: int, rng: np.random.Generator) -> np.ndarray:
    """A batch in which every scan is equally likely, turned and mirrored at random."""
    batch = np.empty((_BATCH, 1, edge, edge), dtype=np.float32)
    for row, scan in enumerate(rng.integers(len(pool), size=_BATCH)):
        plane = pool[scan][rng.integers(len(pool[scan]))]
        top, left = (rng.integers(max(1, size - edge + 1)) for size in plane.shape)
        patch = plane[top : top + edge, left : left + edge]
        if patch.shape != (edge, edge):
            patch = np.pad(patch, [(0, edge - size) for size in patch.shape], "symmetric")
        batch[row, 0] = np.rot90(patch.T if rng.integers(2) else patch, int(rng.integers(4)))
    return batch
