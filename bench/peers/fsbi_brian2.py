"""The network of the model fsbi in Brian2's standalone mode, on one thread."""

import math
import tempfile

import brian2
from brian2 import Hz, ms, second

DT = 1e-4
# Brian2 is fastest with the traces on the neurons, and with one update in place of equations.
UPDATE = f"""
v = clip(v + 0.005 * (-70 - v - (0.3 * ampa + nmda) * (1 / 1.3) * v + gaba * (-80 - v)), -80, 0)
nmda += {1 - math.exp(-DT / 0.1)} * (ampa - nmda)
ampa *= {math.exp(-DT / 5e-3)}
gaba *= {math.exp(-DT / 0.01)}
excess *= {math.exp(-DT / 5e-3)}
"""


def make_population(letter: str, size: int, rule: dict[str, float]) -> brian2.NeuronGroup:
    traces = {f"to_{other}": rule[f"{letter}{other}.tau_pre"] for other in "EI"}
    traces |= {f"from_{other}": rule[f"{other}{letter}.tau_post"] for other in "EI"}
    group = brian2.NeuronGroup(
        size,
        "\n".join(f"{name} : 1" for name in ["v", "excess", "ampa", "nmda", "gaba", *traces]),
        threshold="v > -50 + excess",
        reset="\n".join(["v = -70", "excess = 100", *(f"{name} += 1" for name in traces)]),
    )
    group.v = -70
    decays = "\n".join(f"{name} *= {math.exp(-DT / tau)}" for name, tau in traces.items())
    group.run_regularly(UPDATE + decays, when="groups")
    return group


def simulate(rule: dict[str, float], seconds: float) -> tuple[float, float]:
    """Returns the processor seconds without compilation or set-up, and the excitatory rate."""
    directory = tempfile.TemporaryDirectory()
    brian2.set_device("cpp_standalone", directory=directory.name)
    brian2.prefs.core.default_float_dtype = brian2.float32
    brian2.prefs.devices.cpp_standalone.extra_make_args_unix = []
    brian2.defaultclock.dt = DT * second
    groups = {"E": make_population("E", 4096, rule), "I": make_population("I", 1024, rule)}
    source = brian2.PoissonGroup(5000, 7.5 * Hz)
    counter = brian2.SpikeMonitor(groups["E"], record=False)
    network = brian2.Network(source, counter, *groups.values())
    for post, target in groups.items():
        drive = brian2.Synapses(source, target, on_pre="ampa_post += 0.075")
        drive.connect(p=0.05)
        network.add(drive)
        for pre, origin in groups.items():
            alpha, beta, gamma, kappa = (
                0.01 * rule[f"{pre}{post}.{name}"] for name in ("alpha", "beta", "gamma", "kappa")
            )
            synapses = brian2.Synapses(
                origin,
                target,
                "w : 1",
                on_pre=f"{'ampa' if pre == 'E' else 'gaba'}_post += w\n"
                f"w = clip(w + {alpha} + {kappa} * from_{pre}_post, 0, 20)",
                on_post=f"w = clip(w + {beta} + {gamma} * to_{post}_pre, 0, 20)",
                delay=0.8 * ms,
            )
            synapses.connect(p=0.1)
            synapses.w = 0.1 if pre == "E" else 1
            network.add(synapses)
    network.run(seconds * second)
    return brian2.get_device()._last_run_time, float(counter.count[:].mean()) / seconds
