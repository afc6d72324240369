"""Training the generator against a patch discriminator, on slices and their downsampled copies."""

import math
from collections.abc import Iterable

import numpy as np
from skimage.restoration import denoise_wavelet

from radmil.core.errors import InputError, needs_extra
from radmil.core.progress import show_progress
from radmil.nn.super_resolution import Generator, device_named

with needs_extra("deep"):
    import torch
    from monai.losses.adversarial_loss import PatchAdversarialLoss
    from monai.networks.nets.patchgan_discriminator import PatchDiscriminator
    from torch.nn import functional

_COARSE_PATCH_PX = 16
_BATCH = 16
_LEARNING_RATE = 2e-3
_WARM_UP_STEPS = 50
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
    rng: np.random.Generator,
    device: str = "auto",
) -> dict[str, np.ndarray]:
    """The generator's weights after L1 + gradient losses, joined halfway by the adversarial one."""
    where = device_named(device)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(int(rng.integers(2**32)))
        generator = Generator(scale).to(where)
        critic = PatchDiscriminator(2, 16, 1, num_layers_d=2, norm="INSTANCE").to(where)
    judge = PatchAdversarialLoss(criterion="least_squares", no_activation_leastsq=True)
    optimizer = torch.optim.Adam(generator.parameters(), _LEARNING_RATE, betas=(0.9, 0.99))
    critic_optimizer = torch.optim.Adam(critic.parameters(), 2e-4, betas=(0.5, 0.99))
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer,
        lambda step: (
            min(1, (step + 1) / _WARM_UP_STEPS) * math.cos(step / steps * math.pi / 2) ** 2
        ),
    )
    for step in show_progress(range(steps), "Super-resolution", steps):
        real = torch.from_numpy(_patches(pool, _COARSE_PATCH_PX * scale, rng)).to(where)
        made = generator(functional.avg_pool2d(real, scale))
        error = made - real
        slopes = error.diff(dim=2).abs().mean() + error.diff(dim=3).abs().mean()
        loss = error.abs().mean() + _GRADIENT_WEIGHT * slopes
        if adversarial_weight and step >= steps // 2:
            verdicts = critic.requires_grad_(True)(torch.cat([real, made.detach()]))[-1]
            on_real, on_made = verdicts.chunk(2)
            _descend(critic_optimizer, judge(on_real, True, True) + judge(on_made, False, True))
            verdicts = critic.requires_grad_(False)(made)[-1]
            loss = loss + adversarial_weight * judge(verdicts, True, False)
        _descend(optimizer, loss)
        schedule.step()
    return {name: tensor.cpu().numpy() for name, tensor in generator.state_dict().items()}


def _descend(optimizer: torch.optim.Optimizer, loss: torch.Tensor) -> None:
    optimizer.zero_grad()
    loss.backward()
    torch.nn.utils.clip_grad_norm_(optimizer.param_groups[0]["params"], 1.0)
    optimizer.step()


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
        batch[row, 0] = np.rot90(patch.T if rng.integers(2) else patch, rng.integers(4))
    return batch
