"""Runs a case through the command, as a user would."""

import json
import math
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import h5py

from peers import Floats
from time_peer import Trace, cores
from workloads import HOLD, Case, built_in

STEPS = 4096
SECONDS = 0.5  # of the shortest run that counts


@dataclass(frozen=True)
class Timing:
    seconds: float  # a step
    steps: int
    schedule: str
    device: str
    active: float | None


def model_of(case: Case) -> dict[str, Any]:
    model = built_in("networks/lateral" if case.is_lateral else "networks/feedforward")
    if case.network == "softplus":
        model["step"] = json.loads(json.dumps(model["step"]).replace("relu(", "softplus("))
    model["parameters"] |= {"inputs": case.inputs, "units": case.units}
    return model


@dataclass(frozen=True)
class Hebbly:
    command: str
    device: str
    deadline: float | None = None  # on the monotonic clock; a process that outlasts it is killed

    def run_process(self, command: Sequence[str | Path]) -> subprocess.CompletedProcess[str]:
        timeout = None if self.deadline is None else self.deadline - time.monotonic()
        return subprocess.run(command, capture_output=True, text=True, timeout=timeout)

    def run(
        self, case: Case, model: dict[str, Any], steps: int
    ) -> tuple[dict[str, Any], dict[str, Floats]]:
        options = [f"--agents={case.agents}", f"--set=length={steps}"]
        return self.run_model(model, [*options, f"--schedule={case.schedule}"])

    def run_model(
        self, model: dict[str, Any], options: list[str]
    ) -> tuple[dict[str, Any], dict[str, Floats]]:
        with tempfile.TemporaryDirectory() as directory:
            source, result = Path(directory, "model.json"), Path(directory, "result.h5")
            source.write_text(json.dumps(model))
            options = [*options, f"--out={result}", f"--device={self.device}", "--json"]
            done = self.run_process([self.command, "run", source, *options])
            if done.returncode != 0:
                raise RuntimeError(done.stderr)
            with h5py.File(result) as file:
                records = {name: file[name]["value"][...] for name in model["record"]}
        return json.loads(done.stdout), records

    def trace(self, case: Case) -> Trace:
        small = replace(case, inputs=37, units=101, agents=cores())
        model = model_of(small)
        source = model["projections"]["W"]["from"]
        model["protocol"].insert(0, {"name": "start", "steps": 0})
        model["record"] |= {"W": {"of": "W", "at": "start"}, "x": {"of": f"{source}.x"}}
        records = self.run(small, model, 4 * HOLD)[1]
        inputs = records["x"].transpose(1, 0, 2).reshape(-1, HOLD, small.agents, small.inputs)
        return Trace(records["W"][:, 0], inputs, records["rates"][:, 0])

    def time(self, case: Case) -> Timing:
        """From the first step, since activity and cost fall as the network learns."""
        model, steps = model_of(case), STEPS
        runs = [self.run(case, model, steps)]
        while (seconds := runs[0][0]["seconds"]["simulate"]) < SECONDS:
            steps *= 2 ** math.ceil(math.log2(SECONDS / seconds))
            runs = [self.run(case, model, steps)]
        runs += [self.run(case, model, steps) for _ in range(2)]
        seconds = statistics.median(report["seconds"]["simulate"] for report, _ in runs) / steps
        report, records = runs[0]
        active = float(records["active"].mean()) if case.network == "lateral" else None
        return Timing(seconds, steps, report["schedule"], report["device"], active)
