"""Times each study's main model beside JAX, and checks that one measure of it agrees."""

import importlib
import statistics
from dataclasses import dataclass
from typing import Any

from time_hebbly import Hebbly
from time_peer import cores, in_own_process
from workloads import built_in

TOLERANCE = 0.1  # each has its own draws
AGENTS = {"cpu": 16, "cuda": 256}
FLOORS = {"cpu": 1.5, "cuda": 3}


@dataclass(frozen=True)
class StudyCase:
    steps: int
    settings: list[str]
    measure: str


CASES = {
    "pattern-separation": StudyCase(25_200, ["days=6"], "mean(dg.y > 0)"),
    "replay-priors": StudyCase(20_000, ["training=20 s"], "mean(net.y)"),
    "l5-conditioning": StudyCase(1_000, ["epochs=64"], "mean((input.y - output.y)^2)"),
}


def time_peer(study: str, device: str) -> tuple[float, float]:
    simulate = importlib.import_module("peers.studies_jax").simulate
    seconds, measure = simulate(study, CASES[study].steps, device, AGENTS[device], cores())
    return seconds, measure


def learning_only(study: str) -> dict[str, Any]:
    model = built_in(f"{study}/model")
    model["protocol"] = model["protocol"][:1]
    model["protocol"][0].setdefault("set", {}).update(
        {"learning": 1} if "learning" in model["parameters"] else {}
    )
    if "measure" in model["blocks"]:  # the peer leaves it out too
        model["blocks"]["measure"] = ["moment += 1"]
    model["record"] = {"measure": {"of": CASES[study].measure, "at": "end", "mean": True}}
    return model


def time_hebbly(hebbly: Hebbly, model: dict[str, Any], options: list[str]) -> tuple[float, float]:
    """The seconds a step, and the mean of the record called measure."""
    runs = [hebbly.run_model(model, options) for _ in range(3)]
    seconds = statistics.median(run["seconds"]["simulate"] / run["steps"] for run, _ in runs)
    return seconds, float(runs[0][1]["measure"].mean())


def time_ours(hebbly: Hebbly, study: str) -> tuple[float, float]:
    settings = [f"--set={setting}" for setting in CASES[study].settings]
    options = [f"--agents={AGENTS[hebbly.device]}", *settings]
    return time_hebbly(hebbly, learning_only(study), options)


def require_same_measure(name: str, ours: float, theirs: float) -> None:
    if not abs(theirs / ours - 1) <= TOLERANCE:
        raise RuntimeError(f"{name}: JAX measures {theirs:.3f}, and Hebbly {ours:.3f}")


def report(name: str, ours: tuple[float, float], theirs: tuple[float, float], floor: float) -> bool:
    """Prints a row, and says whether it reaches its floor."""
    require_same_measure(name, ours[1], theirs[1])
    ratio = theirs[0] / ours[0]
    verdict = f"{ratio:.1f}x of {floor}x{'' if ratio >= floor else ', missed'}"
    print(f"| {name} | {1e6 * theirs[0]:.1f} | {1e6 * ours[0]:.1f} | {verdict} |", flush=True)
    return ratio >= floor


def compare(hebbly: Hebbly, study: str) -> bool:
    agents = AGENTS[hebbly.device]
    ours = time_ours(hebbly, study)
    theirs = in_own_process(time_peer, study, hebbly.device)
    return report(f"`{study}` x {agents}", ours, theirs, FLOORS[hebbly.device])
