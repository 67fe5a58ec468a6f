"""The fly brain of Shiu et al. in Brian2. A row of `edges` is a source, a target and a count."""

import tempfile
from typing import Any

import brian2
import numpy as np
from brian2 import Hz, ms, mV
from numpy.typing import NDArray

Integers = NDArray[np.int64]
KICK = 250 * 0.275 * mV


def make_network(edges: Integers, size: int, stimulated: Integers, silenced: Integers) -> Any:  # noqa: ANN401
    cells = brian2.NeuronGroup(
        size,
        """dv/dt = (-52 * mV - v + g) / (20 * ms) : volt (unless refractory)
        dg/dt = -g / (5 * ms) : volt (unless refractory)
        period : second (constant)""",
        "exact",
        threshold="v > -45 * mV",
        reset="v = -52 * mV; g = 0 * mV",
        refractory="period",
        name="cells",
    )
    cells.v = -52 * mV
    cells.period = np.where(np.isin(np.arange(size), stimulated), 0, 2.2) * ms
    synapses = brian2.Synapses(cells, cells, "w : volt", on_pre="g_post += w", delay=1.8 * ms)
    synapses.connect(i=edges[:, 0], j=edges[:, 1])
    synapses.w = edges[:, 2] * ~np.isin(edges[:, 0], silenced) * 0.275 * mV
    return brian2.Network(cells, synapses, brian2.SpikeMonitor(cells, name="spikes"))


def add_drive(network: Any, sources: Any, stimulated: Integers) -> None:  # noqa: ANN401
    drive = brian2.Synapses(sources, network["cells"], on_pre="v_post += KICK")
    drive.connect(i=np.arange(len(stimulated)), j=stimulated)
    network.add(sources, drive)


def list_spikes(
    edges: Integers, size: int, kicks: tuple[Integers, Integers], silenced: Integers, steps: int
) -> list[tuple[int, int]]:
    """In float64. `kicks` has cells and steps. Returns each spike's step and cell, in order."""
    brian2.prefs.codegen.target = "numpy"
    stimulated, indices = np.unique(kicks[0], return_inverse=True)
    network = make_network(edges, size, stimulated, silenced)
    sources = brian2.SpikeGeneratorGroup(len(stimulated), indices, kicks[1] * 0.1 * ms)
    add_drive(network, sources, stimulated)
    network.run(steps * 0.1 * ms)
    spikes = network["spikes"]
    return sorted(zip(np.rint(spikes.t_[:] * 1e4).tolist(), spikes.i[:].tolist(), strict=True))


def simulate(edges: Integers, size: int, stimulated: Integers, steps: int) -> tuple[float, float]:
    """Standalone in float32 on one thread. Returns the seconds a step, and the spikes a second."""
    directory = tempfile.TemporaryDirectory()
    brian2.set_device("cpp_standalone", directory=directory.name)
    brian2.prefs.core.default_float_dtype = brian2.float32
    brian2.prefs.devices.cpp_standalone.extra_make_args_unix = []
    network = make_network(edges, size, stimulated, stimulated[:0])
    add_drive(network, brian2.PoissonGroup(len(stimulated), 150 * Hz), stimulated)
    network.run(steps * 0.1 * ms)
    spike_count = int(network["spikes"].num_spikes)
    return brian2.get_device()._last_run_time / steps, spike_count / (steps * 1e-4)
