"""One step on arrays with a leading agent axis, for JAX and PyTorch alike."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from peers import Floats
from workloads import ETA, LEAK, OJA_ETA, Case

Array: TypeAlias = Any
State: TypeAlias = tuple[Array, ...]  # W, M, u, y, and the last input
RATES = 3


def initial_state(case: Case, style: str, weights: Floats) -> State:
    agents, units, inputs = weights.shape
    shapes = [(units, units if case.is_lateral else 1), (units,), (units,), (inputs,)]
    # The lagged style begins with an update from silence, which is only the decay.
    if style == "lagged" and case.is_lateral:
        weights = weights / np.float32(1 - ETA)
    return weights.copy(), *(np.zeros((agents, *shape), np.float32) for shape in shapes)


def make_step(
    is_lateral: bool, style: str, activation: Callable[[Array], Array]
) -> Callable[[State, Array], State]:
    """`matmul` leaves products to BLAS, and `sum` to the compiler.

    `lagged` learns from the last step just before the product, so that one pass can do both.
    `in place` is PyTorch's own update by BLAS.
    """

    def times(matrix: Array, vector: Array) -> Array:
        if style in ("matmul", "in place"):
            return (matrix @ vector[:, :, None])[:, :, 0]
        return (matrix * vector[:, None, :]).sum(-1)

    def learned(matrix: Array, target: Array, source: Array) -> Array:
        post, pre = target[:, :, None], source[:, None, :]
        if style == "in place" and is_lateral:
            return matrix.baddbmm_(post, pre, beta=1 - ETA, alpha=ETA)
        if style == "in place":
            return matrix.mul_(1 - OJA_ETA * post * post).baddbmm_(post, pre, alpha=OJA_ETA)
        if is_lateral:
            return (1 - ETA) * matrix + ETA * post * pre
        return (1 - OJA_ETA * post * post) * matrix + OJA_ETA * post * pre

    def learn(w: Array, m: Array, x: Array, y: Array) -> State:
        return learned(w, y, x), learned(m, y, y) if is_lateral else m

    def step(state: State, x: Array) -> State:
        w, m, u, y, last_x = state
        if style == "lagged":
            w, m = learn(w, m, last_x, y)
        if is_lateral:
            u = u + LEAK * (times(w, x) - times(m, y) - u)
            y = activation(u)
        else:
            y = times(w, x)
        if style != "lagged":
            w, m = learn(w, m, x, y)
        return w, m, u, y, x

    return step
