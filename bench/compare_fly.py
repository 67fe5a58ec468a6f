"""Times the whole fly brain of examples/fly-brain.json beside Brian2's standalone mode.

FLY_CONNECTOME names a directory with Connectivity_783.parquet, or with its three columns as
edges.npy. Without one, the graph is random, with as many cells and edges and a heavy-tailed degree.
"""

import json
import os
import shutil
import statistics
import tempfile
from functools import cache
from pathlib import Path

import h5py
import numpy as np
from numpy.typing import NDArray

from time_hebbly import Hebbly
from time_peer import cores, in_own_process

Integers = NDArray[np.int64]
MODEL = Path(__file__).parents[1] / "examples" / "fly-brain.json"
CASES = {"fly": 1, "fly:8": 8}  # the number of agents
GPU_CASES = {"fly": 1, "fly:32": 32}
FLOOR = 2
CELL_COUNT, EDGE_COUNT = 138_639, 15_091_983
STEPS = 10_000
# Their rows in Completeness_783.csv.
SUGAR_NEURONS = np.array([
    12494, 14842, 28825, 29281, 32863, 49584, 51107, 69093, 90589, 92298,
    97602, 100605, 108426, 110469, 111357, 122795, 124291, 126600, 126873, 129730,
])  # fmt: skip
RATE_TOLERANCE = 0.15


def describe_graph() -> str:
    return "connectome" if "FLY_CONNECTOME" in os.environ else "random graph"


@cache
def load_edges() -> Integers:
    if "FLY_CONNECTOME" not in os.environ:
        random = np.random.default_rng(0)
        shares = random.lognormal(0, 1, CELL_COUNT)
        sources = np.repeat(
            np.arange(CELL_COUNT), random.multinomial(EDGE_COUNT, shares / shares.sum())
        )
        signs = np.where(random.random(CELL_COUNT) < 0.6, 1, -1)
        counts = signs[sources] * random.geometric(1 / 3.6, EDGE_COUNT)
        return np.column_stack([sources, random.permutation(sources), counts])
    directory = Path(os.environ["FLY_CONNECTOME"])
    if (directory / "edges.npy").exists():
        return np.asarray(np.load(directory / "edges.npy"), np.int64)
    import pandas as pd

    columns = ["Presynaptic_Index", "Postsynaptic_Index", "Excitatory x Connectivity"]
    return np.asarray(pd.read_parquet(directory / "Connectivity_783.parquet", columns=columns))


def time_ours(hebbly: Hebbly, agent_count: int, run_count: int = 3) -> tuple[float, float]:
    """Returns the seconds a step of all agents, and one agent's spikes a second."""
    groups = np.zeros((2, CELL_COUNT), bool)
    groups[1, SUGAR_NEURONS] = True
    arrays = {
        "edges": load_edges().astype(np.int32),
        "groups": groups,
        "stimulable": SUGAR_NEURONS,
        "drive": np.column_stack([np.arange(len(SUGAR_NEURONS)), SUGAR_NEURONS]),
    }
    options = [f"--agents={agent_count}", f"--threads={min(agent_count, cores())}"]
    options += [f"--set=length={STEPS} * dt", f"--device={hebbly.device}", "--force", "--json"]
    with tempfile.TemporaryDirectory() as directory:
        for name, array in arrays.items():
            np.save(Path(directory, name), array)
        model, result = shutil.copy(MODEL, directory), Path(directory, "result.h5")
        times = []
        for _ in range(run_count):
            done = hebbly.run_process([hebbly.command, "run", model, f"--out={result}", *options])
            if done.returncode != 0:
                raise RuntimeError(done.stderr)
            times.append(json.loads(done.stdout)["seconds"]["simulate"])
        with h5py.File(result) as file:
            spike_count = len(file["spikes/time"])
    return statistics.median(times) / STEPS, spike_count / agent_count / (STEPS * 1e-4)


def simulate_in_brian2() -> tuple[float, float]:
    from peers import fly_brian2

    return fly_brian2.simulate(load_edges(), CELL_COUNT, SUGAR_NEURONS, STEPS)


@cache
def time_brian2() -> tuple[float, float]:
    seconds, spike_rate = in_own_process(simulate_in_brian2)
    return seconds, spike_rate


def compare(hebbly: Hebbly, name: str) -> bool:
    """Prints a row, and says whether it reaches its floor.

    Brian2 runs one trial, and is credited with running as many at once as Hebbly has threads.
    """
    agent_count = CASES[name]
    ours, our_rate = time_ours(hebbly, agent_count)
    seconds, rate = time_brian2()
    if not abs(rate / our_rate - 1) <= RATE_TOLERANCE:
        raise RuntimeError(f"Brian2 has {rate:.0f} spikes a second, and Hebbly {our_rate:.0f}")
    theirs = seconds * agent_count / min(agent_count, cores())
    holds = theirs / ours >= FLOOR
    verdict = f"{theirs / ours:.1f}x of {FLOOR}x{'' if holds else ', missed'}"
    title = f"fly x {agent_count}, {describe_graph()}"
    print(f"| {title} | {1e6 * theirs:.1f} | {1e6 * ours:.1f} | {verdict} |", flush=True)
    return holds
