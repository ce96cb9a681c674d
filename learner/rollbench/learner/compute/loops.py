"""The learner's CPU loops, which numba compiles and vectorises."""

import numpy as np

from rollbench.core.compiled import compiled
from rollbench.core.data.spaces import Array, Floats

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
def fill(out: Floats, value: int) -> None:
    out[:] = value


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
def short_sums(a: Floats, b: Floats, out: Floats) -> None:
    """Compute out = a @ b for an inner dimension of at most 4, in one pass over each row."""
    last = a.shape[1] - 1
    # Missing terms repeat the last row of `b`, with a factor of zero.
    b0, b1, b2, b3 = b[0], b[min(1, last)], b[min(2, last)], b[min(3, last)]
    for i in range(a.shape[0]):
        a0, a1 = a[i, 0], a[i, 1] if last >= 1 else _ZERO
        a2, a3 = a[i, 2] if last >= 2 else _ZERO, a[i, 3] if last >= 3 else _ZERO
        row = out[i]
        for j in range(len(row)):
            row[j] = a0 * b0[j] + a1 * b1[j] + a2 * b2[j] + a3 * b3[j]


@_compiled
def discounted_sums(terms: Floats, discounts: Floats) -> Floats:
    """Compute x(t) = terms(t) + discounts(t)·x(t+1), from the last row to the first."""
    sums, total = np.empty_like(terms), _ZERO
    for t in range(len(terms) - 1, -1, -1):
        sums[t] = total = terms[t] + discounts[t] * total
    return sums


@_compiled
def channels_last(pixels: Array, scale: float, out: Floats) -> None:
    """Write `[n, channels, height, width]` pixels × `scale` into `[n, height, width, channels]`."""
    count, channels, height, width = pixels.shape
    factor = np.float32(scale)
    for image in range(count):
        for y in range(height):
            line = out[image, y].reshape(-1)
            for channel in range(channels):
                source = pixels[image, channel, y]
                for x in range(width):
                    line[np.uint64(x * channels + channel)] = factor * np.float32(source[x])


@_compiled
def sum_of_squares(values: Floats) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i] * values[i]
    return total


@_compiled
def adam(
    values: Floats, grad: Floats, mean: Floats, square: Floats, constants: tuple[float, ...]
) -> None:
    """Apply one Adam step in place, using clipping and bias corrections from `constants`."""
    shrink, mean_step, square_step, rate, debias, eps = np.array(constants, np.float32)
    for i in range(len(values)):
        g = shrink * grad[i]
        m = mean[i] + mean_step * (g - mean[i])
        v = square[i] + square_step * (g * g - square[i])
        mean[i], square[i] = m, v
        values[i] -= rate * m / (np.sqrt(debias * v) + eps)
