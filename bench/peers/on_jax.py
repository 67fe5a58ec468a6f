"""JAX, with all steps inside one compiled loop."""

import itertools
from collections.abc import Callable
from functools import cache, partial

import jax
import numpy as np

from peers import Floats, Form, Simulation
from peers.agents_jax import configure
from peers.arrays import RATES, Array, State, initial_state, make_step
from workloads import HOLD, NOISE, Case


@cache  # JAX then compiles once for each shape
def make_run(network: str, style: str, unroll: int, devices: int) -> Callable[..., State]:
    activation = jax.nn.softplus if network == "softplus" else jax.nn.relu
    step = make_step(network != "feedforward", style, activation)

    def run(state: State, patterns: Array, inputs: Array | None) -> State:
        def show_pattern(number: Array, state: State) -> State:
            device = jax.lax.axis_index("device")
            if inputs is None:
                key = jax.random.key(number * devices + device)
                draws = jax.random.normal(key, (HOLD + 1, *state[-1].shape))
                shown = draws[0] + NOISE * draws[1:]
            else:
                shown = inputs.reshape(-1, HOLD, devices, *state[-1].shape)[number, :, device]
            after: State
            after, _ = jax.lax.scan(lambda s, x: (step(s, x), None), state, shown, unroll=unroll)
            return after

        final: State = jax.lax.fori_loop(0, patterns, show_pattern, state)
        return final

    compiled: Callable[..., State]
    compiled = jax.pmap(run, "device", in_axes=(0, None, None), donate_argnums=0)
    return compiled


def simulation(
    case: Case, style: str, unroll: int, devices: int, weights: Floats, inputs: Floats | None
) -> Simulation:
    agents = len(weights)
    run = make_run(case.network, style, unroll, devices)
    state = tuple(
        array.reshape(devices, -1, *array.shape[1:])
        for array in initial_state(case, style, weights)
    )

    def advance(patterns: int) -> None:
        nonlocal state
        state = jax.block_until_ready(run(state, patterns, inputs))

    return Simulation(advance, lambda: np.asarray(state[RATES]).reshape(agents, -1))


def forms(case: Case, device: str, cores: int) -> dict[str, Form]:
    configure(device, cores)
    # XLA splits only large operations over cores, so each core may also take its own agents.
    splits = {1, cores} if device == "cpu" and case.agents % cores == 0 else {1}
    unrolls = (1, 8) if device == "cpu" else (1, 8, 16, 32)
    return {
        f"{style}, unroll {unroll}{', pmap' * (split > 1)}": partial(
            simulation, case, style, unroll, split
        )
        for style, unroll, split in itertools.product(("matmul", "sum", "lagged"), unrolls, splits)
    }
