"""Times recursive least squares, as in CURBD, beside NumPy on a CPU and JAX on a GPU."""

import importlib
from typing import Any

from compare_studies import report, time_hebbly
from time_hebbly import Hebbly
from time_peer import cores, in_own_process

FLOORS = {"cpu": 2, "cuda": 2}
ROUND_COUNTS = {"cpu": 3, "cuda": 1}
# The units and the steps.
CASES = {
    "rls:1000": (1000, 2048),
    "rls:4000": (4000, 256),
    "rls:8000": (8000, 1024),
    "rls:30000": (30_000, 256),
}
DEVICE_CASES = {"cpu": ["rls:1000", "rls:4000"], "cuda": ["rls:8000", "rls:30000"]}


def make_model(units: int, steps: int) -> dict[str, Any]:
    """A chaotic network learns to follow a sine wave with another phase in each unit."""
    recurrent = {"from": "net", "to": "net"}
    return {
        "format": 1,
        "dt": "1 ms",
        "populations": {"net": {"size": units, "state": {"u": "normal()", "r": 0, "error": 0}}},
        "projections": {
            "J": recurrent | {"weight": f"1.5 * normal() / sqrt({units})"},
            "P": recurrent
            | {
                "weight": f"(pre(index) == post(index)) * 10 / {units}",
                "use": "rls",
                "with": {"weights": "J", "x": "net.r", "error": "net.error"},
            },
        },
        "step": [
            "net.u += 0.1 * (J @ net.r - net.u)",
            "net.r = tanh(net.u)",
            "net.error = 0.8 * sin(0.05 * step + index) - net.r",
            "P",
        ],
        "protocol": [{"name": "training", "steps": steps}],
        "record": {"measure": {"of": "mean(net.r^2)", "at": "end", "mean": True}},
    }


def time_peer(name: str, device: str) -> tuple[float, float]:
    peer = importlib.import_module("peers.rls_numpy" if device == "cpu" else "peers.rls_jax")
    seconds, measure = peer.simulate(*CASES[name], cores())
    return seconds, measure


def time_ours(hebbly: Hebbly, name: str) -> tuple[float, float]:
    return time_hebbly(hebbly, make_model(*CASES[name]), [])


def compare(hebbly: Hebbly, name: str) -> bool:
    """The two programs alternate, since other load changes the memory bandwidth within seconds."""
    rounds = [
        (time_ours(hebbly, name), in_own_process(time_peer, name, hebbly.device))
        for _ in range(ROUND_COUNTS[hebbly.device])
    ]
    rounds.sort(key=lambda pair: pair[1][0] / pair[0][0])
    ours, theirs = rounds[len(rounds) // 2]
    return report(f"`{name}`", ours, theirs, FLOORS[hebbly.device])
