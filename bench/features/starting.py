"""From nothing to a first result, and compiling. Here a peer's compilation counts."""

import sys
from collections.abc import Iterator
from functools import partial

import jax
import jax.numpy as jnp

from features import Row, Timed, best_of, run_of, write_model
from features.interfaces import Interfaces, output_of
from peers.agents_jax import configure
from peers.arrays import Array
from time_peer import cores

UNITS = 20


def chain_in_jax(layers: int) -> Timed:
    configure("cpu", cores())

    def compiled_anew() -> float:
        def step(_: Array, state: list[tuple[Array, Array]]) -> list[tuple[Array, Array]]:
            later, below = [], jnp.ones(UNITS)
            for w, y in state:
                y += 0.5 * (jnp.tanh(w @ below + 1) - y)
                later.append((w + 1e-3 * y[:, None] * (below - y[:, None] * w), y))
                below = y
            return later

        start = [(jnp.full((UNITS, UNITS), 0.01), jnp.zeros(UNITS))] * layers
        return float(jax.jit(lambda own: jax.lax.fori_loop(0, 10, step, own))(start)[-1][1].mean())

    return best_of(compiled_anew)


def chain_model(layers: int) -> str:
    numbers = range(1, layers + 1)
    populations = {f"p{k}": {"size": UNITS, "state": {"y": 0}} for k in numbers}
    rule = {"weight": 0.01, "use": "oja", "with": {"x": "pre.y"}}
    return write_model(
        10,
        f"mean(p{layers}.y)",
        populations={"p0": {"size": UNITS, "state": {"y": 1}}, **populations},
        projections={f"W{k}": {"from": f"p{k - 1}", "to": f"p{k}", **rule} for k in numbers},
        step=[
            statement
            for k in numbers
            for statement in (f"p{k}.y += 0.5 * (tanh(W{k} @ p{k - 1}.y + 1) - p{k}.y)", f"W{k}")
        ],
    )


def print_first_results(interfaces: Interfaces) -> None:
    """These are whole processes, so they have no other interface."""
    ours = f"import sys; sys.path[0] = {interfaces.packages!r}; import hebbly\n"
    ours += f"hebbly.run({chain_model(1)!r})['measure']"
    theirs = "import jax\njax.jit(lambda x: jax.lax.fori_loop(0, 10, lambda _, y: y / 2, x))(1.0)"
    seconds = [
        best_of(lambda code=code: len(output_of([sys.executable, "-c", code])))[0]  # type: ignore[misc]
        for code in (ours, theirs)
    ]
    cells = " | ".join(f"{1e3 * each:.0f}" for each in seconds)
    print(f"| Import, run and read | | | {cells} | JAX | {seconds[1] / seconds[0]:.2f}x |")


def rows(interfaces: Interfaces) -> Iterator[Row]:
    print_first_results(interfaces)
    for layers in 1, 30, 300:
        task = run_of(chain_model(layers))
        yield Row(f"Compiling, {layers} layers", task, "JAX", partial(chain_in_jax, layers))
