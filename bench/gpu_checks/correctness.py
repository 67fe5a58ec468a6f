"""The main job, the GPU tests, compute-sanitizer and the studies, each in its own process."""

import json
import tempfile
import time
from functools import partial
from pathlib import Path

from gpu_checks.runner import SOURCE_DIRECTORY, Check, CheckResult, read_output
from time_hebbly import Hebbly

STUDIES = sorted(path.parent.name for path in SOURCE_DIRECTORY.glob("models/*/study.cpp"))

SPIKING_MODEL = str(SOURCE_DIRECTORY / "tests/models/spiking.json")
LATERAL = ["lateral", "--set=length=40"]
# The arguments of `hebbly run` that reach each family of kernels.
SANITIZED_RUNS = {
    "resident": ["pattern-separation", "--set=days=1", "--set=visit_length=2s"],
    # racecheck takes 8 s for each step of a cluster.
    "resident-cluster": [
        "lateral",
        "--set=length=3",
        "--set=inputs=175",
        "--set=units=700",
        "--schedule=resident",
    ],
    "streaming": [*LATERAL, "--set=inputs=37", "--set=units=301", "--schedule=streaming"],
    "deferred": [*LATERAL, "--set=inputs=37", "--set=units=301", "--schedule=deferred"],
    "event-driven-resident": [SPIKING_MODEL, "--schedule=resident"],
    "event-driven-short-delays": [SPIKING_MODEL, "--set=targets=1030", "--schedule=streaming"],
    "event-driven-long-delays": [
        "brunel-stdp",
        "--set=units=1000",
        "--set=length=6ms",
        "--set=drive=60kHz",
        "--schedule=streaming",
    ],
}


def run_main_job(hebbly: Hebbly) -> CheckResult:
    """The run of `make demo`, which must take the GPU and the resident schedule by default."""
    with tempfile.TemporaryDirectory() as directory:
        start = time.monotonic()
        arguments = ["pattern-separation", "--agents=256", f"--out={directory}/demo.h5", "--json"]
        process = hebbly.run_process([hebbly.command, "run", *arguments])
        wall_seconds = time.monotonic() - start
    if process.returncode != 0:
        return {"outcome": "failed", "detail": process.stderr}
    report = json.loads(process.stdout)
    is_expected = report["device"].startswith("cuda") and report["schedule"] == "resident"
    stages = ", ".join(f"{stage} {seconds:.2f} s" for stage, seconds in report["seconds"].items())
    return {
        "outcome": "passed" if is_expected else "failed",
        "summary": f"{report['schedule']}, {stages}, in all {wall_seconds:.2f} s",
        "report": report,
    }


def run_test(hebbly: Hebbly, executable: Path, name: str) -> CheckResult:
    process = hebbly.run_process([executable, f"--gtest_filter={name}"])
    if process.returncode != 0:
        return {"outcome": "failed", "detail": process.stdout + process.stderr}
    return {"outcome": "skipped" if "[  SKIPPED ]" in process.stdout else "passed"}


def run_sanitizer(hebbly: Hebbly, tool: str, arguments: list[str]) -> CheckResult:
    with tempfile.TemporaryDirectory() as directory:
        sanitizer = ["compute-sanitizer", f"--tool={tool}", "--error-exitcode=9", "--print-limit=4"]
        options = ["--agents=2", "--device=cuda", f"--out={directory}/result.h5", "--json"]
        process = hebbly.run_process([*sanitizer, hebbly.command, "run", *arguments, *options])
    outcome = "passed" if process.returncode == 0 else "failed"
    return {"outcome": outcome, "detail": process.stdout + process.stderr}


def run_study(hebbly: Hebbly, study: str) -> CheckResult:
    with tempfile.TemporaryDirectory() as directory:
        options = ["--quick", "--device=cuda", "--no-figure", f"--out={directory}/results"]
        process = hebbly.run_process([hebbly.command, "reproduce", study, *options])
    outcome = "passed" if process.returncode == 0 else "failed"
    return {"outcome": outcome, "summary": "", "detail": process.stderr + process.stdout}


def list_gpu_tests(executable: Path) -> list[str]:
    """Those of random models take longest, so they come first."""
    names, suite = [], ""
    listing = read_output(executable, "--gtest_list_tests", "--gtest_filter=*/gpu_*:RealGpu*")
    for line in listing.splitlines():
        if line.startswith(" "):
            names.append(suite + line.split()[0])
        else:
            suite = line.split()[0]
    return sorted(names, key=lambda name: "Random" not in name)


def make_main_job_check(hebbly: Hebbly) -> Check:
    return Check("main-job", partial(run_main_job, hebbly))


def list_checks(hebbly: Hebbly) -> list[Check]:
    executable = Path(hebbly.command).with_name("hebbly_tests")
    return [
        *(Check(f"study {study}", partial(run_study, hebbly, study)) for study in STUDIES),
        *(
            Check(f"{tool} {name}", partial(run_sanitizer, hebbly, tool, arguments))
            for tool in ("racecheck", "memcheck")
            for name, arguments in SANITIZED_RUNS.items()
        ),
        *(
            Check(f"test {name}", partial(run_test, hebbly, executable, name))
            for name in list_gpu_tests(executable)
        ),
    ]
