"""Measures the GPU's cost model (`Costs` in engine/plan/deferral_cost.hpp), in ns."""

import re
from dataclasses import dataclass, replace
from typing import Any

from gpu_checks.runner import CheckResult
from time_hebbly import Hebbly

INPUT = "p.x = uniform(1, 2)"
OPEN_LOOP = "p.y = W @ p.x"  # its operand can be computed in advance
CLOSED_LOOP = "p.y = 1 + tanh(W @ p.y)"  # no source is silent
ONE_TERM = "W += 1e-6 * (post.y * pre.x - W)"
TWO_TERMS = "W += 1e-6 * (post.y * pre.x + post.x * pre.y - W)"


@dataclass(frozen=True)
class Workload:
    units: int
    agents: int
    step_count: int
    schedule: str = "deferred"

    def measure(self, hebbly: Hebbly, *statements: str) -> tuple[float, int]:
        """Returns the nanoseconds of one agent's step, and the length of a chunk."""
        model: dict[str, Any] = {
            "format": 1,
            "dt": "1 ms",
            "populations": {"p": {"size": self.units, "state": {"x": 1, "y": "uniform(1, 2)"}}},
            "projections": {"W": {"from": "p", "to": "p", "weight": "1e-3 * normal()"}},
            "step": [INPUT, *statements],
            "protocol": [{"name": "run", "steps": self.step_count}],
            "record": {},
        }
        options = [f"--agents={self.agents}", f"--schedule={self.schedule}"]
        report = hebbly.run_model(model, options)[0]
        chunk = re.search(r"(\d+) steps", report["projections"]["W"]["reason"])
        nanoseconds = 1e9 * report["seconds"]["simulate"] / self.step_count / self.agents
        return nanoseconds, int(chunk[1]) if chunk else 1


def measure_costs(hebbly: Hebbly) -> CheckResult:
    large, medium, small = (
        Workload(8192, 4, 1024),
        Workload(512, 256, 4096),
        Workload(32, 256, 8192),
    )
    weight_count = large.units**2
    costs = {"read": large.measure(hebbly, CLOSED_LOOP)[0] / weight_count}

    streamed = replace(large, schedule="streaming")
    costs["streamed_read"] = streamed.measure(hebbly, CLOSED_LOOP)[0] / weight_count
    streamed_total = streamed.measure(hebbly, CLOSED_LOOP, ONE_TERM)[0] / weight_count
    costs["streamed_update"] = streamed_total - costs["streamed_read"]

    # A step costs multiply_add for each term, and a chunk costs fold.
    updates = replace(large, step_count=8192)
    one_term, chunk = updates.measure(hebbly, ONE_TERM)
    costs["multiply_add"] = (updates.measure(hebbly, TWO_TERMS)[0] - one_term) / weight_count
    costs["fold"] = chunk * (one_term / weight_count - costs["multiply_add"])

    # On a small matrix, the schedules differ only by their barriers and launches.
    for name, step in {"deferring": (CLOSED_LOOP, ONE_TERM), "precomputing": (OPEN_LOOP,)}.items():
        streamed_time = replace(small, schedule="streaming").measure(hebbly, *step)[0]
        costs[name] = small.measure(hebbly, *step)[0] - streamed_time

    # A product also reads the waiting vectors, of which there are half a chunk on average.
    total, chunk = medium.measure(hebbly, CLOSED_LOOP, ONE_TERM)
    parts = medium.measure(hebbly, CLOSED_LOOP)[0] + medium.units**2 * (
        costs["multiply_add"] + costs["fold"] / chunk
    )
    costs["vector"] = (total - parts - costs["deferring"]) / (chunk * medium.units)
    summary = ", ".join(f"{name} {value:.2g}" for name, value in costs.items())
    return {"outcome": "passed", "summary": summary, "nanoseconds": costs}
