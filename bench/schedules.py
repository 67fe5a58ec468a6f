"""Times the automatic schedule beside each forced one. It may be 15% slower than the best."""

import argparse
import json
import subprocess
import sys

SLACK = 1.15
ROUNDS = 5  # taken in turn, so that a busy moment hits all schedules alike
SIZES = (8, 16, 24, 32, 48, 64, 100, 150, 300, 700, 1500, 3000)


def seconds_a_step(command: list[str], schedule: str) -> list[float]:
    """By size. The sizes whose agents do not fit on the chip are missing at the end."""
    sizes = list(SIZES)
    while True:
        options = [f"--schedule={schedule}", f"--sizes={','.join(map(str, sizes))}"]
        done = subprocess.run([*command, *options], capture_output=True, text=True)
        if "does not fit" not in done.stderr:
            done.check_returncode()
            return [row["seconds_per_step"] for row in json.loads(done.stdout)["rows"]]
        sizes.pop()


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rules", nargs="*", default=["oja", "lateral"])
    parser.add_argument("--hebbly", default="build/bin/hebbly")
    parser.add_argument("--agents", default="2")
    options = parser.parse_args()
    worst = 0.0
    for rule in options.rules:
        command = [options.hebbly, "bench", rule, f"--agents={options.agents}", "--seconds=0.1"]
        table: dict[int, dict[str, float]] = {size: {} for size in SIZES}
        for schedule in ROUNDS * ("auto", "streaming", "resident", "deferred"):
            times = seconds_a_step([*command, "--json"], schedule)
            for size, seconds in zip(SIZES, times, strict=False):
                table[size][schedule] = min(seconds, table[size].get(schedule, seconds))
        for size, best in table.items():
            ratio = best["auto"] / min(best.values())
            worst = max(worst, ratio)
            cells = ", ".join(f"{name} {1e6 * seconds:.2f}" for name, seconds in best.items())
            print(f"{rule} {size}: {cells} µs a step; auto takes {ratio:.2f} of the best")
    return 0 if worst <= SLACK else 1


if __name__ == "__main__":
    sys.exit(main())
