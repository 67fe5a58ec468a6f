"""GeNN. Its synapses run before its neurons, so they learn from the last step and then transmit."""

import math
import os
import tempfile
from functools import partial
from typing import Any, TypeAlias

import numpy as np
import pygenn

from peers import Floats, Form, Simulation
from workloads import ETA, HOLD, LEAK, NOISE, OJA_ETA, Case

Group: TypeAlias = Any


def add_source(model: Group, name: str, size: int, inputs: Floats | None) -> Group:
    """`inputs` is (step, agent, input). The source is one step ahead of the units."""
    draw = f"""
        if (shown % {HOLD} == 0) pattern = gennrand_normal();
        x = pattern + {NOISE} * gennrand_normal();"""
    if inputs is not None:
        draw = f"x = given[(shown % {len(inputs)} * {inputs.shape[1]} + batch) * {size} + id];"
    kind = pygenn.create_neuron_model(
        name,
        vars=[("x", "scalar"), ("last_x", "scalar"), ("pattern", "scalar"), ("shown", "int")],
        extra_global_params=[] if inputs is None else [("given", "scalar*")],
        sim_code="last_x = x; shown++;" + draw,
    )
    first = 0.0 if inputs is None else inputs[0].squeeze()
    source = model.add_neuron_population(
        name, size, kind, {}, {"x": first, "last_x": 0.0, "pattern": 0.0, "shown": 0}
    )
    if inputs is not None:
        source.extra_global_params["given"].set_init_values(inputs.ravel())
    return source


def add_agents(
    model: Group, name: str, case: Case, weights: Floats, inputs: Floats | None
) -> Group:
    agents, size, sources = weights.shape
    rate = "log1p(exp(u))" if case.network == "softplus" else "fmax(u, 0.0)"
    kind = pygenn.create_neuron_model(
        name,
        vars=[("u", "scalar"), ("y", "scalar")],
        sim_code=f"u += {LEAK} * (Isyn - u); y = {rate};" if case.is_lateral else "y = Isyn;",
    )
    units = model.add_neuron_population(name, size, kind, {}, {"u": 0.0, "y": 0.0})

    def connect(label: str, source: Group, last: str, now: str, initial: Floats | float) -> None:
        rule = f"w += {ETA} * (y * last - w);"
        if not case.is_lateral:
            rule = f"w += {OJA_ETA} * y * (last - y * w);"
        synapse = pygenn.create_weight_update_model(
            label,
            vars=[("w", "scalar")],
            pre_neuron_var_refs=[("last", "scalar"), ("now", "scalar")],
            post_neuron_var_refs=[("y", "scalar")],
            synapse_dynamics_code=f"{rule} addToPost({'-' * (source is units)}now * w);",
        )
        update = pygenn.init_weight_update(
            synapse,
            vars={"w": initial},
            pre_var_refs={"last": last, "now": now},
            post_var_refs={"y": "y"},
        )
        current = pygenn.init_postsynaptic("DeltaCurr")
        model.add_synapse_population(name + label, "DENSE", source, units, update, current)

    by_source = weights.transpose(0, 2, 1).reshape(agents, -1).squeeze()
    if case.is_lateral:
        by_source = by_source / np.float32(1 - ETA)  # the first update is only the decay
        connect("M", units, "y", "y", 0.0)
    connect("W", add_source(model, name + "in", sources, inputs), "last_x", "x", by_source)
    return units


def simulation(
    case: Case, device: str, cores: int, weights: Floats, inputs: Floats | None
) -> Simulation:
    directory = tempfile.TemporaryDirectory()
    backend = "cuda" if device == "cuda" else "single_threaded_cpu"
    model = pygenn.GeNNModel("float", "peer", backend=backend, optimize_code=True)
    # The CPU back end has one thread and no batches, so it runs one core's agents side by side.
    agents = len(weights)
    if device == "cpu" and inputs is None:
        agents = math.ceil(agents / cores)
    model.batch_size = batch = agents if device == "cuda" else 1
    steps = None if inputs is None else inputs.reshape(-1, *inputs.shape[2:])
    groups = [
        add_agents(
            model,
            f"agent{first}",
            case,
            weights[first : first + batch],
            None if steps is None else steps[:, first : first + batch],
        )
        for first in range(0, agents, batch)
    ]
    model.build(directory.name)
    model.load()

    def rates() -> Floats:
        for group in groups:
            group.vars["y"].pull_from_device()
        return np.reshape([group.vars["y"].values for group in groups], (agents, -1))

    def advance(patterns: int) -> None:
        for _ in range(patterns * HOLD):
            model.step_time()
        groups[0].vars["y"].pull_from_device()

    return Simulation(advance, rates)


def forms(case: Case, device: str, cores: int) -> dict[str, Form]:
    os.environ["CXXFLAGS"] = "-march=native"
    return {"lagged": partial(simulation, case, device, cores)}
