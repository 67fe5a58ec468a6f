"""BrainPy, with its event-driven sparse product and all steps inside one compiled loop."""

import itertools
import math
import time

import brainpy as bp
import brainpy.math as bm
import jax
import numpy as np

from spiking_networks import DT, Network


class CurrentBasedNetwork(bp.DynamicalSystem):  # type: ignore[misc]
    """All cells are in one group, and each source population has one projection onto it."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        cell = network.populations[0]
        assert cell.tau_synapse is not None
        ends = [0, *itertools.accumulate(population.size for population in network.populations)]
        self.cells = bp.dyn.LifRef(
            ends[-1],
            V_rest=cell.rest,
            V_th=cell.threshold,
            V_reset=cell.reset,
            tau=cell.tau,
            tau_ref=cell.refractory,
            V_initializer=bp.init.Normal(*cell.start),
        )
        self.sources = [slice(first, end) for first, end in itertools.pairwise(ends)]
        self.decays = [math.exp(-DT / tau) for tau in cell.tau_synapse]
        self.currents = bm.var_list([bm.Variable(ends[-1]) for _ in self.sources])
        by_source = {projection.source: projection for projection in network.projections}
        self.projections = [
            bp.dnn.EventCSRLinear(
                bp.conn.FixedProb(
                    projection.probability, pre=network.populations[source].size, post=ends[-1]
                ),
                projection.weight,
            )
            for source, projection in sorted(by_source.items())
        ]
        self.spike_counts = bm.Variable(ends[-1])

    def update(self) -> None:
        spikes = self.cells(sum(current.value for current in self.currents))
        self.spike_counts.value += spikes
        for current, decay, projection, sources in zip(
            self.currents, self.decays, self.projections, self.sources, strict=True
        ):
            current.value = decay * current.value + projection(spikes[sources])


def simulate(network: Network, steps: int, device: str, agents: int) -> tuple[float, float]:
    """Seconds a step, and the mean rate of all cells in Hz. The agents would run one by one."""
    jax.config.update("jax_platforms", device)
    bm.set_dt(DT)
    model = CurrentBasedNetwork(network)
    run = bm.jit(lambda indices: bm.for_loop(model.step_run, indices))
    run(np.arange(steps))
    before = float(model.spike_counts.value.mean())
    start = time.perf_counter()
    run(np.arange(steps, 2 * steps))
    spike_count = float(model.spike_counts.value.mean()) - before
    return agents * (time.perf_counter() - start) / steps, spike_count / (steps * DT / 1000)
