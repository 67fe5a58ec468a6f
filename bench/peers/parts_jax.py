"""The library's rate rules and neurons in JAX, with their default parameters and a dt of 1 ms."""

import math
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

from peers.agents_jax import configure, fastest_life
from peers.arrays import Array
from time_peer import cores

State = dict[str, Any]
RATE = 1e-3


def time_steps(
    start: Callable[[Array], State],
    step: Callable[[State, Array], State],
    measure: Callable[[State], Array],
    steps: int,
    each: Array,
) -> tuple[float, float]:
    """`start` takes an agent's entry of `each`, and `step` gives the entries that change."""
    configure("cpu", cores())

    def life_of(unroll: int) -> Callable[[Array], Array]:
        def advance(number: Array, state: State) -> State:
            return state | step(state, number)

        return lambda own: measure(jax.lax.fori_loop(0, steps, advance, start(own), unroll=unroll))

    return fastest_life(life_of, each)


def hebbian(s: State, post: Array, pre: Array, /, **more: Array) -> State:
    return {"w": s["w"] + jnp.outer(post, pre), **more}


def bcm(s: State, x: Array, u: Array, y: Array) -> State:
    threshold = s["post"] + 0.01 * (y * y - s["post"])
    return hebbian(s, RATE * y * (y - threshold), x, post=threshold)


def trace_rule(s: State, x: Array, u: Array, y: Array) -> State:
    trace = math.exp(-1e-3) * s["first"] + jnp.outer(y, x)
    return {"w": s["w"] + RATE * trace, "first": trace}


def dendritic(s: State, x: Array, u: Array, y: Array) -> State:
    guess = jax.nn.sigmoid(5 * (u - 1))
    return hebbian(s, 5 * RATE * (1 - guess) * (y - guess), x)


def td_lambda(s: State, x: Array, u: Array, y: Array) -> State:
    trace = 0.76 * s["trace"] + s["pre"]
    return hebbian(s, 0.01 * (1 + s["w"] @ (0.95 * x - s["pre"])), trace, pre=x, trace=trace)


def adam(s: State, x: Array, u: Array, y: Array) -> State:
    slope, count = jnp.outer(y, x), s["count"] + 1
    first = s["first"] + 0.1 * (slope - s["first"])
    second = s["second"] + 0.001 * (slope * slope - s["second"])
    rate, unbias = RATE / (1 - 0.9**count), 1 / (1 - 0.999**count)
    w = s["w"] - rate * first / (jnp.sqrt(second * unbias) + 1e-8)
    return {"w": w, "first": first, "second": second, "count": count}


RULES: dict[str, Callable[[State, Array, Array, Array], State]] = {
    "hebb": lambda s, x, u, y: hebbian(s, RATE * y, x),
    "hebb_decay": lambda s, x, u, y: {"w": (1 - RATE) * s["w"] + jnp.outer(RATE * y, x)},
    "anti_hebb": lambda s, x, u, y: hebbian(s, -RATE * y, x),
    "oja": lambda s, x, u, y: {"w": (1 - RATE * y * y)[:, None] * s["w"] + jnp.outer(RATE * y, x)},
    "sanger": lambda s, x, u, y: {
        "w": s["w"] + RATE * y[:, None] * (x - jnp.cumsum(y[:, None] * s["w"], 0))
    },
    "bcm": bcm,
    "three_factor": lambda s, x, u, y: hebbian(s, RATE * y, x),
    "three_factor_trace": trace_rule,
    "rate_stdp": lambda s, x, u, y: hebbian(s, RATE * (y - s["post"]), x, post=y),
    "synaptic_scaling": lambda s, x, u, y: {"w": s["w"] * (0.99 + 0.01 / s["w"].sum(1))[:, None]},
    "dendritic_prediction": dendritic,
    "rescorla_wagner": lambda s, x, u, y: hebbian(s, 0.01 * (1 - u), x),
    "td_lambda": td_lambda,
    "gradient_descent": lambda s, x, u, y: hebbian(s, -0.01 * y, x),
    "adam": adam,
}


