"""Each study's panels, from the files in its directory."""

import csv
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hebbly_figures.panels import band, grid, heatmap, legend
from hebbly_figures.results import draw_record, open_result

Panel = Callable[[Axes, Path], None]
RULES = ["Hebbian/anti-Hebbian", "fixed", "Hebbian", "three-factor", "backpropagation", "DFA"]
SILENCING = ["control", "without ET", "without IT", "without both"]
LEARNERS = ["backpropagation", "target learning", "Hebbian change", "no learning"]


def record(run: str, name: str, conditions: Sequence[str] = (), sample: int | None = None) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        with open_result(directory / f"{run}.h5") as tree:
            draw_record(panel, tree, name, conditions, sample)

    return draw


def of_every_run(name: str) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        for file in sorted(directory.glob("*.h5")):
            with open_result(file) as tree:
                band(panel, tree[name]["epoch"].values + 1, tree[name]["value"].values, file.stem)
        panel.set(xlabel="epoch", ylabel=name)
        legend(panel)

    return draw


def assemblies(name: str) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        with open_result(directory / "stability.h5") as tree:
            evoked, shown = tree["evoked/value"][0, :, 0].values, tree["evoked/shown"][0].values
            tuning = np.array([evoked[shown == k].mean(0) for k in np.unique(shown)])
            order = np.argsort(tuning.argmax(0), kind="stable")
            rates = tuning if name == "evoked" else tree["spontaneous/value"][0, 0, :400].values
        span = (-0.5, len(rates) - 0.5) if name == "evoked" else (0, 0.05 * len(rates))
        heatmap(panel, rates[:, order].T, "rate", (span[0], span[1], 0, len(order)))
        panel.set(
            xlabel="stimulus" if name == "evoked" else "time (s)", ylabel="neuron, by assembly"
        )

    return draw


def psychometric(panel: Axes, directory: Path) -> None:
    coherences = np.array([-0.5, -0.25, -0.125, 0, 0.125, 0.25, 0.5])
    with open_result(directory / "decision.h5") as tree:
        evoked, shown = tree["evoked/value"][:, :, 0].values, tree["evoked/shown"].values
        spikes = tree["chosen/value"].values
    is_right = np.einsum("atu,at->au", evoked, 1 - 2 * shown) > 0
    spikes = spikes.reshape(len(spikes), -1, len(coherences), spikes.shape[-1]).sum(1)
    shares = (spikes * is_right[:, None]).sum(2) / spikes.sum(2)
    for name, own in zip(["50:50", "80:20"], np.split(shares, 2), strict=True):
        band(panel, coherences, own, name)
    panel.set(xlabel="coherence", ylabel="choices to the right")
    legend(panel)


def by_learner(*names: str) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        with (directory / "claims.csv").open() as file:
            values = {row["text"]: row["value"] for row in csv.DictReader(file)}
        for k, learner in enumerate(LEARNERS):
            heights = [float(values[f"{name}: {learner}"] or "nan") for name in names]
            panel.bar(np.arange(len(names)) + (k - 1.5) / 5, heights, 0.2, label=learner)
        panel.set_xticks(
            range(len(names)),
            [" ".join(name.split()[-3:]).split("from ")[-1] for name in names],
            fontsize=7,
        )
        panel.set_ylim(0, 1.3)
        panel.legend(frameon=False, fontsize=7, ncols=2)

    return draw


