"""Tests and times Hebbly on a GPU, and logs each result as it ends."""

import argparse
import os
import re
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from gpu_checks import correctness, speed
from gpu_checks.runner import SOURCE_DIRECTORY, Check, Runner
from time_hebbly import Hebbly
from time_peer import cores


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default="build", help="the directory that has bin/")
    parser.add_argument("--log", type=Path, default="gpu-check.jsonl", help="is appended to")
    parser.add_argument("--only", default="", help="a regular expression for the checks' names")
    parser.add_argument("--timeout", type=float, default=470, help="in seconds, for all checks")
    return parser.parse_args()


def run_checks(runner: Runner, build_directory: Path, name_pattern: str) -> None:
    def select(checks: list[Check]) -> list[Check]:
        return [check for check in checks if re.search(name_pattern, check.name)]

    hebbly = Hebbly(str(build_directory / "bin/hebbly"), "cuda", runner.deadline)
    first_rows, other_rows = map(select, speed.list_benchmarks(hebbly))
    for check in select([correctness.make_main_job_check(hebbly)]):
        runner.run(check)
    # Benchmarks compile concurrently, and are then timed one at a time with the GPU to themselves.
    with ThreadPoolExecutor() as pool:
        pool.map(runner.compile, first_rows)
    for check in first_rows:
        runner.run(check)
    with ThreadPoolExecutor(cores()) as test_pool, ThreadPoolExecutor(3) as compile_pool:
        compile_pool.map(runner.compile, reversed(other_rows))
        test_pool.map(runner.run, select(correctness.list_checks(hebbly)))
    for check in other_rows:
        runner.run(check)


def main() -> int:
    options = parse_arguments()
    with tempfile.TemporaryDirectory() as cache_directory:
        os.environ |= {
            "HEBBLY_REQUIRE_GPU": "1",
            "HEBBLY_SOURCE_DIR": str(SOURCE_DIRECTORY),
            "JAX_COMPILATION_CACHE_DIR": cache_directory,
            "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0",
            "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
            "OMP_WAIT_POLICY": "passive",
        }
        runner = Runner(options.log, options.timeout)
        run_checks(runner, options.build.resolve(), options.only)
    return runner.print_summary()


if __name__ == "__main__":
    sys.exit(main())
