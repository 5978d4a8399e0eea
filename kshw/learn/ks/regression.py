"""Softmax regression with low-precision integer weights."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import log_softmax

Floats = NDArray[np.float64]

L2_PENALTY = 5.0
"""The coefficient of the squared weights of standardised features, against the summed loss."""
MAX_WEIGHT = 15


class LinearModel(NamedTuple):
    """Logits are `values @ weights + bias`, for `weights` of shape (features, classes)."""

    weights: Floats
    bias: Floats

    def compute_log_probabilities(self, values: Floats) -> Floats:
        return log_softmax(values @ self.weights + self.bias, axis=1)

    def compute_loss(self, values: Floats, targets: NDArray[np.intp]) -> float:
        return float(
            -self.compute_log_probabilities(values)[np.arange(len(targets)), targets].mean()
        )


def fit_softmax(values: Floats, one_hot_targets: Floats, has_bias: bool = True) -> LinearModel:
    """Fit `values` (rows, features) to `one_hot_targets` (rows, classes) by L-BFGS."""
    mean = values.mean(axis=0) * has_bias
    std = np.sqrt(((values - mean) ** 2).mean(axis=0)) + 1
    inputs = np.column_stack([(values - mean) / std, np.full(len(values), float(has_bias))])
    # With few rows, the full penalty would shrink every weight to nearly 0.
    penalties = np.append(np.full(len(std), min(L2_PENALTY, len(values) / 200)), 1e-3)[:, None]

    def compute_objective(parameters: Floats) -> tuple[float, Floats]:
        weights = parameters.reshape(len(penalties), -1)
        log_probabilities = log_softmax(inputs @ weights, axis=1)
        loss = (penalties * weights**2).sum() / 2 - (log_probabilities * one_hot_targets).sum()
        gradient = inputs.T @ (np.exp(log_probabilities) - one_hot_targets) + penalties * weights
        return loss / len(values), gradient.ravel() / len(values)

    start = np.zeros(len(penalties) * one_hot_targets.shape[1])
    solution = minimize(
        compute_objective, start, jac=True, method="L-BFGS-B", options={"maxiter": 60}
    ).x
    *rows, bias = solution.reshape(len(penalties), -1)
    weights = np.array(rows) / std[:, None]
    return LinearModel(weights, bias - mean @ weights)


def quantise_weights(
    linear: LinearModel, values: Floats, has_bias: bool = True
) -> tuple[LinearModel, float]:
    """An integer-weight model whose logits approximate `scale` times `linear`'s, and `scale`.

    As in GPTQ, each feature's rounding error is compensated by the correlated features after it.
    """
    max_weight = 1 if linear.weights.size == 1 else MAX_WEIGHT
    scale = max_weight / max(np.abs(linear.weights).max(), 1e-12)
    mean = values.mean(axis=0) * has_bias
    gram = (values - mean).T @ (values - mean)
    gram += (0.01 * gram.diagonal().mean() + 1) * np.eye(len(gram))
    error_feedback = np.linalg.cholesky(np.linalg.inv(gram))
    weights = linear.weights * scale
    for row, column in enumerate(error_feedback.T):
        quantised = np.rint(weights[row]).clip(-max_weight, max_weight)
        weights -= np.outer(column / column[row], weights[row] - quantised)
    weights = np.rint(weights)
    bias = scale * (linear.bias + mean @ linear.weights) - mean @ weights
    return LinearModel(weights, bias), scale