def time_rule(
    rule: str, patterns: Array, units: int, steps: int, agents: int, wide: bool = False
) -> tuple[float, float]:
    inputs = patterns.shape[1]
    configure("cpu", cores())

    def first_weights() -> Array:
        return (7 * jnp.arange(units)[:, None] + 3 * jnp.arange(inputs)) % 11 / (4.0 * inputs)

    def start(zero: Array) -> State:
        w = first_weights() + zero
        pre, post = jnp.zeros(inputs), jnp.zeros(units)
        traces = {"pre": pre, "trace": pre, "post": post, "sum": post, "count": zero}
        return {"w": w, "first": 0 * w, "second": 0 * w, **traces}

    def step(s: State, number: Array) -> State:
        x = jnp.asarray(patterns, s["w"].dtype)[number % len(patterns)]
        u = s["w"] @ x
        return RULES[rule](s, x, u, jnp.clip(inputs * u, -1, 1) / units**0.5) | {
            "sum": s["sum"] + u * u
        }

    def measure(s: State) -> Array:
        return jnp.abs(s["w"] - first_weights()).mean() * jnp.sqrt(s["sum"].mean())

    with jax.enable_x64(wide):
        return time_steps(start, step, measure, steps, jnp.zeros(agents))


def fired(s: State, v: Array, threshold: float, reset: float, wait: int) -> State:
    v = jnp.where(s["age"] <= wait, reset, v)
    spike = v > threshold
    age = jnp.where(spike, 1, s["age"] + 1)
    return {"v": jnp.where(spike, reset, v), "age": age, "y": 1.0 * spike}


def lif_current(s: State, drive: Array, dt: float) -> State:
    """In mV, with currents as R I."""
    leak, fast, slow = (math.exp(-dt / tau) for tau in (20, 5, 10))
    synaptic = (leak - fast) / 3 * s["a"] + (leak - slow) * s["b"]
    v = leak * s["v"] + (1 - leak) * (30 * drive - 60) + synaptic
    return fired(s, v, -50, -60, 50) | {"a": fast * s["a"], "b": slow * s["b"]}


def lif_conductance(s: State, drive: Array, dt: float) -> State:
    total = 10 + s["a"] + s["b"]
    goal = (-600 - 80 * s["b"] + 300 * drive) / total
    decayed = {"a": math.exp(-dt / 5) * s["a"], "b": math.exp(-dt / 10) * s["b"]}
    return fired(s, goal + (s["v"] - goal) * jnp.exp(-dt / 200 * total), -50, -60, 50) | decayed


def adex(s: State, drive: Array, dt: float) -> State:
    v, w = s["v"], s["a"]
    later = v + dt / 281 * (30 * (-70.6 - v + 2 * jnp.exp((v + 50.4) / 2)) - w + 2000 * drive)
    spike = later > 0
    w += dt / 144 * (4 * (v + 70.6) - w) + 80.5 * spike
    return {"v": jnp.where(spike, -70.6, later), "a": w, "y": 1.0 * spike}


def izhikevich(s: State, drive: Array, dt: float) -> State:
    v, u = s["v"], s["a"]
    for _ in range(2):
        v += dt / 2 * (0.04 * v * v + 5 * v + 140 - u + 20 * drive)
    u += dt * 0.02 * (0.2 * v - u)
    return {"v": jnp.where(v >= 30, -65, v), "a": u + 8 * (v >= 30), "y": 1.0 * (v >= 30)}


def hodgkin_huxley(s: State, drive: Array, dt: float) -> State:
    def over_exprel(x: Array) -> Array:
        return jnp.where(x == 0, 1, x / jnp.expm1(x))

    def relaxed(value: Array, gain: Array, rate: Array) -> Array:
        return gain / rate + (value - gain / rate) * jnp.exp(-dt * rate)

    v = s["v"]
    rates = {
        "a": (over_exprel(-(v + 40) / 10), 4 * jnp.exp(-(v + 65) / 18)),
        "b": (0.07 * jnp.exp(-(v + 65) / 20), jax.nn.sigmoid((v + 35) / 10)),
        "c": (0.1 * over_exprel(-(v + 55) / 10), 0.125 * jnp.exp(-(v + 65) / 80)),
    }
    gates = {name: relaxed(s[name], up, up + down) for name, (up, down) in rates.items()}
    sodium, potassium = 120 * gates["a"] ** 3 * gates["b"], 36 * gates["c"] ** 4
    pull = 50 * sodium - 77 * potassium - 0.3 * 54.387 + 30 * drive
    later = relaxed(v, pull, sodium + potassium + 0.3)
    return gates | {"v": later, "y": 1.0 * ((later > 0) & (v <= 0))}


def poisson(s: State, drive: Array, dt: float) -> State:
    """One draw against the rate, as is usual, which leaves out two spikes in one step."""
    key, own = jax.random.split(s["key"])
    return {"key": key, "y": 1.0 * jax.random.bernoulli(own, 0.1 * dt * drive)}