def embedding(learner: int) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        kinds, x, y = np.loadtxt(directory / f"tsne-{learner}.csv", delimiter=",", skiprows=1).T
        for kind, name in enumerate(["S1", "S2", "R1", "R2"]):
            panel.plot(
                x[kinds == kind],
                y[kinds == kind],
                "ox"[kind // 2],
                color=f"C{kind % 2}",
                ms=3,
                label=name,
            )
        panel.set(xticks=[], yticks=[])
        legend(panel)

    return draw


def fields(run: str, name: str) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        with open_result(directory / f"{run}.h5") as tree:
            weights = tree[name]["value"][0, -1, :24].values
        side, columns = math.isqrt(weights.shape[1]), 6 if len(weights) == 24 else 2
        tiles = (weights / abs(weights).max(1, keepdims=True)).reshape(-1, columns, side, side)
        tiles = np.pad(tiles, [(0, 0), (0, 0), (1, 1), (1, 1)], constant_values=np.nan)
        panel.imshow(np.block([list(row) for row in tiles]), cmap="gray")
        panel.set_axis_off()

    return draw


def residuals(panel: Axes, directory: Path) -> None:
    with open_result(directory / "spatial-coder.h5") as tree:
        for name in ("pixels", "residuals"):
            panel.hist(
                tree[name]["value"][0].values.ravel(),
                bins=80,
                range=(-4, 4),
                density=True,
                histtype="step",
                label=name,
            )
    panel.set(xlabel="value", ylabel="density")
    legend(panel)


def sequence(novel: int, held: int) -> Panel:
    def draw(panel: Axes, directory: Path) -> None:
        with open_result(directory / "abcd.h5") as tree:
            rates = tree["rates"].to_dataset()
            for day in (0, 3):
                own = rates.isel(trial=rates.day.values == day).load()
                chosen = own.value.where((own.novel == novel) & (own.held == held))
                band(
                    panel,
                    25 * own.bin.values + 12.5,
                    chosen.mean(["trial", "unit"]).values,
                    f"day {day + 1}",
                )
        panel.set(xlabel="time (ms)", ylabel="rate (Hz)", xticks=range(0, 751, 150))
        legend(panel)

    return draw


# By a file that only that study writes.
STUDIES: dict[str, dict[str, Panel]] = {
    "rules.h5": {
        "Similarity under each rule": record("rules", "similarity", RULES),
        "Value of B less A": record("rules", "value_gap", RULES),
        "Feedforward rate": record("feedforward-rate", "similarity"),
        "Lateral to feedforward rate": record("rate-ratio", "similarity"),
        "Input similarity": record("input-similarity", "similarity"),
        "Neurogenesis, day 14": record("neurogenesis", "similarity", sample=-1),
    },
    "prior.h5": {
        "Assemblies": assemblies("evoked"),
        "Spontaneous replay": assemblies("spontaneous"),
        "A prior biases decisions": psychometric,
    },
    "silencing.h5": {
        "Value of CS+": record("silencing", "value_plus", SILENCING),
        "Value of CS-": record("silencing", "value_minus", SILENCING),
        "Accuracy": record("silencing", "accuracy", SILENCING),
        "Accuracy with S1 silenced afterwards": record(
            "silencing", "accuracy_without_s1", SILENCING
        ),
    },
    "backpropagation.h5": {
        "Test error": of_every_run("test_error"),
        "Alignment with the true gradient": of_every_run("alignment"),
    },
    "learners.h5": {
        "Rank correlation": by_learner(
            "rank correlation of early and late", "rank correlation of the top fifth"
        ),
        "Accuracy of the sign of change": by_learner(
            *(f"sign of change from {name}" for name in ("S", "S and S", "S and R", "R and R", "R"))
        ),
        "Cosine of a response": by_learner(
            "cosine of a response and its reactivation",
            "cosine of a response and the other reactivation",
        ),
        **{f"t-SNE, {LEARNERS[k]}": embedding(k) for k in (0, 1, 3)},
    },
    "spatial-coder.h5": {
        "Spatial predictive coder": residuals,
        "Sanger's components": fields("principal-components", "sanger"),
        "BCM": fields("bcm-fields", "fields"),
        "Hebbian/anti-Hebbian": fields("sparse-coder", "fields"),
        "Variational autoencoder": record("variational-autoencoder", "loss"),
        "Barlow twins": record("barlow-twins", "loss"),
    },
    "abcd.h5": {
        "A x C D": sequence(0, 0),
        "A x, held, D": sequence(0, 1),
        "E x C D": sequence(1, 0),
        "E x, held, D": sequence(1, 1),
    },
}


def draw_study(directory: Path) -> Figure:
    found = [panels for file, panels in STUDIES.items() if (directory / file).exists()]
    if len(found) != 1:
        raise ValueError("the path is not the directory of one study")
    figure, panels = grid(len(found[0]))
    for panel, (title, draw) in zip(panels, found[0].items(), strict=True):
        draw(panel, directory)
        panel.set_title(title, fontsize=10)
    return figure
