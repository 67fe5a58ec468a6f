"""The studies' main models in JAX. Each gives one agent's start and a stretch of its steps."""

import itertools
from collections.abc import Callable
from typing import Any, TypeAlias

import jax
import jax.numpy as jnp
from jax import random

from peers.agents_jax import configure, fastest_life
from peers.arrays import Array
from workloads import built_in

State: TypeAlias = Any
Step: TypeAlias = Callable[[State, Any], tuple[State, Array]]
Draw: TypeAlias = Callable[[Array], Any]  # the inputs of STRETCH steps
STRETCH = 200


def pattern_separation(key: Array) -> tuple[State, Draw, Step]:
    """The measure is the share of active cells."""
    keys = random.split(key, 3)
    context = random.normal(keys[0], 8)
    context /= jnp.linalg.norm(context)
    zeros, alpha, off_diagonal = jnp.zeros(100), 2.5e-5, 1 - jnp.eye(100)
    weights = random.normal(keys[1], (100, 8)) / 10, jnp.zeros((100, 100))
    start = (*weights, random.normal(keys[2], 100) / 100, zeros + 1, zeros, zeros, zeros, 0.0)

    def step(state: State, x: Array) -> tuple[State, Array]:
        w, m, critic, own, bias, u, y, value = state
        u += 0.05 * (w @ x - u - bias - m @ y)
        y = jax.nn.relu(u) / own
        later = value + 0.05 * (critic @ y - value)
        w += alpha * (jnp.outer(y, x) - w)
        m += alpha * (jnp.outer(y, y) * off_diagonal - m)
        critic += 0.05 * (0.95 * later - value) * y
        own, bias = own + alpha * (y * y - own), bias + alpha * (y - bias)
        return (w, m, critic, own, bias, u, y, later), jnp.mean(y > 0)

    return start, lambda key: context + 0.5 * random.normal(key, (STRETCH, 8)), step


def replay_priors(key: Array) -> tuple[State, Draw, Step]:
    """The small size. The measure is the mean rate."""
    keys, off_diagonal = random.split(key, 5), 1 - jnp.eye(100)
    start = (
        random.normal(keys[0], (100, 100)) / 100,
        random.normal(keys[1], (100, 100)) / 10 * off_diagonal,
        random.uniform(keys[2], (100, 100)) / 10 * off_diagonal,
        random.uniform(keys[3], 100),
        random.uniform(keys[4], 100),
        jnp.ones(100),
        jnp.zeros(100),
    )

    def draw(key: Array) -> tuple[Array, Array]:
        keys = random.split(key, 3)
        shown = jnp.arange(100) // 20 == jnp.maximum(random.randint(keys[0], (), -2, 5), 0)
        chance = jnp.where(jnp.arange(STRETCH)[:, None] < 100, 0.05 * shown, 0.002)
        return random.bernoulli(keys[1], chance), random.uniform(keys[2], (STRETCH, 100))

    def step(state: State, drawn: tuple[Array, Array]) -> tuple[State, Array]:
        w, m, g, x, y, peak, spikes = state
        x, y = x * 14 / 15 + drawn[0], y * 14 / 15 + spikes
        drives = w @ x, m @ y, g @ y
        u = drives[0] + drives[1] - drives[2]
        peak = jnp.maximum(0.9999 * peak, u)
        rate = jax.nn.sigmoid(5 * (3 * u / peak - 1))
        guesses = (jax.nn.sigmoid(5 * (drive - 1)) for drive in drives)
        errors = [2.5e-3 * (1 - guess) * (rate - guess) for guess in guesses]
        w += jnp.outer(errors[0], x)
        m += jnp.outer(errors[1], y) * off_diagonal
        g = jax.nn.relu(g + jnp.outer(errors[2], y)) * off_diagonal
        return (w, m, g, x, y, peak, 1.0 * (drawn[1] < 0.05 * rate)), rate.mean()

    return start, draw, step


def l5_conditioning(key: Array) -> tuple[State, Draw, Step]:
    """The autoencoder, which takes nearly all of the time. The measure is its loss."""
    model = built_in("l5-conditioning/model")
    keys = iter(random.split(key, 13))
    means = jnp.tile(jnp.array(model["data"]["means"], jnp.float32), (125, 1))
    scenes = means + 3.5**0.5 * random.normal(next(keys), means.shape)
    layers = [
        [
            random.uniform(next(keys), shape, minval=-1) / inputs**0.5
            for shape in ((inputs, units), units)
        ]
        for inputs, units in itertools.pairwise((20, 50, 50, 15, 50, 50, 20))
    ]
    zeros = jax.tree.map(jnp.zeros_like, layers)

    def loss_of(layers: State, batch: Array) -> Array:
        y = batch
        for k, (weights, bias) in enumerate(layers):
            y = y @ weights + bias if k in (2, 5) else jax.nn.relu(y @ weights + bias)
        return jnp.mean((y - batch) ** 2)

    def step(state: State, rows: Array) -> tuple[State, Array]:
        layers, first, second, count = state
        loss, slope = jax.value_and_grad(loss_of)(layers, scenes[rows])
        first = jax.tree.map(lambda m, g: m + 0.1 * (g - m), first, slope)
        second = jax.tree.map(lambda v, g: v + 0.001 * (g * g - v), second, slope)
        rate, unbias = 5e-4 / (1 - 0.9**count), 1 / (1 - 0.999**count)
        layers = jax.tree.map(
            lambda w, m, v: w - rate * m / (jnp.sqrt(v * unbias) + 1e-8), layers, first, second
        )
        return (layers, first, second, count + 1), loss

    return (
        (layers, zeros, zeros, 1.0),
        lambda key: random.randint(key, (STRETCH, 64), 0, 1000),
        step,
    )


def simulate(study: str, steps: int, device: str, agents: int, cores: int) -> tuple[float, float]:
    """The seconds a step of the fastest form, and the mean of the measure."""
    configure(device, cores)
    build = {
        "pattern-separation": pattern_separation,
        "replay-priors": replay_priors,
        "l5-conditioning": l5_conditioning,
    }[study]

    def life_of(unroll: int) -> Callable[[Array], Array]:
        def live(key: Array) -> Array:
            start, draw, step = build(key)

            def stretch(state: State, key: Array) -> tuple[State, Array]:
                state, measures = jax.lax.scan(step, state, draw(key), unroll=unroll)
                return state, measures.mean()

            keys = random.split(random.fold_in(key, 1), steps // STRETCH)
            return jax.lax.scan(stretch, start, keys)[1].mean()

        return live

    seconds, measure = fastest_life(life_of, random.split(random.key(0), agents))
    return seconds / steps, measure
