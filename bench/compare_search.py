"""Measures compiled runs and searches: their overhead, fSBI's rules an hour, and recovery."""

import argparse
import importlib
import statistics
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from time_peer import in_own_process

if TYPE_CHECKING:
    from hebbly import Model

FSBI_FLOOR = 3
RATE_TOLERANCE = 0.15  # each simulator draws its own graph
# Inhibitory plasticity holds the rate near 5 Hz. No term is 0, so that no compiler can drop one.
STABLE_RULE = {
    f"{projection}.{name}": value
    for projection, (alpha, beta, gamma, kappa) in {
        "EE": (1e-4, -1e-4, 0.01, -0.01),
        "EI": (1e-4, -1e-4, 0.01, -0.01),
        "IE": (-0.2, 1e-3, 1, 1),
        "II": (-1e-3, 1e-3, 0.01, -0.01),
    }.items()
    for name, value in {
        "alpha": alpha,
        "beta": beta,
        "gamma": gamma,
        "kappa": kappa,
        "tau_pre": 0.02,
        "tau_post": 0.02,
    }.items()
}
# The low bound, the planted value and the high bound, in SI units.
PLANTED = {
    "J_EE": (0.005, 0.03, 0.05),
    "J_EI": (0.005, 0.022, 0.04),
    "J_IE": (0.03, 0.095, 0.15),
    "J_II": (0.03, 0.06, 0.15),
    "J_XE": (0.02, 0.075, 0.1),
    "J_XI": (0.01, 0.04, 0.06),
    "width_e": (0.05, 0.3, 0.5),
    "width_i": (0.05, 0.12, 0.5),
    "width_x": (0.05, 0.35, 0.5),
    "tau_e": (0.002, 0.008, 0.015),
    "tau_i": (0.002, 0.005, 0.015),
}


def time_median(call: Callable[..., object], count: int) -> float:
    times = []
    for _ in range(count):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def measure_overhead(device: str) -> bool:
    """A run of one step is nearly all overhead."""
    import hebbly

    model = (
        hebbly.Model(dt="1 ms")
        .parameters(tau="10 ms", gain=1)
        .population("cells", 100, {"r": 0})
        .step("cells.r += dt / tau * (gain - cells.r)")
        .phase("run", steps=1)
        .record("r", "mean(cells.r)", at="end")
    )
    options: dict[str, Any] = {"device": device, "threads": 1}
    compiled = hebbly.compile(model, free={"tau": (0.01, 0.1), "gain": (0, 1)}, **options)
    print("| A run of one step | `hebbly.run`, ms | Compiled, ms |")
    slowest = 0.0
    for count in (1, 16, 256):
        rows = {"tau": np.linspace(0.01, 0.1, count), "gain": np.linspace(0, 1, count)}
        plain = time_median(lambda c=rows: hebbly.run(model, conditions=c, **options).read("r"), 30)
        repeated = time_median(lambda c=rows: compiled(c).read("r"), 300)
        slowest = max(slowest, repeated)
        print(f"| {count} conditions | {1e3 * plain:.2f} | {1e3 * repeated:.2f} |")
    print("| A search | Simulation, s | Total, s | Overhead |")
    largest = 0.0
    model.phase("run", duration="10 s").record("r", "(mean(cells.r) - 0.5)^2", at="end")
    balanced = hebbly.Model.load("balanced-network").parameters(length="1 s")
    for name, subject, record, free, generations in (
        ("100 units, 10,000 steps", model, "r", {"tau": (0.01, 100), "gain": (0, 1)}, 100),
        ("`balanced-network`", balanced, "loss", {k: v[::2] for k, v in PLANTED.items()}, 3),
    ):
        seconds = hebbly.search(
            subject, minimize=record, free=free, generations=generations, progress=False, **options
        ).seconds
        overhead = seconds["total"] / seconds["simulate"] - 1
        largest = max(largest, overhead)
        print(f"| {name} | {seconds['simulate']:.3f} | {seconds['total']:.3f} | {overhead:.1%} |")
    return slowest < 1e-3 and largest < 0.1


def simulate_in_brian2(seconds: float) -> tuple[float, float]:
    elapsed, rate = importlib.import_module("peers.fsbi_brian2").simulate(STABLE_RULE, seconds)
    return elapsed, rate


