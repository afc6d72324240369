"""The maximal correlation coefficient (MCC) of a co-occurrence matrix.

It is the second singular value of S = P / √(px·py). The first is 1, with known vectors; once
they are taken out, a few Lanczos steps on S·Sᵀ find the next, with no full decomposition.
"""

import math

import numpy as np

from radmil.core.kernel import kernel
from radmil.core.vector_kernels import dot

_EPSILON = 2.0**-52
_CONVERGED = 1e-11


@kernel
def maximal_correlation(
    pairs: np.ndarray, x_counts: np.ndarray, y_counts: np.ndarray, total: float
) -> float:
    size = len(x_counts)
    if size < 2:
        return 1.0
    scaled = np.empty((size, size))
    # PyRadiomics' epsilon is kept: between two rare levels of a large tumour it shows.
    floor = _EPSILON * total * total
    for row in range(size):
        for column in range(size):
            product = x_counts[row] * y_counts[column]
            scaled[row, column] = pairs[row, column] / math.sqrt(product + floor)

    basis, vector, image = np.empty((size + 1, size)), np.empty(size), np.empty(size)
    diagonal, beside = np.zeros(size), np.zeros(size)
    for at in range(size):
        basis[0, at] = math.sqrt(x_counts[at] / total)
        vector[at] = 1.5 * at / size + (at * at * 0.6180339887498949) % 1  # leans on no eigenvector
    largest = 0.0
    for step in range(size - 1):
        length = _orthogonalize(vector, basis, step + 1)
        if length < 1e-13:
            break
        for at in range(size):
            basis[step + 1, at] = vector[at] / length
            image[at] = 0.0
        for row in range(size):
            weight = basis[step + 1, row]
            for column in range(size):
                image[column] += weight * scaled[row, column]
        for row in range(size):
            vector[row] = dot(scaled[row], image)
        diagonal[step], beside[step] = dot(image, image), length * length
        before, largest = largest, _largest_eigenvalue(diagonal, beside, step + 1, largest)
        if largest - before < _CONVERGED * largest:
            break
    return math.sqrt(largest)


@kernel
def _orthogonalize(vector: np.ndarray, basis: np.ndarray, count: int) -> float:
    """Take the first `count` basis rows out of the vector, and give the length that is left."""
    for _ in range(2):  # once is not enough when nearly all of it cancels
        for row in range(count):
            overlap = dot(vector, basis[row])
            for at in range(len(vector)):
                vector[at] -= overlap * basis[row, at]
    return math.sqrt(dot(vector, vector))


@kernel
def _largest_eigenvalue(
    diagonal: np.ndarray, beside: np.ndarray, size: int, before: float
) -> float:
    """Of a tridiagonal matrix, by Laguerre's method from above. `beside` holds squares, and
    `before` is the answer without the last row.
    """
    if size == 1:
        return diagonal[0]
    guess = (max(before, diagonal[size - 1]) + math.sqrt(beside[size - 1])) * (1 + 1e-12)
    for _ in range(100):
        # The characteristic polynomial is a product of pivots; sum their logarithms' derivatives.
        inverse = slope = bend = first = second = 0.0
        for at in range(size):
            coupling = beside[at] * inverse
            pivot = guess - diagonal[at] - coupling
            if pivot <= 0:
                return guess
            inverse = 1 / pivot
            bend = coupling * (bend - 2 * slope * slope) * inverse
            slope = (1 + coupling * slope) * inverse
            first, second = first + slope, second + slope * slope - bend
        step = size / (first + math.sqrt(max((size - 1) * (size * second - first * first), 0.0)))
        guess -= step
        if step < 1e-14 * guess:
            break
    return guess
