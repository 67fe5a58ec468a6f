"""Stimulates the sugar-sensing neurons of the whole fly brain, with and without silencing others.

Usage: python fly_brain.py DIRECTORY

The directory has Completeness_783.csv and Connectivity_783.parquet, from the repository
github.com/philshiu/Drosophila_brain_model.
"""

import sys
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import hebbly

# The FlyWire identifiers of the right hemisphere's sugar-sensing neurons that release 783 has, and
# of the motor neuron MN9, which extends the proboscis.
SUGAR_NEURONS = [
    720575940600000000 + suffix
    for suffix in (
        *(24963786, 30233916, 37568838, 38202345, 17000768, 30797113, 32889389, 21754367),
        *(21502051, 40649691, 39332736, 16885538, 39198653, 17937543, 32425919, 33143833),
        *(12670570, 28853239, 29176663, 11875570),
    )
]
MN9 = 720575940660219265
EDGE_COLUMNS = ["Presynaptic_Index", "Postsynaptic_Index", "Excitatory x Connectivity"]


def load_brain(directory: Path, groups: Sequence[Sequence[int]]) -> hebbly.Model:
    """Group 0 of the model is empty, and `groups` lists the identifiers of the further ones."""
    cells = pd.read_csv(directory / "Completeness_783.csv", index_col=0)
    membership = np.zeros((1 + len(groups), len(cells)), bool)
    for row, group in zip(membership[1:], groups, strict=True):
        row[[cells.index.get_loc(identifier) for identifier in group]] = True
    stimulable = np.flatnonzero(membership.any(0))
    model = hebbly.Model.load(Path(__file__).with_name("fly-brain.json"))
    model["data"] = {"groups": membership, "stimulable": stimulable}
    model["populations"]["cells"]["attributes"] = cells
    edges = pd.read_parquet(directory / "Connectivity_783.parquet", columns=EDGE_COLUMNS)
    model["projections"]["W"]["connect"] = edges
    model["projections"]["drive"]["connect"] = (np.arange(len(stimulable)), stimulable)
    return model


def main(directory: Path) -> None:
    trial_count = 4
    conditions = pd.DataFrame(
        {"stimulated": 1, "rate": [50, 150, 150], "silenced": [0, 0, 2]},
        index=["50 Hz", "150 Hz", "150 Hz, half of the sugar neurons silenced"],
    )
    model = load_brain(directory, [SUGAR_NEURONS, SUGAR_NEURONS[::2]])
    spikes = hebbly.run(model, conditions=conditions, agents=trial_count)["spikes"].to_dataframe()
    for index, name in enumerate(conditions.index):
        units = spikes.unit[spikes.agent // trial_count == index]
        rate = (units == MN9).sum() / trial_count
        print(f"{name}: {units.nunique()} cells fire, and MN9 at {rate:.1f} Hz")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
