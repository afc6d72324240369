"""The scale-normalised Laplacian of Gaussian, with the values of ITK's recursive filter.

The filter is Deriche's of order four (INRIA report 1893), with the constants of Farnebäck and
Westin (2006). It runs here on many lines at once. As in ITK, each pass sums in double precision
and stores in single.
"""

import functools
from collections.abc import Iterator

import numpy as np

from radmil.core.errors import InputError
from radmil.core.kernel import kernel
from radmil.core.vector_kernels import add_scaled
from radmil.radiomics.boxes import Box, box_shape
from radmil.radiomics.grid import Crop
from radmil.radiomics.settings import ImageSettings

# The response is a sum of two damped waves: Re(amplitude · exp(exponent · distance / σ)).
_EXPONENTS = np.array([-1.3932 + 0.6681j, -1.3732 + 2.0787j])
_GAUSSIAN = np.array([1.3530 - 1.8151j, -0.3531 - 0.0902j])
_SECOND_DERIVATIVE = np.array([-1.3563 - 5.2318j, 0.3446 + 2.2355j])
_LANES = 64
_ORDER = 4


def log_images(crop: Crop, box: Box, settings: ImageSettings) -> Iterator[tuple[str, np.ndarray]]:
    axes = (2, 1) if crop.is_2d else (2, 1, 0)
    voxels = crop.voxels if crop.voxels.dtype == np.float32 else np.asarray(crop.voxels, np.float64)
    for sigma in settings.sigma:
        for axis in axes:
            if voxels.shape[axis] < (least := max(4, np.ceil(sigma / crop.spacing[axis]) + 1)):
                raise InputError(
                    f"LoG with sigma {sigma} mm needs {least:.0f} voxels along each axis, and the "
                    f"image has {voxels.shape[axis]} along {'zyx'[axis]}. Remove that filter."
                )
        total = np.zeros(box_shape(box), dtype=np.float32)
        for derived in axes:
            term = voxels
            for axis in (derived, *(other for other in axes if other != derived)):
                taps = _taps(sigma, float(crop.spacing[axis]), axis == derived)
                term = _filter_along(term, axis, box[axis], taps)
            add_scaled(total.ravel(), term.ravel(), 1 / crop.spacing[derived] ** 2)
        yield f"log-sigma-{str(sigma).replace('.', '-')}-mm-3D", total


@functools.lru_cache(maxsize=256)
def _taps(sigma: float, spacing: float, derivative: bool) -> np.ndarray:
    """Rows: the forward pass's input taps, the backward pass's, and the feedback of both."""
    poles = np.exp(_EXPONENTS * spacing / sigma)

    def area(amplitudes: np.ndarray) -> float:
        return (amplitudes * (1 + poles) / (1 - poles)).real.sum()

    amplitudes = _GAUSSIAN / area(_GAUSSIAN)
    if derivative:  # no response to a constant, and σ² to the parabola x²/2
        amplitudes = _SECOND_DERIVATIVE - amplitudes * area(_SECOND_DERIVATIVE)
        amplitudes *= sigma**2 / (amplitudes * poles * (1 + poles) / (1 - poles) ** 3).real.sum()
    feedback = np.poly([*poles, *poles.conj()]).real
    response = (amplitudes * poles ** np.arange(_ORDER + 1)[:, None]).real.sum(axis=1)
    forward, backward = (np.convolve(part, feedback)[:_ORDER] for part in (response, response[1:]))
    return np.array([forward, backward, feedback[1:]])


def _filter_along(voxels: np.ndarray, axis: int, kept: slice, taps: np.ndarray) -> np.ndarray:
    """Filter along one axis, and keep the part of it that later passes need."""
    shape = list(voxels.shape)
    shape[axis] = kept.stop - kept.start
    out = np.empty(shape, dtype=np.float32)
    if axis == 0:
        lines, results = (array.reshape(1, len(array), -1) for array in (voxels, out))
    elif axis == 1:
        lines, results = voxels, out
    else:
        lines, results = (array.reshape(-1, array.shape[2], 1).T for array in (voxels, out))
    _filter_lines(lines, kept.start, taps, results)
    return out


@kernel
def _filter_lines(lines: np.ndarray, first: int, taps: np.ndarray, out: np.ndarray) -> None:
    """Filter along the middle axis, whose end values are taken to go on for ever."""
    length, kept = lines.shape[1], out.shape[1]
    samples = np.zeros((length + 2 * _ORDER, _LANES))
    forward, backward = np.zeros(samples.shape), np.zeros(samples.shape)
    for outer in range(lines.shape[0]):
        for start in range(0, lines.shape[2], _LANES):
            lanes = min(_LANES, lines.shape[2] - start)
            for row in range(len(samples)):
                source = min(max(row - _ORDER, 0), length - 1)
                for lane in range(lanes):
                    samples[row, lane] = lines[outer, source, np.uint64(start + lane)]
            _recurse(samples, taps[0], taps[2], 0, first + kept, 1, 0, lanes, forward)
            _recurse(
                samples, taps[1], taps[2], len(samples) - 1, length - first, -1, 1, lanes, backward
            )
            for row in range(kept):
                at = row + first + _ORDER
                for lane in range(lanes):
                    out[outer, row, np.uint64(start + lane)] = (
                        forward[at, lane] + backward[at, lane]
                    )


@kernel
def _recurse(
    samples: np.ndarray,
    inputs: np.ndarray,
    feedback: np.ndarray,
    edge: int,
    rows: int,
    step: int,
    lag: int,
    lanes: int,
    out: np.ndarray,
) -> None:
    """One pass over `rows` rows from an edge, starting from the edge value's steady state."""
    n0, n1, n2, n3 = inputs[0], inputs[1], inputs[2], inputs[3]
    d1, d2, d3, d4 = feedback[0], feedback[1], feedback[2], feedback[3]
    gain = (n0 + n1 + n2 + n3) / (1 + d1 + d2 + d3 + d4)
    for done in range(_ORDER):
        for lane in range(lanes):
            out[edge + done * step, lane] = gain * samples[edge, lane]
    for done in range(_ORDER, _ORDER + rows):
        row = edge + done * step
        at = row - lag * step
        x0, x1, x2, x3 = (
            samples[at],
            samples[at - step],
            samples[at - 2 * step],
            samples[at - 3 * step],
        )
        y1, y2, y3, y4 = (
            out[row - step],
            out[row - 2 * step],
            out[row - 3 * step],
            out[row - 4 * step],
        )
        y0 = out[row]
        for lane in range((lanes + 15) // 16 * 16):  # whole vectors beat a scalar tail
            fed = n0 * x0[lane] + n1 * x1[lane] + n2 * x2[lane] + n3 * x3[lane]
            y0[lane] = fed - (d1 * y1[lane] + d2 * y2[lane] + d3 * y3[lane] + d4 * y4[lane])
