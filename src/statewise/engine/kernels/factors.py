"""Cholesky factors of a stack of covariances. For small ones, a call of NumPy costs far more than the arithmetic."""

import numpy as np

from statewise.engine.compiler import inline, kernel


@inline
def _factorise(matrix: np.ndarray, less: np.ndarray, factor: np.ndarray) -> bool:
    """Put the lower factor of matrix − diag(less) in `factor`. False if that is not positive definite."""
    for column in range(len(matrix)):
        factor[column, column] = matrix[column, column] - less[column]
        for row in range(column):
            factor[column, row] = matrix[column, row]
            factor[row, column] = 0.0
    for pivot in range(len(matrix)):
        if not factor[pivot, pivot] > 0:
            return False
        root = np.sqrt(factor[pivot, pivot])
        line = factor[pivot]  # its upper part holds the column for now, so that the inner loop is contiguous
        for row in range(pivot, len(matrix)):
            factor[row, pivot] = line[row] = factor[row, pivot] / root
        for row in range(pivot + 1, len(matrix)):
            _subtract(factor[row, pivot + 1 : row + 1], line[row], line[pivot + 1 : row + 1])
    return True


@inline
def _subtract(target: np.ndarray, weight: float, source: np.ndarray) -> None:
    for place in range(len(target)):
        target[place] -= weight * source[place]


@kernel
def first_indefinite(matrices: np.ndarray, less: np.ndarray, factor: np.ndarray) -> int:
    """The first k for which matrices[k] − diag(less) is not positive definite, or −1. `factor` is scratch."""
    for k in range(len(matrices)):
        if not _factorise(matrices[k], less, factor):
            return k
    return -1


@kernel
def whiten(covariances: np.ndarray, weights: np.ndarray, log_determinants: np.ndarray, scratch: np.ndarray) -> bool:
    """Multiply each weights[k] by the inverse factor of covariances[k]. `scratch` is zeros, one row taller than a matrix."""
    factor = scratch[1:]
    for k in range(len(covariances)):
        if not _factorise(covariances[k], scratch[0], factor):
            return False
        log_determinants[k] = 0.0
        for row in range(len(factor)):
            for earlier in range(row):
                _subtract(weights[k, row], factor[row, earlier], weights[k, earlier])
            for place in range(weights.shape[2]):
                weights[k, row, place] /= factor[row, row]
            log_determinants[k] += 2 * np.log(factor[row, row])
    return True
