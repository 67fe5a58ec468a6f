"""Times a task through the command, the C++ API and Python."""

import json
import subprocess
import sys
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import Any

import h5py

from features import Task, best_of

READING = ("rate", "events", "dff")


def arguments_of(task: Task) -> list[str]:
    words = [task.verb, *task.words]
    for name, value in task.options.items():
        option = "--" + name.replace("_", "-")
        if isinstance(value, dict):
            mark = ":" if name == "free" else ","
            words += [f"{option}={key}={mark.join(each)}" for key, each in value.items()]
        else:
            words.append(f"{option}={','.join(map(str, value)) if name == 'window' else value}")
    return words + (["--force", "--device=cpu"] if task.verb in ("run", "fit") else [])


class Interfaces:
    def __init__(self, build: Path) -> None:
        self.command = str(build / "bin" / "hebbly")
        self.program = str(build / "bin" / "hebbly_call_api")
        self.packages = str(build / "share" / "hebbly" / "python")
        sys.path.insert(0, self.packages)
        warnings.simplefilter("ignore", UserWarning)

    def by_command(self, task: Task) -> float | None:
        """With the start of the process."""
        if task.verb == "loop":
            return None
        return best_of(lambda: len(output_of([self.command, *arguments_of(task)])))[0]

    def by_cpp(self, task: Task) -> float:
        return float(output_of([self.program, json.dumps(asdict(task))]))

    def by_python(self, task: Task, measure: str) -> tuple[float, float | None]:
        import xarray  # noqa: F401  # as the peers' libraries, it is not timed

        found = None

        def once() -> None:
            nonlocal found
            found = call(task)

        seconds = best_of(once)[0]
        if task.verb in ("run", "loop"):
            with h5py.File(task.options["out"]) as file:
                return seconds, float(file[measure]["value"][...].mean())
        if found is None or measure not in found:
            return seconds, None
        return seconds, float(found[measure].mean())


def output_of(command: list[str]) -> str:
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return done.stdout


def call(task: Task) -> Any:  # noqa: ANN401
    import hebbly

    words, options = task.words, dict(task.options)
    if task.verb == "run":
        return hebbly.run(words[0], force=True, device="cpu", progress=False, **options)
    if task.verb == "loop":
        simulation = hebbly.Simulation(words[0], force=True, device="cpu", **options)
        while not simulation.is_over:
            simulation.advance()
            simulation[words[2]] = simulation.read(words[1])
        return simulation.finish()
    reading = {name: options.pop(name) for name in READING if name in options}
    recording = hebbly.Recording(words[-1], **reading)
    if task.verb == "data":
        return recording.to_xarray()
    if task.verb == "analyze":
        return hebbly.analyze(words[0], recording, **options)
    if task.verb == "compare":
        return hebbly.compare(hebbly.Result(words[0]), recording, **options)
    del options["out"]
    hebbly.fit(words[0], recording, device="cpu", progress=False, **options)
    return None
