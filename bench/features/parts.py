"""Every rule and neuron, settling loops, float64, sweeps and closed loops."""

import json
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

from features import Row, Task, Timed, best_of, run_of, write_model
from features.interfaces import Interfaces
from peers import Floats, parts_jax
from peers.agents_jax import configure
from peers.arrays import Array
from time_peer import cores, in_own_process
from workloads import built_in

# Inputs, units, steps and agents.
RULE_SIZES = [(90, 70, 10_000, 12), (1100, 1700, 400, 2)]
# Units, steps and agents.
NEURON_SIZES = [(150, 40_000, 12), (70_000, 1500, 2)]
BINDINGS = {"three_factor": "modulator", "three_factor_trace": "modulator"}
BINDINGS |= {"rescorla_wagner": "outcome", "td_lambda": "reward"}
# What the drive is bound to, and in which unit.
INPUTS = {
    "lif_delta": ("drive", "60 mV"),
    "lif_current": ("current", "300 pA"),
    "lif_conductance": ("current", "300 pA"),
    "adex": ("current", "2 nA"),
    "izhikevich": ("input", "20"),
    "hodgkin_huxley": ("current", "3 nA"),
    "poisson": ("rate", "100 Hz"),
    "gcamp6s": ("rate", "10 Hz"),
}
FIRST_WEIGHTS = "(7 * post(index) + 3 * pre(index)) % 11"


def write_patterns(inputs: int) -> Floats:
    drawn = np.random.default_rng(0).uniform(-1, 1, (53, inputs))
    patterns: Floats = (drawn / inputs**0.5).astype(np.float32)
    np.save("patterns.npy", patterns)
    return patterns


def rule_model(rule: str, inputs: int, units: int, steps: int) -> str:
    first = f"{FIRST_WEIGHTS} / {4 * inputs}"
    bound = {BINDINGS[rule]: 1} if rule in BINDINGS else {}
    return write_model(
        steps,
        f"mean(abs(W - {first})) * sqrt(mean(b.sum))",
        data={"patterns": "patterns.npy"},
        populations={
            "a": {"size": inputs, "state": {"x": 0}},
            "b": {"size": units, "state": {"u": 0, "y": 0, "error": 0, "sum": 0}},
        },
        projections={"W": {"from": "a", "to": "b", "weight": first, "use": rule, "with": bound}},
        step=[
            "a.x = patterns[step % rows(patterns)]",
            "b.u = W @ a.x",
            "b.y = clip(size(a) * b.u, -1, 1) / sqrt(size(b))",
            "b.error = -b.y",
            "b.sum += b.u^2",
            "W",
        ],
    )


def rules() -> Iterator[Row]:
    for rule, wide in [*((rule, False) for rule in parts_jax.RULES), ("oja", True), ("adam", True)]:
        for inputs, units, steps, agents in RULE_SIZES:
            patterns = write_patterns(inputs)
            model = rule_model(rule, inputs, units, steps)
            yield Row(
                f"`{rule}`{' in float64' * wide}, {inputs} x {units} x {agents}",
                run_of(model, agents=agents, precision="f64" if wide else "f32"),
                "JAX",
                partial(parts_jax.time_rule, rule, patterns, units, steps, agents, wide),
            )


def sensor_constants(name: str) -> dict[str, float]:
    """In ms."""
    found = {"slow_decay": 1000.0, "slow_share": 0.0}
    given = built_in(f"sensors/{name}")["parameters"]
    for key, value in given.items():
        number, _, unit = str(value).partition(" ")
        found[key] = float(number) * (1000 if unit == "s" else 1)
    return found


def neuron_model(name: str, units: int, dt: float, steps: int) -> str:
    parameter, scale = INPUTS.get(name, ("input", "1"))
    bound = {parameter: f"{scale} * (0.7 + 0.1 * (step % 7)) * p.level"}
    bound |= {"k": f"{units // 20}"} if name == "k_winners" else {}
    output = "dff" if name == "gcamp6s" else "spike" if name in INPUTS else "y"
    state = {"level": f"(index * 37 % {units} + 1) / {units}", "sum": 0}
    return write_model(
        steps,
        f"mean(p.sum + p.{output})",
        dt=f"{dt} ms",
        populations={"p": {"size": units, "state": state, "use": name, "with": bound}},
        step=["p", f"p.sum += p.{output}"],
    )


def neurons() -> Iterator[Row]:
    for name in parts_jax.NEURONS:
        dt = 0.02 if name == "hodgkin_huxley" else 0.1
        constants = sensor_constants(name) if name == "gcamp6s" else {}
        for units, steps, agents in NEURON_SIZES:
            yield Row(
                f"`{name}`, {units} x {agents}",
                run_of(neuron_model(name, units, dt, steps), agents=agents),
                "JAX",
                partial(parts_jax.time_neuron, name, constants, units, dt, steps, agents),
                tolerance=0.05,
            )


