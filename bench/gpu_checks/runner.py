"""Runs checks before a deadline, and appends each result to a log of JSON lines."""

import json
import shutil
import subprocess
import sys
import threading
import time
import traceback
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

SOURCE_DIRECTORY = Path(__file__).resolve().parents[2]
MAX_DETAIL_LENGTH = 4000

# Has an "outcome": passed, skipped, failed, timeout, or slow for a benchmark below its floor.
CheckResult = dict[str, Any]


@dataclass(frozen=True)
class Check:
    name: str
    run: Callable[[], CheckResult]
    compile: Callable[[], object] = lambda: None  # fills the caches that `run` reads


def read_output(*command: str | Path) -> str:
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout.strip()


def describe_environment() -> dict[str, str]:
    if shutil.which("nvidia-smi") is None:
        sys.exit("error: nvidia-smi is not installed\n  Run this on a host with an NVIDIA driver.")
    query = read_output("nvidia-smi", "--query-gpu=name,driver_version", "--format=csv,noheader")
    device, driver = query.splitlines()[0].rsplit(", ", 1)
    commit_file = SOURCE_DIRECTORY / "COMMIT"  # only a bundle has it
    commit = (
        commit_file.read_text().strip()
        if commit_file.exists()
        else read_output("git", "-C", SOURCE_DIRECTORY, "describe", "--always", "--dirty")
    )
    return {"device": device, "driver": driver, "commit": commit}


class Runner:
    def __init__(self, log_path: Path, timeout: float) -> None:
        self.start_time = time.monotonic()
        self.deadline = self.start_time + timeout
        self.log_path = log_path
        self.environment = describe_environment()
        self.outcomes: Counter[str] = Counter()
        self.lock = threading.Lock()
        print(*self.environment.values(), sep=", ", flush=True)

    def compile(self, check: Check) -> None:
        """A failure here recurs in `run`, which logs it."""
        if time.monotonic() < self.deadline:
            check.compile()

    def run(self, check: Check) -> None:
        start = time.monotonic()
        try:
            result = check.run() if start < self.deadline else {"outcome": "timeout"}
        except subprocess.TimeoutExpired:
            result = {"outcome": "timeout"}
        except Exception:  # one failed check must not end the others
            result = {"outcome": "failed", "detail": traceback.format_exc()}
        if "detail" in result:
            result["detail"] = result["detail"][-MAX_DETAIL_LENGTH:]
        times = {"start": start - self.start_time, "seconds": time.monotonic() - start}
        record = {"name": check.name, **result, **times, **self.environment}
        with self.lock, self.log_path.open("a") as log:
            print(json.dumps(record), file=log)
            self.outcomes[result["outcome"]] += 1
            if "summary" in result or result["outcome"] not in ("passed", "skipped"):
                print(f"{result['outcome']:8}{check.name}  {result.get('summary', '')}", flush=True)

    def print_summary(self) -> int:
        """Returns the exit status, which is 0 only if a check passed and none fell short."""
        counts = ", ".join(f"{count} {outcome}" for outcome, count in self.outcomes.items())
        seconds = time.monotonic() - self.start_time
        print(f"{counts or 'no check'} in {seconds:.0f} s; the log is {self.log_path}")
        return 0 if set(self.outcomes) - {"skipped"} == {"passed"} else 1
