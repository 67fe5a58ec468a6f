"""Recording at every step, checkpoints and saved states, beside the same run without them."""

import os
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path

from features import Row, Task, Timed, best_of, run_of, write_model
from features.interfaces import Interfaces
from workloads import built_in

FLOOR = 1 / 1.1
PIECE = bytes(4 << 20)


def network(name: str, file: str, record: str | None, measure: str, **parameters: object) -> str:
    model = built_in(f"networks/{name}")
    model["parameters"] |= parameters
    model["record"] = {"measure": {"of": measure, "at": "end"}}
    model["record"] |= {"each": {"of": record}} if record else {}
    return write_model(0, "", file, **model)


def plain_write(size: int, syncs: bool) -> float:
    def write() -> None:
        Path("plain.bin").unlink(missing_ok=True)
        with open("plain.bin", "wb", buffering=0) as file:
            for done in range(0, size, len(PIECE)):
                file.write(memoryview(PIECE)[: size - done])
            if syncs:
                os.fsync(file.fileno())

    return best_of(write)[0]


def limit(interfaces: Interfaces, bare: Task, file: str | None, syncs: bool = False) -> Timed:
    """The bare run, and a plain write of as many bytes as `file` has."""
    writing = 0 if file is None else plain_write(Path(file).stat().st_size, syncs)
    seconds, measure = interfaces.by_python(bare, "measure")
    return max(seconds, interfaces.by_cpp(bare)) + writing, measure


def records(interfaces: Interfaces) -> Iterator[Row]:
    small, large = {"units": 170, "length": 30_000}, {"inputs": 700, "units": 3300, "length": 3000}
    cases: list[tuple[str, str, Mapping[str, object], int, bool]] = [
        ("lateral", "mean(dg.y)", small, 12, False),
        ("lateral", "dg.y", small, 12, True),
        ("lateral", "dg.y", large, 2, False),
        ("cuba", "net.spike", {"units": 900, "length": "20 s"}, 4, False),
        ("cuba", "net.spike", {"units": 30_000, "length": "2 s"}, 1, False),
        ("cuba", "net.v", {"units": 30_000, "length": "1 s"}, 1, True),
    ]
    for name, record, parameters, agents, writes_much in cases:
        measure = "mean(dg.y)" if name == "lateral" else "mean(net.v)"
        bare = run_of(network(name, "bare.json", None, measure, **parameters), agents=agents)
        yield Row(
            f"Recording `{record}`, {parameters['units']} x {agents}",
            run_of(network(name, "model.json", record, measure, **parameters), agents=agents),
            "No record" + ", and a plain write" * writes_much,
            partial(limit, interfaces, bare, "result.h5" if writes_much else None),
            FLOOR,
        )


def states(interfaces: Interfaces) -> Iterator[Row]:
    for units, length in (170, 150_000), (2300, 5000):
        model = network("lateral", "model.json", None, "mean(dg.y)", units=units, length=length)
        bare = run_of(model, agents=4)
        yield Row(
            f"A checkpoint every 0.5 s, {units} x 4",
            run_of(model, agents=4, checkpoint_every=0.5),
            "None",
            partial(limit, interfaces, bare, None),
            FLOOR,
        )
        model = network("lateral", "model.json", None, "mean(dg.y)", units=units, length=1000)
        yield Row(
            f"Saving the state, {units} x 4",
            run_of(model, agents=4, save_state="state.h5"),
            "Not saving, and a plain write",
            partial(limit, interfaces, bare, "state.h5"),
            FLOOR,
        )
        interfaces.by_cpp(run_of(model, agents=4, save_state="state.h5"))
        yield Row(
            f"Loading the state, {units} x 4",
            run_of(model, agents=4, load_state="state.h5"),
            "Not loading, and a plain write",
            lambda bare=bare: (limit(interfaces, bare, "state.h5")[0], None),  # type: ignore[misc]
            FLOOR,
        )


def rows(interfaces: Interfaces) -> Iterator[Row]:
    yield from records(interfaces)
    yield from states(interfaces)
