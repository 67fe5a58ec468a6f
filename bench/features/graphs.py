"""Building graphs, beside NumPy and SciPy, which also end with rows sorted by source and target."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
from scipy import sparse

from features import Row, Timed, best_of, run_of, write_model
from features.interfaces import Interfaces
from peers.arrays import Array

Generator = np.random.Generator
Ends = tuple[Array, Array]  # sources and targets


def by_probability(random: Generator, units: int, degree: int) -> Ends:
    gaps = random.geometric(degree / units, int(1.02 * units * degree) + 1000)
    pairs = np.cumsum(gaps) - 1
    return np.divmod(pairs[: np.searchsorted(pairs, units * units)], units)


def by_distance(random: Generator, units: int, degree: int) -> Ends:
    """Candidates within 7 length constants are drawn at the peak, and thinned."""
    reach = 7 * degree
    pairs = np.cumsum(random.geometric(0.5, units * reach)) - 1
    sources, offsets = np.divmod(pairs[pairs < units * 2 * reach], 2 * reach)
    targets = sources + offsets - reach
    chances = np.exp(-np.abs(offsets - reach, dtype=np.float32) / degree)
    kept = (random.random(len(chances), np.float32) < chances) & (targets >= 0) & (targets < units)
    return sources[kept], targets[kept]


def distinct(random: Generator, units: int, degree: int) -> Ends:
    chosen = [random.choice(units, degree, replace=False, shuffle=False) for _ in range(units)]
    return np.repeat(np.arange(units, dtype=np.int32), degree), np.concatenate(chosen)


def total(random: Generator, units: int, degree: int) -> Ends:
    sources, targets = random.integers(units, size=(2, units * degree), dtype=np.int32)
    return sources, targets


Draw = Callable[[Generator, int, int], Ends]
WAYS: dict[str, tuple[Callable[[int, int], dict[str, object]], Draw]] = {
    "probability": (lambda units, degree: {"probability": degree / units}, by_probability),
    "distance": (
        lambda _, degree: {"probability": f"exp(-abs(pre(index) - post(index)) / {degree}) / 2"},
        by_distance,
    ),
    "out_degree": (lambda _, degree: {"out_degree": degree}, distinct),
    "in_degree": (lambda _, degree: {"in_degree": degree}, lambda *own: distinct(*own)[::-1]),
    "total": (lambda units, degree: {"total": units * degree, "multiple": True}, total),
}


def time_peer(draw: Draw, units: int, degree: int, has_delays: bool) -> Timed:
    def build() -> float:
        random = np.random.default_rng(0)
        rows, targets = draw(random, units, degree)
        lags = 20 if has_delays else 1
        if has_delays:
            rows = rows * lags + random.integers(lags, size=len(rows), dtype=np.int32)
        weights = 1 + random.standard_normal(len(rows), np.float32) / 10
        graph = sparse.coo_array((weights, (rows, targets)), (units * lags, units)).tocsr()
        return float(graph.data.sum() / units)

    return best_of(build)


def rows(_: Interfaces) -> Iterator[Row]:
    for way, has_delays in [*((way, False) for way in WAYS), ("total", True)]:
        connect, draw = WAYS[way]
        for units, degree in (2100, 70), (27_000, 650):
            projection = {"from": "p", "to": "p", "connect": connect(units, degree)}
            projection |= {"weight": "normal(1, 0.1)"}
            projection |= {"delay": "uniform(0.5 ms, 20.49 ms)"} if has_delays else {}
            model = write_model(
                0,
                f"sum(W) / {units}",
                populations={"p": {"size": units}},
                projections={"W": projection},
            )
            yield Row(
                f"By {way}{' with delays' * has_delays}, {units} x {degree}",
                run_of(model),
                "SciPy",
                partial(time_peer, draw, units, degree, has_delays),
            )
