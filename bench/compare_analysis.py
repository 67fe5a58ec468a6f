"""Times resampled decoding beside scikit-learn, and the analyses of a very large recording."""

import json
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np

from peers import Floats
from time_peer import cores

# Trials, units and resamples.
SIZES = [(100, 60, 200), (300, 1400, 20), (1000, 200, 10), (600, 7000, 5)]
FLOOR = 5
LARGE = (7000, 100_000)


def timed(command: list[str | Path]) -> tuple[float, int, str]:
    """Seconds, the most memory in bytes, and what was printed."""
    start = time.perf_counter()
    # GNU time starts it, since a child of this process would inherit this one's peak.
    done = subprocess.run(["time", "-f", "%M", *command], capture_output=True, text=True)
    if done.returncode != 0:
        raise RuntimeError(done.stderr)
    return time.perf_counter() - start, int(done.stderr.split()[-1]) * 1024, done.stdout


def write_events(path: Path, times: Floats, classes: Floats) -> None:
    np.savetxt(path, np.c_[times, classes], delimiter=",", header="time,kind", comments="")


def time_peer(
    classifier: str, samples: Floats, classes: Floats, resamples: int
) -> tuple[float, float]:
    """The faster of one process and one on each core, and the accuracy."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import RepeatedStratifiedKFold, cross_val_score
    from sklearn.preprocessing import scale
    from sklearn.svm import LinearSVC

    peer = LinearSVC() if classifier == "svm" else LogisticRegression(max_iter=1000)

    def with_jobs(jobs: int, repeats: int) -> tuple[float, float]:
        start = time.perf_counter()
        folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
        scores = cross_val_score(peer, scale(samples), classes, cv=folds, n_jobs=jobs)
        return time.perf_counter() - start, float(scores.mean())

    with_jobs(cores(), 1)  # starts the processes
    return min(with_jobs(jobs, resamples) for jobs in (1, cores()))


def compare_decoding(hebbly: str) -> list[bool]:
    """Prints a row for each case, and says whether it reaches the floor."""
    held = []
    for trials, units, resamples in SIZES:
        random = np.random.default_rng(0)
        classes = (np.arange(trials) % 2).astype(np.float32)
        samples = (
            random.normal(size=(trials, units))
            + random.normal(size=(trials, 5)) @ random.normal(size=(5, units)) / 3
        )
        samples += (
            np.outer(classes, random.normal(size=units)) * (10 / trials / units) ** 0.25 * 1.5
        )
        with tempfile.TemporaryDirectory() as directory:
            file, events = Path(directory, "cells.npy"), Path(directory, "events.csv")
            np.save(file, samples.T.astype(np.float32))
            write_events(events, np.arange(trials, dtype=np.float32), classes)
            for classifier in ("logistic", "svm"):
                options = [
                    "--rate=1",
                    "--units-in=rows",
                    f"--events={events}",
                    "--label=kind",
                    "--json",
                ]
                options += [f"--classifier={classifier}", f"--resamples={resamples}"]
                ours, _, text = min(
                    timed([hebbly, "analyze", "decode", file, *options]) for _ in range(3)
                )
                theirs, accuracy = time_peer(
                    classifier, samples.astype(np.float32), classes, resamples
                )
                if abs(json.loads(text)["accuracy"] - accuracy) > 0.03:
                    raise RuntimeError(
                        f"scikit-learn's accuracy is {accuracy}, and Hebbly gives {text}"
                    )
                held.append(theirs / ours >= FLOOR)
                verdict = f"{theirs / ours:.1f}x of {FLOOR}x{'' if held[-1] else ', missed'}"
                print(
                    f"| {trials} x {units} x {resamples}, {classifier} "
                    f"| {theirs:.2f} | {ours:.3f} | {verdict} |",
                    flush=True,
                )
    return held


def time_large(hebbly: str) -> list[bool]:
    """Prints a row for each measure, and says whether all fit in twice the recording's size."""
    held = []
    with tempfile.TemporaryDirectory() as directory:
        file, events = Path(directory, "cells.npy"), Path(directory, "events.csv")
        random = np.random.default_rng(0)
        with file.open("wb") as stream:
            np.lib.format.write_array_header_1_0(  # type: ignore[no-untyped-call]
                stream, {"descr": "<f4", "fortran_order": False, "shape": LARGE}
            )
            for _ in range(LARGE[0]):
                stream.write((1 + random.random(LARGE[1], np.float32)).tobytes())
        write_events(
            events, np.arange(3, 3300, 6, dtype=np.float32), np.arange(550, dtype=np.float32) % 2
        )
        reading = [str(file), "--rate=30", "--dff=running", f"--events={events}"]
        measures = [
            "responsive",
            "correlation",
            "dimensionality",
            "decode",
            "reactivations",
            "time",
            "mbtdr",
        ]
        for measure in ["data", *measures]:
            cut = (
                ["analyze", measure, "--label=kind", "--window=0s,3s"]
                if measure in measures
                else [measure]
            )
            seconds, memory, _ = timed([hebbly, *cut, *reading])
            ratio = memory / file.stat().st_size
            held.append(ratio <= 2)
            print(
                f"| `{measure}` | {seconds:.1f} "
                f"| {ratio:.2f}x of 2x{'' if held[-1] else ', missed'} |",
                flush=True,
            )
    return held
