"""Times Hebbly's spiking networks beside other simulators, and checks that the rates agree."""

import importlib
import math
import statistics
from dataclasses import dataclass

from spiking_networks import DT, NETWORK_BUILDERS
from time_hebbly import Hebbly
from time_peer import in_own_process
from workloads import built_in

PEERS = {"brian2": "spiking_brian2", "pygenn": "spiking_genn", "brainpy": "spiking_brainpy"}
# BrainPy's event-driven operators have neither a delay per synapse nor weight-dependent STDP.
BRAINPY_NETWORKS = {"cuba"}
RATE_TOLERANCE = 0.15  # each draws its own graph


@dataclass(frozen=True)
class SpikingCase:
    network: str
    steps: int
    floor: float
    agents: int = 1


CASES = {
    "cpu": [
        SpikingCase("cuba", 100_000, 2),
        SpikingCase("brunel-stdp", 10_000, 2),
        SpikingCase("microcircuit", 10_000, 2),
    ],
    "cuda": [
        SpikingCase("cuba", 200_000, 6),
        SpikingCase("cuba", 100_000, 6, agents=256),
        SpikingCase("brunel-stdp", 20_000, 2),
        SpikingCase("vogels-2011", 20_000, 2),
        SpikingCase("microcircuit", 20_000, 2),
    ],
}


def time_peer(peer: str, case: SpikingCase, device: str) -> tuple[float, float]:
    network = NETWORK_BUILDERS[case.network]()
    simulate = importlib.import_module(f"peers.{peer}").simulate
    seconds, rate = simulate(network, case.steps, device, case.agents)
    return seconds, rate


def time_ours(hebbly: Hebbly, case: SpikingCase, run_count: int = 3) -> tuple[float, float]:
    """Returns the seconds a step, and the spikes a second of the whole network."""
    model = built_in(f"networks/{case.network}")
    model["protocol"] = [{"name": "run", "duration": "length"}]
    model["record"] = {
        name: {"of": f"sum({name}.spike) / dt", "at": "end", "mean": True}
        for name in model["populations"]
    }
    options = [f"--agents={case.agents}", f"--set=length={case.steps * DT} ms", "--threads=1"]
    runs = [hebbly.run_model(model, options) for _ in range(run_count)]
    seconds = statistics.median(report["seconds"]["simulate"] for report, _ in runs)
    return seconds / case.steps, sum(float(each.mean()) for each in runs[0][1].values())


def compare(hebbly: Hebbly, case: SpikingCase, peers: list[str]) -> bool:
    """Prints a row, and says whether it reaches its floor."""
    ours, our_rate = time_ours(hebbly, case)
    our_rate /= sum(population.size for population in NETWORK_BUILDERS[case.network]().populations)
    times = []
    for peer in peers:
        if peer == "brainpy" and case.network not in BRAINPY_NETWORKS:
            times.append(math.inf)
            continue
        seconds, rate = in_own_process(time_peer, PEERS[peer], case, hebbly.device)
        if not abs(rate / our_rate - 1) <= RATE_TOLERANCE:
            raise RuntimeError(f"{peer} fires at {rate:.2f} Hz, and Hebbly at {our_rate:.2f}")
        times.append(seconds)
    ratio = min(times) / ours
    cells = [f"`{case.network}` x {case.agents}"]
    cells += [f"{1e6 * each:.1f}" if math.isfinite(each) else "" for each in [*times, ours]]
    verdict = f"{ratio:.1f}x of {case.floor}x{'' if ratio >= case.floor else ', missed'}"
    print(f"| {' | '.join(cells)} | {verdict} |", flush=True)
    return ratio >= case.floor
