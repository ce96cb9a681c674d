"""The learner's CPU loops, which numba compiles and vectorises. Arrays are contiguous float32."""

import numpy as np

from rollbench.core.compiled import compiled
from rollbench.core.data.spaces import Floats

LINEAR, RELU, TANH = range(3)

# tanh(x) ≈ x·P(x²)/Q(x²) is a minimax fit on [−9, 9], beyond which tanh is ±1 in float32. Its error
# is within 4e-7, rounding included, and it is several times as fast as the library's tanh.
_TANH_LIMIT = np.float32(9)
_P1, _P2, _P3, _P4 = np.array(
    [0.133839804, 0.0034989962, 2.06612646e-05, 1.34198249e-08], np.float32
)
_Q1, _Q2, _Q3, _Q4 = np.array(
    [0.467173019, 0.0258902068, 0.000329103858, 7.80473057e-07], np.float32
)
_ZERO, _ONE = np.float32(0), np.float32(1)

# Enable only some fastmath flags, because a NaN must propagate so that it can be reported.
_compiled = compiled(nogil=True, fastmath={"contract", "reassoc", "nsz"}, error_model="numpy")


@_compiled
def activate(out: Floats, bias: Floats, activation: int) -> None:
    """Compute out = activation(out + bias) in place, for `out` of `[width, rows]`."""
    for i in range(out.shape[0]):
        b = bias[i]
        if activation == TANH:
            for j in range(out.shape[1]):
                x = out[i, j] + b
                x = _TANH_LIMIT if x > _TANH_LIMIT else x
                x = -_TANH_LIMIT if x < -_TANH_LIMIT else x
                s = x * x
                p = _ONE + s * (_P1 + s * (_P2 + s * (_P3 + s * _P4)))
                q = _ONE + s * (_Q1 + s * (_Q2 + s * (_Q3 + s * _Q4)))
                out[i, j] = x * p / q
        else:
            floor = _ZERO if activation == RELU else np.float32(-np.inf)
            for j in range(out.shape[1]):
                x = out[i, j] + b
                out[i, j] = floor if x < floor else x


@_compiled
def activation_backward(grad: Floats, out: Floats, sums: Floats, activation: int) -> None:
    """Multiply `grad` in place by the activation's derivative, and sum its rows into `sums`."""
    for i in range(grad.shape[0]):
        total = _ZERO
        if activation == TANH:
            for j in range(grad.shape[1]):
                g = grad[i, j] * (_ONE - out[i, j] * out[i, j])
                grad[i, j] = g
                total += g
        elif activation == RELU:
            for j in range(grad.shape[1]):
                g = grad[i, j] * np.float32(out[i, j] > _ZERO)
                grad[i, j] = g
                total += g
        else:
            for j in range(grad.shape[1]):
                total += grad[i, j]
        sums[i] = total


@_compiled
def dots(a: Floats, b: Floats, out: Floats) -> None:
    """Compute out = a @ bᵀ by plain dot products, which is fastest for a narrow result."""
    for i in range(a.shape[0]):
        for k in range(b.shape[0]):
            total = _ZERO
            for j in range(a.shape[1]):
                total += a[i, j] * b[k, j]
            out[i, k] = total


@_compiled
def adam(values: Floats, grad: Floats, mean: Floats, square: Floats, constants: Floats) -> None:
    """Apply one Adam step in place, using clipping and bias corrections from `constants`."""
    shrink, mean_step, square_step, rate, debias, eps = constants
    for i in range(len(values)):
        g = shrink * grad[i]
        m = mean[i] + mean_step * (g - mean[i])
        v = square[i] + square_step * (g * g - square[i])
        mean[i], square[i] = m, v
        values[i] -= rate * m / (np.sqrt(debias * v) + eps)
