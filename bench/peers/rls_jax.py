"""The network of compare_rls.py in JAX, on a GPU."""

import functools

import jax
import jax.numpy as jnp
from jax import random

from peers.agents_jax import configure, time_compiled
from peers.arrays import Array


def simulate(units: int, steps: int, cores: int, device: str = "cuda") -> tuple[float, float]:
    """The seconds a step of the fastest form, and the mean squared rate."""
    configure(device, cores)

    def advance(state: tuple[Array, ...], step: Array) -> tuple[tuple[Array, ...], Array]:
        weights, inverse, u, r = state
        u += 0.1 * (weights @ r - u)
        r = jnp.tanh(u)
        error = 0.8 * jnp.sin(0.05 * step + jnp.arange(units)) - r
        gain = inverse @ r
        scaled_gain = gain / (1 + gain @ r)
        weights += jnp.outer(error, scaled_gain)
        return (weights, inverse - jnp.outer(gain, scaled_gain), u, r), jnp.mean(r**2)

    def train(state: tuple[Array, ...], unroll: int) -> Array:
        return jax.lax.scan(advance, state, jnp.arange(steps), unroll=unroll)[1]

    keys = random.split(random.key(0))
    weights = 1.5 * random.normal(keys[0], (units, units)) / units**0.5
    start = weights, jnp.eye(units) * (10 / units), random.normal(keys[1], units), jnp.zeros(units)
    seconds, measure = min(
        time_compiled(jax.jit(functools.partial(train, unroll=unroll)), start) for unroll in (1, 4)
    )
    return seconds / steps, measure
