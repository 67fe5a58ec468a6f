"""A 784-256-10 network in JAX, with vmap over agents, trained on Fashion-MNIST."""

import functools
import gzip
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax import random

from peers.agents_jax import configure, time_compiled
from peers.arrays import Array

Layers: TypeAlias = Any
State: TypeAlias = Any
BATCH, VARIANCE = 32, 100


def read_idx(path: str, header: int, count: int) -> Array:
    with gzip.open(path) as file:
        return jnp.asarray(np.frombuffer(file.read(header + count), np.uint8, offset=header))


def backpropagation(layers: Layers, x: Array, target: Array) -> tuple[Array, Layers]:
    def loss_of(layers: Layers) -> Array:
        w1, b1, w2, b2 = layers
        return -(target * jax.nn.log_softmax(jnp.tanh(x @ w1 + b1) @ w2 + b2)).sum(1).mean()

    loss, slope = jax.value_and_grad(loss_of)(layers)
    return loss, slope


def predictive_coding(layers: Layers, x: Array, target: Array) -> tuple[Array, Layers]:
    w1, b1, w2, b2 = layers
    fed = x @ w1 + b1

    def state_at(u: Array) -> tuple[Array, Array, Array, Array]:
        y = jnp.tanh(u)
        error = (target - y @ w2 - b2) / VARIANCE
        return u, y, error, ((u - fed) ** 2).sum(1) / 2 + VARIANCE * (error**2).sum(1) / 2

    def relax(_: int, carried: State) -> State:
        (u, y, error, energy), stride = carried
        later = state_at(u + stride[:, None] * ((1 - y**2) * (error @ w2.T) - (u - fed)))
        return later, jnp.where(later[3] > energy, stride / 2, stride)

    (u, y, error, _), _ = jax.lax.fori_loop(0, 20, relax, (state_at(fed), jnp.full(BATCH, 0.1)))
    below, above = -VARIANCE * (u - fed) / BATCH, -VARIANCE * error / BATCH
    loss = VARIANCE**2 * (error**2).sum(1).mean() / 2
    return loss, (x.T @ below, below.sum(0), y.T @ above, above.sum(0))


def simulate(
    name: str, rate: float, files: list[str], rows: int, device: str, agents: int, cores: int
) -> tuple[float, float]:
    """The seconds a step of the fastest form over one epoch, and the mean loss."""
    configure(device, cores)
    algorithm, optimiser = name.split(":")
    gradient = backpropagation if algorithm == "backpropagation" else predictive_coding
    images = (read_idx(files[0], 16, 784 * rows).reshape(rows, 784) - 72.94) / 90.02
    targets = jax.nn.one_hot(read_idx(files[1], 8, rows), 10)

    def live(key: Array, images: Array, targets: Array) -> Array:
        def step(state: State, shown: Array) -> tuple[State, Array]:
            layers, moments, count = state
            loss, slope = gradient(layers, images[shown], targets[shown])
            if optimiser == "adam":
                first = jax.tree.map(lambda m, g: m + 0.1 * (g - m), moments[0], slope)
                second = jax.tree.map(lambda v, g: v + 0.001 * (g * g - v), moments[1], slope)
                moments, gain, unbias = (
                    (first, second),
                    1 / (1 - 0.9**count),
                    1 / (1 - 0.999**count),
                )
                slope = jax.tree.map(
                    lambda m, v: gain * m / (jnp.sqrt(v * unbias) + 1e-8), *moments
                )
            layers = jax.tree.map(lambda w, g: w - rate * g, layers, slope)
            return (layers, moments, count + 1), loss

        keys = random.split(key, 3)
        layers = (
            random.normal(keys[0], (784, 256)) * (2 / 1040) ** 0.5,
            jnp.zeros(256),
            random.normal(keys[1], (256, 10)) * (2 / 266) ** 0.5,
            jnp.zeros(10),
        )
        moments = (jax.tree.map(jnp.zeros_like, layers),) * (2 if optimiser == "adam" else 0)
        order = random.permutation(keys[2], rows).reshape(-1, BATCH)
        return jax.lax.scan(step, (layers, moments, 1.0), order)[1].mean()

    def timed(together: bool, devices: int) -> tuple[float, float]:
        def on_device(keys: Array, images: Array, targets: Array) -> Array:
            one = functools.partial(live, images=images, targets=targets)
            return jax.vmap(one)(keys) if together else jax.lax.map(one, keys)

        arguments = random.split(random.key(0), (devices, agents // devices)), images, targets
        seconds, loss = time_compiled(jax.pmap(on_device, in_axes=(0, None, None)), *arguments)
        return seconds / (rows // BATCH), loss

    forms = [(True, 1)] + ([(True, cores), (False, cores)] if device == "cpu" else [])
    return min(timed(*form) for form in forms)
