"""Times the training of a 784-256-10 network beside JAX, and checks that the losses agree."""

import importlib
import json
import os
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from compare_studies import report, time_hebbly
from time_hebbly import Hebbly
from time_peer import cores, in_own_process

ROWS = 12_800
AGENTS = {"cpu": 8, "cuda": 64}
FLOORS = {"cpu": 1.3, "cuda": 1.2}
DATA_DIRECTORY = os.environ.get("HEBBLY_DATA", "/usr/share/datasets").split(":")[0]
FILES = [
    f"{DATA_DIRECTORY}/fashion-mnist/train-{name}-ubyte.gz"
    for name in ("images-idx3", "labels-idx1")
]
# With their learning rates.
CASES = {
    "backpropagation:gradient_descent": 0.05,
    "backpropagation:adam": 0.001,
    "predictive-coding:gradient_descent": 0.005,
    "predictive-coding:adam": 0.001,
}


def time_peer(name: str, device: str) -> tuple[float, float]:
    simulate = importlib.import_module("peers.layered_jax").simulate
    seconds, loss = simulate(name, CASES[name], FILES, ROWS, device, AGENTS[device], cores())
    return seconds, loss


def training_only(hebbly: Hebbly, name: str) -> dict[str, Any]:
    algorithm, optimiser = name.split(":")
    with tempfile.TemporaryDirectory() as directory:
        file = Path(directory, "model.json")
        options = [f"--from={algorithm}", f"--optimiser={optimiser}", "--layers=784,256,10"]
        subprocess.run([hebbly.command, "new", file, *options], check=True, capture_output=True)
        model: dict[str, Any] = json.loads(file.read_text())
    model["parameters"] |= {"epochs": 1, "batch": 32, "train_rows": ROWS, "rate": CASES[name]}
    del model["protocol"][0]["phases"][1:]
    model["record"] = {"measure": {"of": "loss", "at": "end", "mean": True}}
    return model


def time_ours(hebbly: Hebbly, name: str) -> tuple[float, float]:
    return time_hebbly(hebbly, training_only(hebbly, name), [f"--agents={AGENTS[hebbly.device]}"])


def compare(hebbly: Hebbly, name: str) -> bool:
    agents = AGENTS[hebbly.device]
    ours = time_ours(hebbly, name)
    theirs = in_own_process(time_peer, name, hebbly.device)
    return report(f"`{name}` x {agents}", ours, theirs, FLOORS[hebbly.device])