def in_brian2(*arguments: object) -> Timed:
    from peers.plasticity_brian2 import simulate

    return in_own_process(simulate, *arguments)


def spike_rules() -> Iterator[Row]:
    for rule in ("stdp", "inhibitory_stdp", "triplet_stdp", "dopamine_stdp", "short_term"):
        bound = {"high": 1} | ({"dopamine": 0.1} if rule == "dopamine_stdp" else {})
        sent = "W.pre.release" if rule == "short_term" else "a.spike"
        for sources, targets, chance, steps in (300, 90, 0.3, 50_000), (7000, 5000, 0.07, 3000):
            projection = {"from": "a", "to": "b", "connect": {"probability": chance}, "weight": 0.5}
            projection |= {"use": rule, "with": {} if rule == "short_term" else bound}
            model = write_model(
                steps,
                "mean(b.v)",
                dt="0.1 ms",
                populations={
                    "a": {"size": sources, "use": "poisson"},
                    "b": {"size": targets, "use": "poisson", "state": {"v": 0}},
                },
                projections={"W": projection},
                step=["a", "b", "W", f"b.v += W @ {sent}"],
            )
            yield Row(
                f"`{rule}`, {sources} x {targets}, one core",
                run_of(model, threads=1),
                "Brian2",
                partial(in_brian2, rule, sources, targets, chance, steps),
                tolerance=0.1,
            )


def settling() -> Iterator[Row]:
    for units, steps, agents in (45, 2000, 12), (1300, 60, 2):
        patterns = write_patterns(units)
        settle = ["p.change = 0.3 * (p.x + W @ tanh(p.u) - p.u)", "p.u += p.change"]
        weight = f"({FIRST_WEIGHTS} - 4) / {6 * units}"
        model = write_model(
            steps,
            "mean(p.sum)",
            data={"patterns": "patterns.npy"},
            populations={"p": {"size": units, "state": {"x": 0, "u": 0, "change": 0, "sum": 0}}},
            projections={"W": {"from": "p", "to": "p", "weight": weight}},
            step=[
                "p.x = patterns[step % rows(patterns)]",
                {"repeat": 1000, "until": "max_of(abs(p.change)) < 1e-5", "do": settle},
                "p.sum += p.u^2",
            ],
        )
        peer = partial(parts_jax.time_settling, patterns, steps, agents)
        yield Row(f"Settling, {units} x {agents}", run_of(model, agents=agents), "JAX", peer)


def sweeps() -> Iterator[Row]:
    """The conditions are alike, so that the peer of one serves for all."""
    for side, steps in (4, 5000), (70, 100):
        patterns = write_patterns(23)
        model = json.loads(Path(rule_model("oja", 23, 17, steps)).read_text())
        model["parameters"] = {"first": 0, "second": 0}
        model["projections"]["W"]["with"] = {"rate": "0.001 + first + second"}
        values = [f"{k}e-12" for k in range(side)]
        yield Row(
            f"A sweep of {side} x {side}",
            run_of(write_model(steps, "", **model), sweep={"first": values, "second": values}),
            "JAX",
            partial(parts_jax.time_rule, "oja", patterns, 17, steps, side * side),
        )


def loop_in_jax(units: int, steps: int) -> Timed:
    configure("cpu", cores())
    w = jnp.full((units, units), 0.5 / units)

    def update(w: Array, x: Array) -> tuple[Array, Array]:
        y = jnp.tanh(w @ x + 1)
        return w + 1e-6 * jnp.outer(y, x), y

    step = jax.jit(update)

    def loop() -> float:
        own, x = w, np.zeros(units, np.float32)
        for _ in range(steps):
            own, y = step(own, x)
            x = np.array(y)
        return float(x.mean())

    step(w, np.zeros(units, np.float32))
    return best_of(loop)


def closed_loops() -> Iterator[Row]:
    for units, steps in (30, 5000), (900, 1000):
        model = write_model(
            steps,
            "mean(p.y)",
            populations={"p": {"size": units, "state": {"x": 0, "y": 0}}},
            projections={"W": {"from": "p", "to": "p", "weight": 0.5 / units}},
            step=["p.y = tanh(W @ p.x + 1)", "W += 1e-6 * post.y * pre.x"],
            record={"measure": {"of": "mean(p.y)", "at": "end"}, "y": {"of": "p.y"}},
        )
        task = Task("loop", [model, "p.y", "p.x"], {"out": "result.h5"})
        yield Row(f"A closed loop, {units}", task, "JAX", partial(loop_in_jax, units, steps))


def rows(_: Interfaces) -> Iterator[Row]:
    for kind in rules, neurons, spike_rules, settling, sweeps, closed_loops:
        yield from kind()
