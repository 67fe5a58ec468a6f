"""Hebbly's figures. They need only its files, so the command can draw them without the module."""

import json
import sys
from pathlib import Path

NEEDS = "matplotlib xarray h5netcdf h5py"


def fail(message: str, status: int) -> None:
    print(f"error: {message}", file=sys.stderr)
    sys.exit(status)


def main() -> None:
    """Takes a result, a directory or a comparison's JSON; the figure's file; and the
    keyword arguments of draw_result, as JSON."""
    subject, out = map(Path, sys.argv[1:3])
    options = json.loads(sys.argv[3])
    if options and (subject.is_dir() or subject.suffix == ".json"):
        fail(
            f"{subject}: the options apply only to a result file\n  Name one, or leave them out.", 2
        )
    try:
        import matplotlib

        matplotlib.use("agg")
        from hebbly_figures import comparisons, networks, results, selection, studies
    except ImportError as error:
        fail(
            f"{error}\n  Figures need: {sys.executable} -m pip install {NEEDS}",
            1,
        )
    try:
        if (subject / "report.json").is_file():
            figure = networks.draw_directory(subject)
        elif subject.is_dir():
            figure = studies.draw_study(subject)
        elif subject.suffix == ".json":
            figure = comparisons.draw_comparison(json.loads(subject.read_text()))
        else:
            figure = results.draw_result(subject, **options)
    except (selection.OptionError, selection.UnknownRecord) as error:
        fail(f"{subject}: {error.args[0]}", 2)
    except (OSError, KeyError, ValueError) as error:
        fail(
            f"{subject}: the figure cannot be drawn ({error})\n  Give a result of hebbly.",
            2,
        )
    try:
        figure.savefig(out, dpi=110)
    except (OSError, ValueError) as error:
        fail(f"{out}: {error}\n  Name a .png, .pdf or .svg file in a directory that exists.", 2)
