"""What users call. Each module's `rows` writes inputs in the working directory and lists tasks."""

import json
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Task:
    """A subcommand with its words, and the options as Python names them."""

    verb: str
    words: list[str]
    options: dict[str, Any] = field(default_factory=dict)


Timed = tuple[float, float | None]  # seconds, and a measure that Hebbly's must agree with


@dataclass(frozen=True)
class Row:
    name: str
    task: Task
    peer: str = ""
    time_peer: Callable[[], Timed] | None = None
    floor: float = 1
    measure: str = "measure"  # the record, or the value of an analysis
    tolerance: float = 0.02


def best_of(work: Callable[[], float | None]) -> Timed:
    """Of five tries, or of as many as fit in a second."""
    tries: list[Timed] = []
    while len(tries) < 5 and sum(seconds for seconds, _ in tries) < 1:
        start = time.perf_counter()
        measure = work()
        tries.append((time.perf_counter() - start, measure))
    return min(tries, key=lambda each: each[0])


def write_model(steps: int, measure: str, name: str = "model.json", **sections: object) -> str:
    usual = {
        "format": 1,
        "dt": "1 ms",
        "protocol": [{"name": "run", "steps": steps}],
        "record": {"measure": {"of": measure, "at": "end"}},
    }
    Path(name).write_text(json.dumps(usual | sections))
    return name


def run_of(model: str, **options: object) -> Task:
    return Task("run", [model], {"out": "result.h5", **options})
