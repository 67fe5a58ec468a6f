"""Times gradients through recurrent networks beside JAX, and checks that the losses agree."""

import importlib
from dataclasses import dataclass
from typing import Any

from compare_studies import report, time_hebbly
from time_hebbly import Hebbly
from time_peer import cores, in_own_process

STEPS = 200
AGENTS = {"cpu": 8, "cuda": 256}
FLOORS = {"cpu": 3, "cuda": 3}  # of a rate network with one sample
MULTIPLY_ADDS = 2e8  # of one agent's forward products, in a timed run


@dataclass(frozen=True)
class GradientCase:
    units: int
    batch: int
    is_spiking: bool = False

    def count_updates(self) -> int:
        return max(2, round(MULTIPLY_ADDS / (STEPS * self.batch * self.units**2)))

    def get_floor(self, device: str) -> float:
        return (
            1.5
            if self.is_spiking
            else 1.3
            if self.batch > 1 and device == "cpu"
            else FLOORS[device]
        )


CASES = {
    f"gradient:{units}:{batch}": GradientCase(units, batch)
    for batch in (1, 32)
    for units in (64, 128, 512)
} | {"gradient:spiking": GradientCase(128, 32, is_spiking=True)}
GPU_CASES = ["gradient:128:1"]

RATE_STEP = [
    "net.r = tanh(net.u)",
    "net.u += 0.1 * (J @ net.r + inputs[step % 200] * (1 + sample / 32) - net.u)",
    "net.cost += net.r^2",
]
SPIKING_STEP = [
    "net.u = (net.spike ? 0 : 0.9 * net.u) + J @ net.spike"
    " + 0.3 * inputs[step % 200] * (1 + sample / 32)",
    "net.spike = surrogate(net.u - 1, 0.5)",
    "net.cost += net.spike",
]
# The spiking network classifies each sample by the spike counts of its first ten units.
SPIKING_LOSS = "log(sum(exp(net.cost / 20), index < 10)) - net.cost[sample % 10] / 20"


def make_model(case: GradientCase, has_gradient: bool = True) -> dict[str, Any]:
    loss = SPIKING_LOSS if case.is_spiking else f"mean(net.cost) / {STEPS}"
    phase: dict[str, Any] = {"name": "trial", "repeat": case.count_updates(), "steps": STEPS}
    phase["before"] = ["net.u = 0", "net.cost = 0", "net.spike = false"]
    if case.batch > 1:
        phase["batch"] = case.batch
    if has_gradient:
        phase |= {"gradient": {"of": loss, "wrt": ["J"]}, "after": ["J -= 0.001 * grad(J)"]}
    state = {"u": 0, "r": 0, "cost": 0, "spike": False}
    weight = f"{0.3 if case.is_spiking else 0.8} * normal() / sqrt({case.units})"
    return {
        "format": 1,
        "dt": "1 ms",
        "data": {"inputs": {"rows": STEPS, "columns": case.units, "value": "normal()"}},
        "populations": {"net": {"size": case.units, "state": state}},
        "projections": {"J": {"from": "net", "to": "net", "weight": weight}},
        "step": SPIKING_STEP if case.is_spiking else RATE_STEP,
        "protocol": [phase, {"name": "result", "steps": 0}],
        "record": {"measure": {"of": "mean(net.cost)", "at": "result", "during": "result"}},
    }


def time_peer(name: str, device: str) -> tuple[float, float]:
    case = CASES[name]
    simulate = importlib.import_module("peers.gradients_jax").simulate
    arguments = case.units, case.batch, case.is_spiking, case.count_updates(), STEPS
    seconds, measure = simulate(*arguments, device, AGENTS[device], cores())
    return seconds, measure


def time_ours(hebbly: Hebbly, name: str, has_gradient: bool = True) -> tuple[float, float]:
    model = make_model(CASES[name], has_gradient)
    return time_hebbly(hebbly, model, [f"--agents={AGENTS[hebbly.device]}"])


def compare(hebbly: Hebbly, name: str) -> bool:
    ours = time_ours(hebbly, name)
    forward_runs = ours[0] / time_ours(hebbly, name, has_gradient=False)[0]
    theirs = in_own_process(time_peer, name, hebbly.device)
    label = f"`{name}` x {AGENTS[hebbly.device]}, {forward_runs:.1f} forward runs"
    return report(label, ours, theirs, CASES[name].get_floor(hebbly.device))
