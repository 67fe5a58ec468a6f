"""The spiking networks of models/networks, for the peers. In ms and mV, with currents as R I."""

import math
import re
from dataclasses import dataclass

from workloads import built_in

DT = 0.1
# The STDP of brunel-stdp.
TAU_TRACE, MAX_WEIGHT, POTENTIATION, DEPRESSION = 20.0, 0.3, 0.01, 0.0202


@dataclass(frozen=True)
class Population:
    size: int
    tau: float
    rest: float
    threshold: float
    reset: float
    refractory: float
    tau_synapse: tuple[float, float] | None  # excitatory and inhibitory, or None for jumps of v
    start: tuple[float, float]  # the mean and standard deviation of v
    inputs: int = 0  # Poisson ones
    input_rate: float = 0  # Hz
    input_weight: float = 0


@dataclass(frozen=True)
class Projection:
    source: int
    target: int
    probability: float
    weight: float
    delay: float = 0
    varies: bool = False  # then weights have a spread of 10%, and delays of 50%
    plastic: bool = False


@dataclass(frozen=True)
class Network:
    populations: list[Population]
    projections: list[Projection]


def cuba() -> Network:
    cells = [Population(n, 20, -49, -50, -60, 5, (5, 10), (-55, 2.9)) for n in (3200, 800)]
    weights = enumerate((1.62, -9.0))
    return Network(cells, [Projection(j, i, 0.02, w) for j, w in weights for i in range(2)])


def brunel_stdp() -> Network:
    cells = [Population(n, 20, 0, 20, 0, 2, None, (10, 5.8), 1000, 20, 0.1) for n in (8000, 2000)]
    weights = enumerate((0.1, -0.5))
    return Network(
        cells,
        [Projection(j, i, 0.1, w, 1.5, plastic=i == j == 0) for j, w in weights for i in range(2)],
    )


def microcircuit() -> Network:
    model = built_in("networks/microcircuit")
    names = list(model["populations"])
    psc = 87.81 / 25

    def numbers(text: str) -> list[float]:
        return [float(found) for found in re.findall(r"(?<![\w.])-?\d+\.?\d*", text)]

    cells = []
    for name, entry in model["populations"].items():
        size = int(numbers(entry["size"])[0])
        mean, spread = numbers(entry["with"]["start"])
        inputs = int(numbers(next(s for s in model["step"] if s.startswith(f"{name}.ie")))[0])
        cells.append(
            Population(size, 10, -65, -50, -65, 2, (0.5, 0.5), (mean, spread), inputs, 8, psc)
        )
    projections = []
    for name, entry in model["projections"].items():
        inhibits = entry["from"].endswith("I")
        weight = psc * (-4 if inhibits else 2 if name == "L4E_L23E" else 1)
        per_pair = -math.log(1 - numbers(entry["connect"]["total"])[1])
        ends = names.index(entry["from"]), names.index(entry["to"])
        projections.append(
            Projection(*ends, per_pair, weight, 0.75 if inhibits else 1.5, varies=True)
        )
    return Network(cells, projections)


NETWORK_BUILDERS = {"cuba": cuba, "brunel-stdp": brunel_stdp, "microcircuit": microcircuit}
