"""Times each feature through the command, C++ and Python, beside a peer or the machine's limit."""

import argparse
import contextlib
import importlib
import re
import sys
import tempfile
from pathlib import Path

from compare import print_heading
from features import Row, growth
from features.interfaces import Interfaces

GROUPS = ("starting", "parts", "graphs", "storage", "readers", "lists", "analyses")


def milliseconds(seconds: float | None) -> str:
    return "" if seconds is None else f"{1e3 * seconds:.{1 if seconds < 0.1 else 0}f}"


def compare(interfaces: Interfaces, row: Row) -> bool:
    """Prints the row, and says whether the slower of C++ and Python reaches its floor."""
    command, cpp = interfaces.by_command(row.task), interfaces.by_cpp(row.task)
    python, ours = interfaces.by_python(row.task, row.measure)
    seconds, theirs = row.time_peer() if row.time_peer else (None, None)
    if theirs is not None and not (ours and abs(theirs / ours - 1) <= row.tolerance):
        print(f"| {row.name} | {row.peer} measures {theirs}, and Hebbly {ours} |", flush=True)
        return False
    ratio = None if seconds is None else seconds / max(cpp, python)
    holds = ratio is None or ratio >= row.floor
    cells = [row.name, *map(milliseconds, (command, cpp, python, seconds)), row.peer]
    verdict = "" if ratio is None else f"{ratio:.2f}x{'' if holds else ', missed'}"
    print(f"| {' | '.join(cells)} | {verdict} |", flush=True)
    return holds


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("groups", nargs="*", help=f"of {', '.join(GROUPS)} and growth")
    parser.add_argument("--only", default="", help="a regular expression for the rows' names")
    parser.add_argument("--build", default="build", type=Path)
    options = parser.parse_args()
    interfaces = Interfaces(options.build.resolve())
    held = []
    for group in options.groups or [*GROUPS, "growth"]:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            if group == "growth":
                print_heading("At ten times the work", ["More of", "Seconds", "Memory in MB"])
                held += growth.compare(interfaces, options.only)
                continue
            heads = [group.title(), "Command", "C++", "Python", "Peer", "Which", "Ratio"]
            print_heading("Milliseconds", heads)
            for row in importlib.import_module(f"features.{group}").rows(interfaces):
                if re.search(options.only, row.name):
                    held.append(compare(interfaces, row))
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
