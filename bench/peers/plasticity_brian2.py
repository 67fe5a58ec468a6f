"""The library's rules for spikes in Brian2's standalone mode, between two Poisson populations."""

import tempfile

import brian2
from brian2 import Hz, ms

CLIP = "w = clip(w + {}, 0, 1)"
Traces = dict[str, float]  # time constants in ms
# Each end's traces, the synapse's own state, and what each end's spike does.
RULES: dict[str, tuple[Traces, Traces, str, str, str | None]] = {
    "stdp": (
        {"a": 20},
        {"a": 20},
        "",
        CLIP.format("-0.0105 * a_post"),
        CLIP.format("0.01 * a_pre"),
    ),
    "inhibitory_stdp": (
        {"a": 20},
        {"a": 20},
        "",
        CLIP.format("1e-4 * (a_post - 0.12)"),
        CLIP.format("1e-4 * a_pre"),
    ),
    "triplet_stdp": (
        {"a": 16.8, "b": 101},
        {"a": 33.7, "b": 125},
        "",
        CLIP.format("-a_post * (7e-3 + 2.3e-4 * b_pre)"),
        CLIP.format("a_pre * (5e-10 + 6.2e-3 * b_post)"),
    ),
    "dopamine_stdp": (
        {"a": 20},
        {"a": 20},
        "tag : 1",
        "tag -= 0.15 * a_post",
        "tag += 0.1 * a_pre",
    ),
    "short_term": ({"used": 800}, {}, "", "", None),
}


def simulate(
    rule: str, sources: int, targets: int, chance: float, steps: int
) -> tuple[float, float]:
    """The seconds, and the mean input that a target has had."""
    directory = tempfile.TemporaryDirectory()
    brian2.set_device("cpp_standalone", directory=directory.name)
    brian2.prefs.core.default_float_dtype = brian2.float32
    brian2.defaultclock.dt = 0.1 * ms
    pre_traces, post_traces, own, on_pre, on_post = RULES[rule]
    jump = {"dopamine_stdp": "= 1", "short_term": "+= 0.5 * (1 - used)"}.get(rule, "+= 1")
    source, target = (
        brian2.NeuronGroup(
            size,
            "\n".join(
                ["v : 1", *(f"d{n}/dt = -{n} / ({tau} * ms) : 1" for n, tau in traces.items())]
            ),
            "exact",
            threshold="rand() < rate * dt",
            reset="\n".join(f"{name} {jump}" for name in traces) or None,
            namespace={"rate": 10 * Hz},
        )
        for size, traces in ((sources, pre_traces), (targets, post_traces))
    )
    sent = "w * 0.5 * (1 - used_pre)" if rule == "short_term" else "w"
    synapses = brian2.Synapses(
        source, target, f"w : 1\n{own}", on_pre=f"v_post += {sent}\n{on_pre}", on_post=on_post
    )
    synapses.connect(p=chance)
    synapses.w = 0.5
    if own:
        synapses.run_regularly(f"tag *= exp(-0.01)\n{CLIP.format('0.025 * tag')}", dt=10 * ms)
    brian2.Network(source, target, synapses).run(steps * 0.1 * ms)
    return brian2.get_device()._last_run_time, float(target.v[:].mean())
