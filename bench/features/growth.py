"""Time and memory at ten times the usual work, through the command."""

import json
import re
from collections.abc import Callable
from pathlib import Path

import compare_gradients
from compare_analysis import timed
from features import write_model
from features.analyses import write_recording
from features.interfaces import Interfaces

SLACK = 1.3


def recorded(measure: str, units: int, trials: int) -> list[str]:
    write_recording(units, trials)
    options = ["--rate=10", "--events=events.csv", "--label=kind", "--window=0,1.5"]
    return ["analyze", measure, "traces.npy", "--units-in=rows", *options]


def run(model: str, agents: int = 2, **settings: object) -> list[str]:
    options = [f"--set={name}={value}" for name, value in settings.items()]
    return ["run", model, f"--agents={agents}", "--force", "--device=cpu", *options]


def run_protocol(protocol: list[dict[str, object]], **record: str) -> list[str]:
    model = {"format": 1, "dt": "1 ms", "state": {"x": 0}, "step": ["x += 1"]}
    sections = {"protocol": protocol, "record": {"x": {"of": "x", **record}}}
    Path("protocol.json").write_text(json.dumps(model | sections))
    return run("protocol.json", agents=1)


def run_phases(phase_count: int) -> list[str]:
    return run_protocol([{"name": f"p{index}", "steps": 10} for index in range(phase_count)])


def run_nested_trials(trial_count: int) -> list[str]:
    children = [{"name": "cue", "steps": 3}, {"name": "pause", "steps": 2}]
    return run_protocol([{"name": "trial", "repeat": trial_count, "phases": children}], by="trial")


def run_records(record_count: int) -> list[str]:
    records = {f"r{index}": {"of": f"sum(p.x) + {index}"} for index in range(record_count)}
    population = {"p": {"size": 100, "state": {"x": 0}}}
    return run(write_model(20_000, "0", populations=population, step=["p.x += 1"], record=records))


def run_gradient(step_count: int) -> list[str]:
    model = compare_gradients.make_model(compare_gradients.GradientCase(128, 1))
    model["protocol"][0] |= {"repeat": 2, "steps": step_count}
    Path("gradient.json").write_text(json.dumps(model))
    return run("gradient.json")


def run_conditions(condition_count: int) -> list[str]:
    Path("conditions.csv").write_text("\n".join(["gain", *map(str, range(condition_count))]))
    sections = {"parameters": {"gain": 1}, "state": {"x": 0}, "step": ["x += gain"]}
    model = write_model(1000, "x", "conditions.json", **sections)
    return [*run(model, agents=1), "--conditions=conditions.csv"]


# The arguments for once or ten times as much, and by how much the work then grows.
CASES: dict[str, tuple[Callable[[int], list[str]], int]] = {
    "Units of `lateral`": (lambda k: run("lateral", inputs=100 * k, units=1000 * k), 100),
    "Units of `cuba`": (lambda k: run("cuba", units=40_000 * k), 10),
    "Units of `brunel-stdp`": (lambda k: run("brunel-stdp", units=2000 * k, length="0.3 s"), 100),
    "Agents of `lateral`": (lambda k: run("lateral", 256 * k), 10),
    "Agents of `cuba`": (lambda k: run("cuba", 16 * k), 10),
    "Steps of `lateral`": (lambda k: run("lateral", length=400_000 * k), 10),
    "Steps of `cuba`": (lambda k: run("cuba", length=f"{20 * k} s"), 10),
    "Phases": (lambda k: run_phases(150 * k), 10),
    "Records": (lambda k: run_records(25 * k), 10),
    "Steps of a gradient": (lambda k: run_gradient(20_000 * k), 10),
    "Rows of conditions": (lambda k: run_conditions(10_000 * k), 10),
    "Trials with nested phases": (lambda k: run_nested_trials(100_000 * k), 10),
}
for name in "average", "responsive", "decode", "time", "reactivations", "mbtdr":
    CASES[f"Frames for `{name}`"] = (lambda k, name=name: recorded(name, 700, 500 * k), 10)  # type: ignore[misc]
    CASES[f"Units for `{name}`"] = (lambda k, name=name: recorded(name, 700 * k, 500), 10)  # type: ignore[misc]


def compare(interfaces: Interfaces, only: str) -> list[bool]:
    held = []
    for name, (arguments, work) in CASES.items():
        if not re.search(only, name):
            continue
        (time, memory, _), (more_time, more_memory, _) = (
            timed([interfaces.command, *arguments(k)]) for k in (1, 10)
        )
        held.append(max(more_time / time, more_memory / memory) <= SLACK * work)
        print(
            f"| {name}, {work}x the work | {time:.2f} to {more_time:.2f} "
            f"| {memory / 1e6:.0f} to {more_memory / 1e6:.0f}{'' if held[-1] else ', missed'} |",
            flush=True,
        )
    return held
