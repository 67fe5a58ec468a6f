"""GeNN, on one core or on the GPU. Its agents share one graph."""

import functools
import math
import os
import tempfile
import time
from typing import Any, TypeAlias

import numpy as np
import pygenn

from spiking_networks import (
    DEPRESSION,
    DT,
    MAX_WEIGHT,
    POTENTIATION,
    TAU_TRACE,
    Network,
    Population,
    Projection,
)

Group: TypeAlias = Any


def add_population(model: Group, name: str, cell: Population) -> Group:
    leak = math.exp(-DT / cell.tau)
    drive = f"{math.exp(-cell.inputs * cell.input_rate * DT / 1000)}"
    code = f"""for (scalar p = gennrand_uniform(); p > {drive}; p *= gennrand_uniform())
        ie += {cell.input_weight};""" * bool(cell.inputs)
    change, decay = "ie + ii", "ie = 0.0; ii = 0.0;"
    if cell.tau_synapse:
        decays = [math.exp(-DT / tau) for tau in cell.tau_synapse]
        gains = [
            (d - leak) * tau / (tau - cell.tau)
            for d, tau in zip(decays, cell.tau_synapse, strict=True)
        ]
        change = "{} * ie + {} * ii".format(*gains)
        decay = "ie *= {}; ii *= {};".format(*decays)
    kind = pygenn.create_neuron_model(
        name,
        vars=[
            ("v", "scalar"),
            ("ie", "scalar"),
            ("ii", "scalar"),
            ("wait", "int"),
            ("fired", "int"),
        ],
        additional_input_vars=[("excitation", "scalar", 0.0), ("inhibition", "scalar", 0.0)],
        sim_code=f"""{code} ie += excitation; ii += inhibition;
            if (wait > 0) wait--; else v = ({cell.rest}) + {leak} * (v - ({cell.rest})) + {change};
            {decay}""",
        threshold_condition_code=f"v > {cell.threshold}",
        reset_code=f"v = {cell.reset}; wait = {round(cell.refractory / DT)}; fired++;",
    )
    start = pygenn.init_var("Normal", {"mean": cell.start[0], "sd": cell.start[1]})
    values = {"v": start, "ie": 0.0, "ii": 0.0, "wait": 0, "fired": 0}
    return model.add_neuron_population(name, cell.size, kind, {}, values)


def update_of(projection: Projection, longest: int) -> Group:
    if projection.varies:
        steps = projection.delay / DT
        weight = pygenn.init_var(
            "Normal", {"mean": projection.weight, "sd": abs(projection.weight) / 10}
        )
        delay = pygenn.init_var(
            "NormalClipped", {"mean": steps + 0.5, "sd": steps / 2, "min": 0, "max": longest}
        )
        return pygenn.init_weight_update("StaticPulseDendriticDelay", {}, {"g": weight, "d": delay})
    if not projection.plastic:
        return pygenn.init_weight_update("StaticPulseConstantWeight", {"g": projection.weight})
    starts = {"g": projection.weight}, {"before": 0.0}, {"after": 0.0}
    return pygenn.init_weight_update(stdp(), {}, *starts)


@functools.cache  # GeNN keeps no reference to it
def stdp() -> Group:
    decay = math.exp(-DT / TAU_TRACE)
    return pygenn.create_weight_update_model(
        "stdp",
        vars=[("g", "scalar")],
        pre_vars=[("before", "scalar")],
        post_vars=[("after", "scalar")],
        pre_spike_syn_code=f"addToPost(g); g = fmax(0.0, g - {DEPRESSION} * g * after);",
        post_spike_syn_code=f"g += {POTENTIATION} * ({MAX_WEIGHT} - g) * before;",
        pre_spike_code="before += 1.0;",
        post_spike_code="after += 1.0;",
        pre_dynamics_code=f"before *= {decay};",
        post_dynamics_code=f"after *= {decay};",
    )


def simulate(network: Network, steps: int, device: str, agents: int) -> tuple[float, float]:
    """Seconds a step, and the mean rate of all cells in Hz."""
    os.environ["CXXFLAGS"] = "-march=native"
    directory = tempfile.TemporaryDirectory()
    backend = "cuda" if device == "cuda" else "single_threaded_cpu"
    model = pygenn.GeNNModel("float", "peer", backend=backend, optimize_code=True)
    model.dt, model.batch_size, model.fuse_postsynaptic_models = DT, agents, True
    model.default_narrow_sparse_ind_enabled = True
    groups = [add_population(model, f"p{k}", cell) for k, cell in enumerate(network.populations)]
    longest = 60
    for k, projection in enumerate(network.projections):
        synapses = model.add_synapse_population(
            f"s{k}",
            "SPARSE",
            groups[projection.source],
            groups[projection.target],
            update_of(projection, longest),
            pygenn.init_postsynaptic("DeltaCurr"),
            pygenn.init_sparse_connectivity("FixedProbability", {"prob": projection.probability}),
        )
        synapses.post_target_var = "excitation" if projection.weight > 0 else "inhibition"
        if projection.varies:
            synapses.max_dendritic_delay_timesteps = longest + 1
        else:
            synapses.axonal_delay_steps = round(projection.delay / DT)
    model.build(directory.name)
    model.load()
    start = time.perf_counter()
    for _ in range(steps):
        model.step_time()
    for group in groups:
        group.vars["fired"].pull_from_device()
    seconds = time.perf_counter() - start
    fired = np.concatenate([group.vars["fired"].values.ravel() for group in groups])
    return seconds / steps, float(fired.mean()) / (steps * DT / 1000)
