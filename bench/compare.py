"""Times Hebbly beside JAX, PyTorch, Brian2, GeNN and BrainPy, and checks that the rates agree."""

import argparse
import importlib.util
import shutil
import sys

import compare_analysis
import compare_fly
import compare_gradients
import compare_layered
import compare_rls
import compare_spiking
import compare_studies
from spiking_networks import NETWORK_BUILDERS
from time_hebbly import Hebbly
from time_peer import fastest, in_own_process
from workloads import CASES, Case

NAMED = [
    *NETWORK_BUILDERS,
    *compare_studies.CASES,
    *compare_layered.CASES,
    *compare_gradients.CASES,
    *compare_fly.CASES,
    "decoding",
    "large-recording",
]
PEERS = {"jax": "on_jax", "torch": "on_torch", "pygenn": "on_genn"}


def compare(hebbly: Hebbly, case: Case, peers: list[str]) -> bool:
    """Prints a row, and says whether it reaches its floor."""
    trace = hebbly.trace(case)
    times = {}
    for peer in peers:
        seconds, form = in_own_process(fastest, PEERS[peer], case, hebbly.device, trace)
        print(f"{case}: {peer} is fastest as {form}", file=sys.stderr)
        times[peer] = seconds
    ours = hebbly.time(case)
    print(f"{case}: {ours.steps} steps on {ours.device}", file=sys.stderr)
    best = min(times.values())
    holds = case.floor is None or best / ours.seconds >= case.floor
    cells = [
        f"`{case.network}` {case.inputs} x {case.units} x {case.agents}",
        *(f"{case.updates / seconds / 1e9:.1f}" for seconds in [*times.values(), ours.seconds]),
        ours.schedule,
        "" if ours.active is None else f"{ours.active:.0%}",
        f"{best / ours.seconds:.1f}x",
        "" if case.floor is None else f"{case.floor}x",
    ]
    print(f"| {' | '.join(cells)}{'' if holds else ', missed'} |", flush=True)
    return holds


def print_heading(unit: str, heads: list[str]) -> None:
    print(f"\n{unit}\n\n| {' | '.join(heads)} |\n|{' --- |' * len(heads)}", flush=True)


def main() -> int:
    installed = [peer for peer in PEERS | compare_spiking.PEERS if importlib.util.find_spec(peer)]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "cases",
        nargs="*",
        type=lambda text: text if text in [*NAMED, *compare_rls.CASES] else Case.parse(text),
        help=f"NETWORK:INPUTS:UNITS:AGENTS, or one of {', '.join([*NAMED, *compare_rls.CASES])}",
    )
    parser.add_argument("--hebbly", default="build/bin/hebbly")
    parser.add_argument(
        "--device", choices=CASES, default="cuda" if shutil.which("nvidia-smi") else "cpu"
    )
    parser.add_argument("--peer", action="append", choices=installed, help="default: all of these")
    options = parser.parse_args()
    hebbly = Hebbly(options.hebbly, options.device)
    chosen = options.cases or [
        *CASES[options.device],
        *NAMED,
        *compare_rls.DEVICE_CASES[options.device],
    ]
    held = []

    cases = [case for case in chosen if isinstance(case, Case)]
    peers = [peer for peer in options.peer or installed if peer in PEERS]
    if cases and peers:
        heads = [
            "Inputs x units x agents",
            *peers,
            "Hebbly",
            "Schedule",
            "Active",
            "Ratio",
            "Floor",
        ]
        print_heading("G updates/s", heads)
        held += [compare(hebbly, case, peers) for case in cases]

    spiking = [case for case in compare_spiking.CASES[options.device] if case.network in chosen]
    peers = [peer for peer in options.peer or installed if peer in compare_spiking.PEERS]
    peers = [peer for peer in peers if options.device == "cpu" or peer != "brian2"]
    if peers == ["brainpy"]:
        spiking = [case for case in spiking if case.network in compare_spiking.BRAINPY_NETWORKS]
    if spiking and peers:
        print_heading("µs a step", ["Network x agents", *peers, "Hebbly", "Ratio, of its floor"])
        held += [compare_spiking.compare(hebbly, case, peers) for case in spiking]

    names = [name for name in compare_fly.CASES if name in chosen]
    if names and options.device == "cpu" and "brian2" in (options.peer or installed):
        print_heading("µs a step", ["Network x agents", "brian2", "Hebbly", "Ratio, of its floor"])
        held += [compare_fly.compare(hebbly, name) for name in names]

    for module in (compare_studies, compare_layered, compare_gradients):
        names = [name for name in module.CASES if name in chosen]
        if names and "jax" in (options.peer or installed):
            print_heading("µs a step", ["Model x agents", "jax", "Hebbly", "Ratio, of its floor"])
            held += [module.compare(hebbly, name) for name in names]
    if names := [name for name in compare_rls.CASES if name in chosen]:
        print_heading("µs a step", ["Units", "Peer", "Hebbly", "Ratio, of its floor"])
        held += [compare_rls.compare(hebbly, name) for name in names]
    if "decoding" in chosen:
        heads = ["Trials x units x resamples", "scikit-learn", "Hebbly", "Ratio, of its floor"]
        print_heading("Seconds", heads)
        held += compare_analysis.compare_decoding(options.hebbly)
    if "large-recording" in chosen:
        print_heading("7,000 cells and 100,000 frames", ["Command", "Seconds", "Memory"])
        held += compare_analysis.time_large(options.hebbly)
    if not held:
        parser.error("no peer of these cases is installed; `make bench` installs some")
    return 0 if all(held) else 1


if __name__ == "__main__":
    sys.exit(main())
