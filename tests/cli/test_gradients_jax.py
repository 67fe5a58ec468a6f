"""The models in tests/models/gradients, written again in JAX and differentiated there."""

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from conftest import ROOT

import hebbly

jax.config.update("jax_enable_x64", True)


def surrogate(x, width):
    smooth = x / (width + abs(x)) / 2
    return (x > 0) + smooth - jax.lax.stop_gradient(smooth)


def run_steps(step, state, count):
    return jax.lax.scan(lambda state, k: (step(state, k), None), state, jnp.arange(count * 1.0))[0]


def get_rate_loss(J, net_bias, net_u, tau=0.004):
    index = jnp.arange(13)
    weights = abs(J) * jnp.where(index < 9, 1, -2) * (1 - jnp.eye(13))

    def step(state, k):
        u, loss = state
        u += (1 - jnp.exp(-0.001 / tau)) * (
            weights @ jnp.tanh(u) + net_bias + jnp.sin(k + index) - u
        )
        return u, loss + ((u - jax.lax.stop_gradient(u.max())) ** 2).mean() + jnp.linalg.norm(u)

    return run_steps(step, (net_u, 0.0), 150)[1]


def get_spiking_loss(R, cells_v, cells_threshold=0.02):
    index = jnp.arange(11)

    def step(state, k):
        v, spikes, last, loss = state  # spikes[n] is from n + 1 steps ago
        v += R @ spikes[3]
        v += (1 - jnp.exp(-1 / 20)) * ((22 + index) * 0.001 - v)
        v = jnp.where(k - last <= 2, 0.01, v)
        spike = surrogate(v - cells_threshold, 0.002)
        has_fired = v > cells_threshold
        spikes = jnp.concatenate([spike[None], spikes[:3]])
        loss += (spike * jnp.cos(index + k / 9)).sum()
        return jnp.where(has_fired, 0.01, v), spikes, jnp.where(has_fired, k, last), loss

    return run_steps(step, (cells_v, jnp.zeros((4, 11)), jnp.full(11, -99.0), 0.0), 60)[3]


def get_plastic_loss(W, eta=0.05, decay=0.8):
    def step(state, k):
        W = state[0]
        x = jnp.sin(k * (1 + jnp.arange(7)) / 3)
        y = jax.nn.softplus(W @ x)[:, None]
        return jnp.clip(W + eta * y * (x - decay * y * W), -0.4, 0.4), y[:, 0]

    W, y = run_steps(step, (W, jnp.zeros(5)), 37)
    return (W**2).sum() + y.cumsum().sum()


def get_batch_loss(W, C, b_bias):
    def get_sample_loss(sample):
        def step(state, k):
            v, spikes, last, score = state
            x = jnp.cos(jnp.arange(6) * (1 + sample) + k / 4)
            v = jnp.where(k - last <= 2, 0, 0.9 * v + b_bias + W @ x)
            later = jnp.stack([surrogate(v - 1, 0.5), spikes[0]])
            return v, later, jnp.where(v > 1, k, last), score + C @ spikes[1]

        start = jnp.zeros(9), jnp.zeros((2, 9)), jnp.full(9, -99.0), jnp.zeros(3)
        return -jax.nn.log_softmax(run_steps(step, start, 20)[3])[sample % 3]

    return jax.vmap(get_sample_loss)(jnp.arange(5)).mean()


def get_phases_loss(p_v, gain=0.7, tau=0.006, s=0.3):
    memory = [jnp.zeros(4)] * 3
    for k in range(13):
        drive = (2 if k < 8 else 1) * gain * memory[(k + 1) % 3] + s
        p_v = drive + (p_v - drive) * jnp.exp(-0.001 / tau)
        if k % 2 == 0:
            memory[k % 3] = jnp.tanh(jnp.roll(p_v, -1))
        else:
            s = jnp.sin(jnp.sin(s + p_v.mean()) + p_v.mean())
        if k in (3, 7):
            s *= 2 * gain
    return s + (p_v**2).sum()


LOSSES = {
    "rate": get_rate_loss,
    "spiking": get_spiking_loss,
    "plastic": get_plastic_loss,
    "batch": get_batch_loss,
    "phases": get_phases_loss,
}


@pytest.mark.parametrize("name", LOSSES)
def test_the_gradient_equals_that_of_jax_on_every_schedule_and_in_every_mode(name):
    model = hebbly.Model.load(ROOT / "tests/models/gradients" / f"{name}.json")
    loss = LOSSES[name]
    names = loss.__code__.co_varnames[: loss.__code__.co_argcount]
    arguments = dict(zip(names[::-1], (loss.__defaults__ or ())[::-1], strict=False))
    results = [
        hebbly.run(model, precision="f64", schedule=schedule)
        for schedule in ("auto", "streaming", "resident", "deferred")
    ]
    for mode in ("reverse", "snapshots"):
        model["protocol"][1]["gradient"]["mode"] = mode
        results.append(hebbly.run(model, precision="f64"))
    arguments |= {key: results[0][key].values[0, 0] for key in names if key not in arguments}
    expected = jax.jit(jax.grad(lambda values: loss(**values)))(arguments)
    for result in results:
        for record in (record for record in result if record.startswith("grad_")):
            derivative = np.asarray(expected[record.removeprefix("grad_")])
            scale = abs(derivative).max()
            assert scale > 1e-4, record
            np.testing.assert_allclose(result[record].values[0, 0], derivative, 0, 1e-9 * scale)
