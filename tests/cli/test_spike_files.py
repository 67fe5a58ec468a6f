"""Spikes from every format drive a model, and are a recording."""

from datetime import UTC, datetime
from pathlib import Path

import h5py
import numpy as np
import nwbinspector
import pynwb
import pytest
from conftest import get_error_message, hebbly_json

import hebbly

UNIT_COUNT, STEP_COUNT = 6, 200


def replay(path, **keys):
    table = {"spikes": str(path), "population": "input", **keys}
    model = (
        hebbly.Model(dt="0.1 ms", data={"train": table})
        .population("input", UNIT_COUNT, use="spike_file", with_={"spikes": "train"})
        .step("input")
        .phase("run", steps=STEP_COUNT)
        .record("spikes", "input.spike")
    )
    return list_events(hebbly.run(model)["spikes"])


def list_events(events, agent=0):
    """Each event's unit and the index of its step."""
    own = events.agent.values == agent
    steps = np.rint(events.time.values[own] / 1e-4).astype(int) - 1
    return sorted(zip(events.unit.values[own].tolist(), steps.tolist(), strict=True))


def write_every_format(units, steps):
    rows = list(zip(units, steps / 10, strict=True))
    Path("a.csv").write_text("time (ms),unit\n" + "".join(f"{t},{k}\n" for k, t in rows))
    body = "".join(f"{k}\t{t:.3f}\t\n" for k, t in rows)
    Path("a.dat").write_text("# NEST version: 3.6\nsender\ttime_ms\n" + body)
    Path("a.gdf").write_text(body)
    with h5py.File("sonata.h5", "w") as file:
        file["spikes/input/node_ids"], file["spikes/input/timestamps"] = (
            units.astype("u8"),
            steps / 10,
        )
    nwb = pynwb.NWBFile("", "id", datetime(2020, 1, 1, tzinfo=UTC))
    for unit in range(UNIT_COUNT):
        nwb.add_unit(spike_times=np.sort(steps[units == unit]) / 1e4)
    with pynwb.NWBHDF5IO("a.nwb", "w") as io:
        io.write(nwb)
    return "a.csv", "a.dat", "a.gdf", "sonata.h5", "a.nwb"


@pytest.mark.parametrize("seed", range(4))
def test_every_format_gives_the_same_spikes_and_rates(seed):
    random = np.random.default_rng(seed)
    is_spike = random.random((UNIT_COUNT, STEP_COUNT)) < 0.1
    is_spike[0, -1] = True
    units, steps = random.permutation(np.argwhere(is_spike)).T
    for path in write_every_format(units, steps):
        assert replay(path) == sorted(zip(units, steps, strict=True)), path
        recording = hebbly.Recording(path, rate=1000).to_xarray()
        expected = 1000 * is_spike.reshape(UNIT_COUNT, -1, 10).sum(2)
        np.testing.assert_array_equal(recording.traces, expected, path)
        assert recording.signal == "spike rate"


def test_units_of_time_and_numbers_from_one():
    Path("s.csv").write_text("time (s),unit\n0.005,6\n")
    assert replay("s.csv", first_unit=1) == [(5, 50)]
    with pytest.raises(hebbly.UserError, match="first_unit"):
        replay("s.csv")
    with pytest.raises(hebbly.UserError, match="states its times in units of 1 s"):
        replay("s.csv", unit="ms", first_unit=1)
    Path("s.csv").write_text("times,neurons\n5,0\n")
    assert replay("s.csv", unit="ms") == [(0, 50)]
    with pytest.raises(hebbly.UserError, match="unit"):
        replay("s.csv")
    assert "--rate" in get_error_message("data", "s.csv", "--signal=spikes")


def simulate_trials():
    model = (
        hebbly.Model(dt="0.1 ms", state={"kind": 0})
        .population("cells", UNIT_COUNT, {"spike": False})
        .step("cells.spike = bernoulli(index % 2 == kind ? 0.6 : 0.05)")
        .phase("trial", repeat=20, steps=STEP_COUNT // 20, before=["kind = trial % 2"])
        .record("spikes", "cells.spike", by="trial")
        .record("kinds", "kind", at="trial", by="trial", labels={"stimulus": "kind"})
    )
    return hebbly.run(model, agents=3, out="result.h5")


def test_a_result_replays_on_its_own_steps_and_exports_as_units():
    result = simulate_trials()
    expected = list_events(result["spikes"], agent=2)
    assert replay("result.h5", agent=2) == expected
    result.recording(agent=2).to_nwb("units.nwb", institution="None", experimenter="Model, A")
    assert replay("units.nwb") == expected
    with pynwb.NWBHDF5IO("units.nwb") as io:
        file = io.read()
        assert (len(file.units), len(file.trials)) == (UNIT_COUNT, 20)
    threshold = nwbinspector.Importance.CRITICAL
    assert not list(nwbinspector.inspect_nwbfile("units.nwb", importance_threshold=threshold))


def test_analyses_work_on_the_spikes_of_a_result():
    events = list_events(simulate_trials()["spikes"], agent=1)
    counts = np.zeros((STEP_COUNT, UNIT_COUNT))
    for unit, step in events:
        counts[step, unit] = 1
    expected = 2000 * counts.reshape(10, 2, 2, 5, UNIT_COUNT).sum(3).mean(0)
    options = ["result.h5", "--rate=2000", "--label=stimulus"]
    average = hebbly_json("analyze", "average", *options, "--agent=1")["average"]
    np.testing.assert_allclose(average, expected, rtol=1e-6)
    assert hebbly_json("analyze", "decode", *options)["accuracy"] > 0.9


def test_a_spiking_model_is_compared_with_and_fitted_to_spikes():
    model = (
        hebbly.Model(dt="1 ms", data={"trial_class": [0] * 12})
        .parameters(peak="30 Hz")
        .population("cells", 30, use="poisson", with_={"rate": "peak * (elapsed(trial) > 1 s)"})
        .step("cells")
        .phase("trial", repeat="rows(trial_class)", duration="2 s")
        .record("spikes", "cells.spike", by="trial")
    )
    truth = hebbly.run(model, parameters={"peak": "50 Hz"}, seed=3)
    truth.recording().to_nwb("data.nwb")
    data = hebbly.Recording("data.nwb", rate=10)
    fitted = hebbly.fit(model, data, {"peak": ("10 Hz", "90 Hz")})
    assert fitted.parameters["peak"] == pytest.approx(50, rel=0.05)
    hebbly.run(fitted.model, agents=2, out="fitted.h5")
    comparison = hebbly_json("compare", "fitted.h5", "data.nwb", "--rate=10")
    assert comparison["agents"] == 2