def adaptive_sigmoid(s: State, drive: Array, dt: float) -> State:
    peak = jnp.maximum(jnp.maximum((1 - dt / 1e4) * s["a"], drive), 1e-6)
    return {"a": peak, "y": jax.nn.sigmoid(5 * (3 * drive / peak - 1))}


def k_winners(s: State, drive: Array, dt: float) -> State:
    values, places = jax.lax.top_k(drive, len(drive) // 20)
    return {"y": jnp.zeros_like(drive).at[places].set(values)}


def leaky_rate(s: State, drive: Array, dt: float) -> State:
    u = s["v"] + (1 - math.exp(-dt / 10)) * (drive - s["v"])
    return {"v": u, "y": jax.nn.relu(u)}


def lif_delta(s: State, drive: Array, dt: float) -> State:
    return fired(s, s["v"] + (1 - math.exp(-dt / 20)) * (60 * drive - s["v"]), 20, 10, 20)


def gcamp6s(s: State, drive: Array, dt: float) -> State:
    """The constants are the part's."""
    rates = [1 / s["decay"], 1 / s["decay"] + 1 / s["rise"]]
    rates += [1 / s["slow_decay"], 1 / s["slow_decay"] + 1 / s["rise"]]
    pools = {
        name: s[name] - (0.01 * drive / rate - s[name]) * jnp.expm1(-dt * rate)
        for name, rate in zip("vabc", rates, strict=True)
    }
    calcium = pools["v"] - pools["a"] + s["slow_share"] * (pools["b"] - pools["c"])
    bright = jax.nn.sigmoid(s["steepness"] * (calcium - s["midpoint"]))
    return pools | {"y": s["ceiling"] * (bright - jax.nn.sigmoid(-s["steepness"] * s["midpoint"]))}


# Each with the values that do not start at 0.
NEURONS: dict[str, tuple[Callable[[State, Array, float], State], dict[str, float]]] = {
    "linear": (lambda s, drive, dt: {"y": drive}, {}),
    "leaky_rate": (leaky_rate, {}),
    "adaptive_sigmoid": (adaptive_sigmoid, {"a": 1}),
    "k_winners": (k_winners, {}),
    "lif_delta": (lif_delta, {}),
    "lif_current": (lif_current, {"v": -60}),
    "lif_conductance": (lif_conductance, {"v": -60}),
    "adex": (adex, {"v": -70.6}),
    "izhikevich": (izhikevich, {"v": -65, "a": -13}),
    "hodgkin_huxley": (hodgkin_huxley, {"v": -65, "a": 0.0529, "b": 0.5961, "c": 0.3177}),
    "poisson": (poisson, {}),
    "gcamp6s": (gcamp6s, {}),
}


def time_neuron(
    name: str, constants: State, units: int, dt: float, steps: int, agents: int
) -> tuple[float, float]:
    advance, values = NEURONS[name]

    def start(agent: Array) -> State:
        state = {key: jnp.full(units, values.get(key, 0.0) + 0.0 * agent) for key in "vabcy"}
        level = (jnp.arange(units) * 37 % units + 1) / units + 0.0 * agent
        own = {"age": jnp.full(units, 1e6), "key": jax.random.key(agent), "level": level}
        return state | own | {"sum": jnp.zeros(units)}

    def step(s: State, number: Array) -> State:
        changed = advance(s | constants, s["level"] * (0.7 + 0.1 * (number % 7)), dt)
        return changed | {"sum": s["sum"] + changed["y"]}

    configure("cpu", cores())
    return time_steps(start, step, lambda s: (s["sum"] + s["y"]).mean(), steps, jnp.arange(agents))


def time_settling(patterns: Array, steps: int, agents: int) -> tuple[float, float]:
    units = patterns.shape[1]

    def start(zero: Array) -> State:
        w = ((7 * jnp.arange(units)[:, None] + 3 * jnp.arange(units)) % 11 - 4) / (6 * units) + zero
        return {"w": w, "u": jnp.zeros(units), "sum": jnp.zeros(units)}

    def step(s: State, number: Array) -> State:
        x = jnp.asarray(patterns)[number % len(patterns)]

        def once(now: tuple[Array, Array]) -> tuple[Array, Array]:
            change = 0.3 * (x + s["w"] @ jnp.tanh(now[0]) - now[0])
            return now[0] + change, jnp.abs(change).max()

        u = jax.lax.while_loop(lambda now: now[1] >= 1e-5, once, (s["u"], 1.0))[0]
        return {"u": u, "sum": s["sum"] + u * u}

    configure("cpu", cores())
    return time_steps(start, step, lambda s: s["sum"].mean(), steps, jnp.zeros(agents))
