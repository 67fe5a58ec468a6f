"""Edge lists and spike files, beside pandas, h5py and SciPy."""

from collections.abc import Callable, Iterator
from functools import partial

import h5py
import numpy as np
import pandas as pd
from scipy import sparse

from features import Row, Task, best_of, run_of, write_model
from features.interfaces import Interfaces
from peers.arrays import Array

EDGE_FLOOR = 0.5  # the peer only builds a matrix, and Hebbly also runs a model and writes a result
BIN_RATE = 20
ENDPOINTS: dict[str, Callable[[int], Array]] = {
    "indices": np.arange,
    "64-bit ids": lambda count: 720575940600000000 + 977 * np.arange(count),
    "names": lambda count: np.array([f"cell{index}L" for index in range(count)], object),
}


def load_edges(unit_count: int, has_indices: bool) -> float:
    edges = pd.read_csv("edges.csv", usecols=["pre", "post", "weight"])
    ends = np.concatenate([edges.post, edges.pre])
    targets, sources = np.split(ends if has_indices else pd.factorize(ends, sort=True)[0], 2)
    matrix = sparse.coo_array((edges.weight, (sources, targets)), (unit_count, unit_count)).tocsr()
    return float(matrix.sum() / unit_count)


def list_edge_rows(unit_count: int, edge_count: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    sources, targets = random.integers(unit_count, size=(2, edge_count))
    weights = random.integers(1, 50, edge_count)
    projection = {"from": "p", "to": "p", "connect": "edges.csv", "weight": "column('weight')"}
    sections = {"populations": {"p": {"size": unit_count}}, "projections": {"W": projection}}
    model = write_model(0, f"sum(W) / {unit_count}", "model.json", **sections)
    for kind, make_identifiers in ENDPOINTS.items():
        identifiers = make_identifiers(unit_count)
        columns = {"pre": identifiers[sources], "post": identifiers[targets], "weight": weights}
        pd.DataFrame(columns).assign(kind="ACH").to_csv("edges.csv", index=False)
        time_peer = partial(best_of, partial(load_edges, unit_count, kind == "indices"))
        yield Row(f"Edges by {kind}, {edge_count}", run_of(model), "pandas", time_peer, EDGE_FLOOR)


def read_nest() -> tuple[Array, Array]:
    spikes = pd.read_csv("spikes.dat", sep="\t")
    return spikes.sender.to_numpy(), spikes.time_ms.to_numpy()


def read_sonata() -> tuple[Array, Array]:
    with h5py.File("spikes.h5") as file:
        return file["spikes/p/node_ids"][...], file["spikes/p/timestamps"][...]


def bin_spikes(read: Callable[[], tuple[Array, Array]]) -> float:
    units, milliseconds = read()
    rows, identifiers = pd.factorize(units, sort=True)
    bins = (milliseconds * (BIN_RATE / 1000)).astype(int)
    bin_count = bins.max() + 1
    counts = np.bincount(rows * bin_count + bins, minlength=len(identifiers) * bin_count)
    return float((counts.astype(np.float32) * BIN_RATE).mean())


def list_spike_rows(unit_count: int, spike_count: int) -> Iterator[Row]:
    random = np.random.default_rng(0)
    units = random.integers(unit_count, size=spike_count)
    times = np.sort(random.uniform(0, 200 * spike_count / unit_count, spike_count)).round(1)
    pd.DataFrame({"sender": units, "time_ms": times}).to_csv("spikes.dat", sep="\t", index=False)
    with h5py.File("spikes.h5", "w") as file:
        file["spikes/p/node_ids"], file["spikes/p/timestamps"] = units, times
    for name, path, read in ("NEST", "spikes.dat", read_nest), ("SONATA", "spikes.h5", read_sonata):
        task = Task("data", [path], {"rate": BIN_RATE})
        time_peer = partial(best_of, partial(bin_spikes, read))
        yield Row(f"{name} spikes, {spike_count}", task, "pandas", time_peer, measure="traces")


def rows(_: Interfaces) -> Iterator[Row]:
    for unit_count, count in (700, 23_000), (139_000, 15_000_000):
        yield from list_edge_rows(unit_count, count)
    for unit_count, count in (90, 31_000), (4300, 7_000_000):
        yield from list_spike_rows(unit_count, count)
