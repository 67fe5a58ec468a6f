"""The example models, against closed forms and controls."""

import numpy as np
import pytest
from conftest import ROOT
from scipy.optimize import brentq

import hebbly

pytestmark = pytest.mark.simulates_long


def example(name, **options):
    return hebbly.run(ROOT / "examples" / f"{name}.json", **options)


def test_the_ring_holds_its_heading_and_turns_at_the_given_speed():
    result = example("ring-attractor")
    heading = result["heading"][0].sel(time=[0.5, 1], method="nearest")
    cell = 2 * np.pi / 256
    assert heading.values == pytest.approx([1, 1 + 6 * 0.5], abs=cell)
    half_width = brentq(lambda x: 6 * (x - np.sin(x) * np.cos(x)) / (2 * np.pi) - 1, 0, np.pi)
    assert result["width"].item() * np.pi == pytest.approx(half_width, abs=cell)


def test_force_makes_the_pattern_with_no_teacher():
    error = example("force", agents=4, sweep={"learns": [1, 0]})["error"].groupby("learns").median()
    assert error.sel(learns=0).item() == pytest.approx((1 + 1 / 4 + 1 / 36) / 2, rel=1e-3)
    assert error.sel(learns=1).item() < 0.01


def test_only_an_actor_that_learns_finds_the_platform_sooner():
    latency = example("water-maze", agents=16, sweep={"actor_rate": [0, 0.5]})["latency"]
    naive, trained = latency[:, -8:].groupby("actor_rate").mean().mean("time").values
    assert trained < naive / 3


def test_lateral_interaction_makes_a_map_of_orientations():
    result = example(
        "orientation-map", parameters={"side": 48, "images": 2000}, sweep={"lateral_gain": [3, 0]}
    )
    elongation, control = result["elongation"].values.reshape(2, -1).mean(1)
    assert elongation > 0.4
    assert control < 0.15
    preference = np.exp(2j * result["orientation"].values[0, 0])
    near, far = ((preference * np.roll(preference, k, 0).conj()).real.mean() for k in (1, 8))
    assert near > 0.7
    assert far < 0.2
    counts, _ = np.histogram(np.angle(preference), 6)
    assert counts.min() > preference.size / 20


def test_each_cohort_of_new_cells_prefers_the_environment_of_its_youth():
    result = example("neurogenesis")
    for stay in range(3):
        connected = np.flatnonzero(result.to_scipy("weights", 0, stay).sum(1))
        assert connected.tolist() == list(range(100 * (stay + 1)))
    first, last = (result.read(name).reshape(3, -1).mean(1) for name in ("drive", "drive_in_last"))
    assert first[0] > 2 * first[1:].max()
    assert last[2] > 1.5 * last[:2].max()


@pytest.mark.long
def test_stimuli_imprint_assemblies_in_the_network_of_litwin_kumar_and_doiron():
    parameters = {"stimuli": 2, "rounds": 2, "settling": 0.5, "pause_length": 0.5, "rest_length": 1}
    result = hebbly.run("litwin-kumar-doiron", parameters=parameters)
    within, between = (result.read(name)[0] * 1e12 for name in ("within", "between"))
    assert 3.5 < within[0] < within[1]
    assert between.max() < 2.86
    assert 0.5 < result.read("rate")[0, -1] < 5
