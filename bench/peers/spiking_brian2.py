"""Brian2's C++ standalone mode, on one core, with all cells in one group."""

import itertools
import tempfile

import brian2
from brian2 import Hz, ms

from spiking_networks import DEPRESSION, DT, MAX_WEIGHT, POTENTIATION, TAU_TRACE, Network


def simulate(network: Network, steps: int, device: str, agents: int) -> tuple[float, float]:
    """Seconds a step, and the mean rate of all cells in Hz."""
    directory = tempfile.TemporaryDirectory()
    brian2.set_device("cpp_standalone", directory=directory.name)
    brian2.prefs.core.default_float_dtype = brian2.float32
    brian2.defaultclock.dt = DT * ms
    cell = network.populations[0]
    equations = f"dv/dt = ({cell.rest} - v) / ({cell.tau} * ms) : 1 (unless refractory)"
    if cell.tau_synapse:
        equations = equations.replace("- v", "- v + ie + ii")
        for name, tau in zip(("ie", "ii"), cell.tau_synapse, strict=True):
            equations += f"\nd{name}/dt = -{name} / ({tau} * ms) : 1"
    ends = [0, *itertools.accumulate(population.size for population in network.populations)]
    group = brian2.NeuronGroup(
        ends[-1],
        equations,
        "exact",
        threshold=f"v > {cell.threshold}",
        reset=f"v = {cell.reset}",
        refractory=cell.refractory * ms,
    )
    parts = [group[first:end] for first, end in itertools.pairwise(ends)]
    counter = brian2.SpikeMonitor(group, record=False)
    everything = brian2.Network(group, counter)

    def input_for(weight: float) -> str:
        return "v" if not cell.tau_synapse else "ie" if weight > 0 else "ii"

    for part, population in zip(parts, network.populations, strict=True):
        part.v = "{} + {} * randn()".format(*population.start)
        if population.inputs:
            drive = population.inputs, population.input_rate * Hz, population.input_weight
            everything.add(brian2.PoissonInput(part, input_for(1), *drive))
    for projection in network.projections:
        has_weights = projection.varies or projection.plastic
        send = f"{input_for(projection.weight)}_post += {'w' if has_weights else projection.weight}"
        model, learn = "w : 1" if has_weights else "", None
        if projection.plastic:
            for name in ("before", "after"):
                model += f"\nd{name}/dt = -{name} / ({TAU_TRACE} * ms) : 1 (event-driven)"
            send += f"\nbefore += 1\nw = clip(w - {DEPRESSION} * w * after, 0, {MAX_WEIGHT})"
            learn = f"after += 1\nw += {POTENTIATION} * ({MAX_WEIGHT} - w) * before"
        delay = None if projection.varies or not projection.delay else projection.delay * ms
        source, target = parts[projection.source], parts[projection.target]
        synapses = brian2.Synapses(source, target, model, on_pre=send, on_post=learn, delay=delay)
        synapses.connect(p=projection.probability)
        if has_weights:
            synapses.w = f"{projection.weight} * (1 + {0.1 * projection.varies} * randn())"
        if projection.varies:
            synapses.delay = f"clip({projection.delay} * (1 + 0.5 * randn()), {DT}, inf) * ms"
        everything.add(synapses)
    everything.run(steps * DT * ms)
    rate = counter.num_spikes / ends[-1] / (steps * DT / 1000)
    return brian2.get_device()._last_run_time / steps, float(rate)
