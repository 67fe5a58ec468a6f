"""Trains the networks of compare_gradients.py in JAX."""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax import random

from peers.agents_jax import configure, fastest_life
from peers.arrays import Array


def surrogate(x: Array) -> Array:
    smooth = x / (0.5 + abs(x)) / 2
    return (x > 0) + smooth - jax.lax.stop_gradient(smooth)


def simulate(
    units: int,
    batch: int,
    is_spiking: bool,
    updates: int,
    steps: int,
    device: str,
    agents: int,
    cores: int,
) -> tuple[float, float]:
    """The seconds a step of the fastest form, and the mean cost of the last trial."""
    configure(device, cores)
    samples = jnp.arange(batch)
    gains = (1 + samples / 32)[:, None]

    def get_loss(weights: Array, inputs: Array, unroll: int) -> tuple[Array, Array]:
        def step(state: tuple[Array, Array, Array], row: Array) -> tuple[Array, None]:
            u, spike, cost = state
            if is_spiking:
                u = jnp.where(u > 1, 0, 0.9 * u) + spike @ weights + 0.3 * row * gains
                spike = surrogate(u - 1)
                return (u, spike, cost + spike), None
            r = jnp.tanh(u)
            return (u + 0.1 * (r @ weights + row * gains - u), spike, cost + r**2), None

        cost = jax.lax.scan(step, (jnp.zeros((batch, units)),) * 3, inputs, unroll=unroll)[0][2]
        if is_spiking:
            return -jax.nn.log_softmax(cost[:, :10] / 20)[samples, samples % 10].mean(), cost.mean()
        return cost.mean() / steps, cost.mean()

    def get_training(unroll: int) -> Callable[[Array], Array]:
        def train(key: Array) -> Array:
            keys = random.split(key)
            inputs = random.normal(keys[0], (steps, units))
            start = (0.3 if is_spiking else 0.8) * random.normal(keys[1], (units, units))

            def update(weights: Array, _: None) -> tuple[Array, Array]:
                gradient, cost = jax.grad(get_loss, has_aux=True)(weights, inputs, unroll)
                return weights - 0.001 * gradient, cost

            return jax.lax.scan(update, start / units**0.5, length=updates)[1][-1]

        return train

    seconds, cost = fastest_life(get_training, random.split(random.key(0), agents))
    return seconds / (updates * steps), cost