def compare_fsbi(device: str, seconds: float) -> bool:
    """On a CPU, one rule runs on one core beside Brian2. On a GPU, 256 run with no peer."""
    import hebbly

    rule_count, clock = (1, time.process_time) if device == "cpu" else (256, time.perf_counter)
    model = hebbly.Model.load("fsbi").record("all", "mean(exc.spike) / dt", at="end", mean=True)
    compiled = hebbly.compile(
        model,
        parameters={"learning_time": seconds * 6 / 7, "scoring_time": seconds / 7},
        free={name: (value, 2 * value) for name, value in STABLE_RULE.items()},
        device=device,
        threads=1,
    )
    start = clock()
    result = compiled({name: [value] * rule_count for name, value in STABLE_RULE.items()})
    ours, our_rate = (clock() - start) / rule_count, result.read("all").mean()
    print(
        f"Hebbly: {3600 / ours:.1f} rules an hour, of {seconds:g} s at {our_rate:.2f} Hz",
        flush=True,
    )
    if device != "cpu":
        return True
    theirs, rate = in_own_process(simulate_in_brian2, seconds)
    print(f"Brian2: {3600 / theirs:.1f} rules an hour, at {rate:.2f} Hz")
    if not abs(rate / our_rate - 1) <= RATE_TOLERANCE:
        raise RuntimeError("the firing rates differ")
    print(f"{theirs / ours:.1f}x, with a floor of {FSBI_FLOOR}x")
    return theirs / ours >= FSBI_FLOOR


def make_recovery_model(device: str) -> "Model":
    """The loss is the mean squared z-score of 16 statistics, against agents of another seed."""
    import hebbly

    model = hebbly.Model.load("balanced-network").parameters(length="5 s")
    inhibitory = {"part": "spike_statistics", "as": "inhibitory", "with": {"spikes": "inh.spike"}}
    model["populations"]["inh"]["use"].append(inhibitory)
    model["step"][-1]["do"].append("inhibitory")
    expressions = []
    for population in ("statistics", "inhibitory"):
        for name in ("rate / 1 Hz", "isi_cv", "fano", "correlation"):
            value = f"{population}.{name}"
            expressions += [f"mean({value})", f"sqrt(mean(({value} - mean({value}))^2))"]
    model["record"] = {f"s{k}": {"of": text, "at": "end"} for k, text in enumerate(expressions)}
    planted = {name: values[1] for name, values in PLANTED.items()}
    data = hebbly.run(
        model, parameters=planted, agents=32, seed=1000, device=device, progress=False
    )
    terms = [
        f"(({text} - {data.read(name).mean()}) / {data.read(name).std()})^2"
        for name, text in zip(model["record"], expressions, strict=True)
    ]
    return model.record("loss", f"({' + '.join(terms)}) / {len(terms)}", at="end")


def recover_parameters(device: str, search_count: int = 3) -> bool:
    """A parameter is identified if every independent search finds it within 10% of its range."""
    import hebbly

    model = make_recovery_model(device)
    free = {name: values[::2] for name, values in PLANTED.items()}
    searches = [
        hebbly.search(
            model,
            minimize="loss",
            free=free,
            population=24,
            generations=50,
            seed=seed,
            device=device,
        )
        for seed in range(search_count)
    ]
    print("| Parameter | Range | Planted | Found | Largest error, of the range | Identified |")
    for name, (low, planted, high) in PLANTED.items():
        found = np.array([search.best[name] for search in searches])
        error = abs(found - planted).max() / (high - low)
        cells = [f"`{name}`", f"{low} to {high}", planted, ", ".join(f"{v:.3g}" for v in found)]
        print(f"| {' | '.join(map(str, cells))} | {error:.0%} | {'yes' if error < 0.1 else 'no'} |")
    print("losses, where the planted values have about 1:", *(f"{s.value:.2f}" for s in searches))
    return all(search.value < 2 for search in searches)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["overhead", "fsbi", "recovery"])
    parser.add_argument("--build", default="build", type=Path)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--seconds", default=70, type=float, help="of fsbi, a multiple of 0.7")
    options = parser.parse_args()
    sys.path.insert(0, str(options.build.resolve() / "share" / "hebbly" / "python"))
    if options.what == "fsbi":
        return 0 if compare_fsbi(options.device, options.seconds) else 1
    measure = measure_overhead if options.what == "overhead" else recover_parameters
    return 0 if measure(options.device) else 1


if __name__ == "__main__":
    sys.exit(main())
