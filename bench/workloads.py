"""What is timed, and the ratio to the fastest peer that each case must reach."""

import json
import re
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any


def built_in(path: str) -> dict[str, Any]:
    """A file of models/, by its path from there."""
    text = (Path(__file__).parents[1] / "models" / f"{path}.json").read_text()
    model: dict[str, Any] = json.loads(re.sub(r"(?m)^ *//.*", "", text))
    return model


# The constants of models/networks/lateral.json and feedforward.json.
HOLD = 32
NOISE = 0.1
LEAK = 0.1
ETA = 1e-3
OJA_ETA = 1e-4


@dataclass(frozen=True)
class Case:
    network: str  # lateral, softplus (lateral with no silent unit) or feedforward
    inputs: int
    units: int
    agents: int
    floor: float | None = None
    schedule: str = "auto"

    @staticmethod
    def parse(text: str) -> "Case":
        network, inputs, units, agents = text.split(":")
        if network not in ("lateral", "softplus", "feedforward"):
            raise ValueError(network)
        return Case(network, int(inputs), int(units), int(agents))

    @property
    def is_lateral(self) -> bool:
        return self.network != "feedforward"

    @property
    def updates(self) -> int:
        return self.agents * self.units * (self.inputs + self.is_lateral * self.units)

    def __str__(self) -> str:
        return f"{self.network}:{self.inputs}:{self.units}:{self.agents}"


_LARGE_ON_GPU = [
    Case("lateral", 1024, 4096, 16, 5),
    Case("lateral", 1024, 8192, 1, 4),
    Case("feedforward", 2048, 4096, 16, 6),
]

CASES = {
    "cpu": [
        Case("lateral", 64, 128, 16, 3),
        Case("lateral", 128, 512, 4, 3),
        Case("lateral", 1024, 4096, 2, 5),
        Case("feedforward", 2048, 4096, 2, 5),
        Case("lateral", 75, 150, 16, 3),
        Case("lateral", 175, 700, 4, 3),
        Case("lateral", 750, 3000, 2, 5),
        Case("lateral", 1000, 6878, 1, 5),
        Case("softplus", 1024, 4096, 2, 2),
    ],
    "cuda": [
        Case("lateral", 64, 128, 1056, 10),
        Case("lateral", 64, 128, 1, 6),
        Case("lateral", 128, 512, 264, 5),
        *_LARGE_ON_GPU,
        *(replace(case, floor=1, schedule="streaming") for case in _LARGE_ON_GPU),
        *(replace(case, network="softplus", floor=1.2) for case in _LARGE_ON_GPU[:2]),
        Case("lateral", 75, 150, 1056, 5),
        Case("lateral", 175, 700, 132, 5),
        Case("lateral", 750, 3000, 16, 5),
        Case("lateral", 1000, 6878, 1, 4),
    ],
}
