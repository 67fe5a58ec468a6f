"""The Python package, against closed forms and the command."""

import gc
import json
import os
import signal
import threading
import time
from pathlib import Path

import numpy as np
import nwbinspector
import pynwb
import pytest
from conftest import SANITIZED, hebbly_json
from conftest import hebbly as command
from matplotlib.image import imread

import hebbly


def leak(steps=20):
    return (
        hebbly.Model(dt="1 ms", data={"drive": {"file": "absent.npy", "unit": "mV"}})
        .parameters(tau="10 ms")
        .population("cells", 3, {"v": "0 mV"})
        .step("cells.v += dt / tau * (drive - cells.v)")
        .phase("run", steps=steps)
        .record("v", "cells.v")
    )


def test_arrays_go_in_and_labelled_arrays_come_out():
    drive = np.arange(6)[::2]
    v = hebbly.run(leak(), data={"drive": drive}, agents=2, sweep={"tau": ["10 ms", "20 ms"]})["v"]
    assert v.dims == ("agent", "time", "unit")
    assert (v.units, v.time.units) == ("V", "s")
    expected = (1 - (1 - 0.001 / v.tau) ** (v.time / 0.001)).values[..., None] * drive / 1000
    assert v.values == pytest.approx(expected, rel=1e-5)


def test_a_run_is_that_of_the_command():
    own = hebbly.run("lateral", agents=2, seed=3, parameters={"units": 30}, device="cpu")
    command("run", "lateral", "--agents=2", "--seed=3", "--set=units=30", "--device=cpu")
    for name, record in hebbly.Result("lateral.h5").items():
        assert own[name].equals(record)
    path = own.path
    del own
    assert not path.exists()


def test_mistakes_are_named():
    with pytest.raises(hebbly.UserError, match="tua"):
        hebbly.run("lateral", parameters={"tua": 1})
    with pytest.raises(TypeError, match="agent"):
        hebbly.run("lateral", agent=3)
    with pytest.raises(hebbly.UserError, match="cuda"):
        hebbly.run("lateral", device="gpu")
    with pytest.raises(hebbly.UserError, match="data.drive"):
        hebbly.run(leak(), data={"drive": ["a", "b", "c"]})
    with pytest.raises(hebbly.UserError, match="agents"):
        hebbly.run("lateral", agents=-1)
    Path("taken.h5").write_text("mine")
    with pytest.raises(hebbly.UserError, match="exists"):
        hebbly.run("lateral", out="taken.h5")
    assert Path("taken.h5").read_text() == "mine"


def test_a_closed_loop_reads_and_writes_between_steps():
    simulation = hebbly.Simulation(leak(), data={"drive": np.zeros(3)}, agents=2)
    simulation["cells.v"] = [[0.001], [0.002]]
    simulation.advance(5)
    assert simulation["cells.v"].units == "V"
    assert simulation["cells.v"].values[:, 0] == pytest.approx(np.array([0.001, 0.002]) * 0.9**5)
    assert np.array_equal(simulation.read("cells.v"), simulation["cells.v"].values)
    simulation["tau"] = 0.002
    simulation.advance(100)
    assert (simulation.step, simulation.is_over) == (20, True)
    with pytest.raises(hebbly.UserError, match="cells.w"):
        simulation["cells.w"]
    assert float(simulation.finish()["v"][0, -1, 0]) == pytest.approx(0.001 * 0.9**5 * 0.5**15)


def test_other_threads_run_meanwhile_and_ctrl_c_stops_it():
    def interrupt():
        while not Path("endless.h5").exists():
            time.sleep(0.01)
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts deaf to it
    endless = leak(10**11)
    endless["record"]["v"]["at"] = "end"
    threading.Thread(target=interrupt, daemon=True).start()
    with pytest.raises(KeyboardInterrupt):
        hebbly.run(endless, data={"drive": np.ones(3)}, out="endless.h5")
    with hebbly.Result("endless.h5").tree() as tree:
        assert tree.attrs["complete"] == 0


@pytest.mark.skipif(SANITIZED, reason="the sanitizers keep freed memory")
def test_many_runs_leave_nothing_behind():
    def used(runs):
        for _ in range(runs):
            hebbly.run(leak(2000), data={"drive": np.ones(3)}, agents=8, threads=1)["v"]
        gc.collect()
        pages = int(Path("/proc/self/statm").read_text().split()[1])
        return np.array([pages * 4096, len(os.listdir("/proc/self/fd"))])

    settled = used(20)
    memory, files = used(200) - settled
    assert memory < 4e6  # one run's result is 0.2 MB
    assert files <= 0


@pytest.fixture
def cued():
    return hebbly.run("cued-population", agents=2, out="cued.h5", device="cpu")


def test_analyses_are_those_of_the_command(cued):
    found = hebbly.analyze("responsive", cued.recording(), label="stimulus")
    each = hebbly.analyze("responsive", cued, label="stimulus")
    assert each.isel(agent=0).drop_vars("unit").equals(found)
    cued.recording(agent=1).to_nwb("data.nwb")
    comparison = hebbly.compare(cued, hebbly.Recording("data.nwb"), label="stimulus", window=(0, 3))
    printed = hebbly_json("compare", "cued.h5", "data.nwb", "--label=stimulus", "--window=0s,3s")
    assert json.dumps(comparison, sort_keys=True) == json.dumps(printed, sort_keys=True)
    assert len(comparison.plot().axes) > 1
    command("compare", "cued.h5", "data.nwb", "--label=stimulus", "--plot=both.png")
    assert imread("both.png").std() > 0


def test_nwb_holds_the_traces_and_passes_its_inspector(cued):
    recording = cued.recording(agent=1)
    recording.to_nwb("data.nwb")
    with pynwb.NWBHDF5IO("data.nwb") as io:
        file = io.read()
        series = file.processing["ophys"]["DfOverF"]["RoiResponseSeries"]
        assert np.array_equal(series.data[:].T, recording.to_xarray().traces)
        assert len(file.trials) == recording.to_xarray().sizes["trial"]
    least = nwbinspector.Importance.BEST_PRACTICE_VIOLATION
    assert list(nwbinspector.inspect_nwbfile("data.nwb", importance_threshold=least)) == []


def test_a_fit_finds_the_parameter():
    truth = hebbly.run("cued-population", parameters={"response_0": "1.5 Hz"}, seed=5)
    done = hebbly.fit(
        "cued-population", truth.recording(), {"response_0": (0, "3 Hz")}, label="stimulus"
    )
    assert done.parameters["response_0"] == pytest.approx(1.5, rel=0.3)
    assert done.held_out_loss["fitted"] < done.held_out_loss["unfitted"]
    assert list(hebbly.run(done.model))


def test_each_kind_of_record_gets_its_panel():
    model = (
        hebbly.Model(dt="1 ms")
        .parameters(gain=1)
        .population("a", 5, {"x": 0, "spike": False})
        .projection("W", "a", "a", "uniform()")
        .projection("S", "a", "a", "uniform()", connect={"probability": 0.5})
        .step("a.x = gain * step + index", "a.spike = index == step")
        .phase("run", steps=4)
        .record("curve", "mean(a.x)")
        .record("last", "mean(a.x)", at="end")
        .record("x", "a.x")
        .record("spikes", "a.spike")
        .record("W", "W", at="end")
        .record("S", "S", at="end")
    )
    result = hebbly.run(model, agents=3, sweep={"gain": [1, 2]}, out="all.h5")
    panel = {name: result.plot(name).axes[0] for name in result}
    assert list(panel["curve"].lines[1].get_ydata()) == [2, 4, 6, 8]
    assert list(panel["spikes"].lines[0].get_ydata()) == [0, 1, 2, 3]
    assert np.array_equal(panel["x"].images[0].get_array(), result["x"][0].T)
    assert np.array_equal(panel["W"].images[0].get_array(), result["W"][0, 0])
    assert sum(bar.get_height() for bar in panel["S"].patches) == result["S"][0].count()
    assert "gain = 2" in [label.get_text() for label in panel["last"].get_xticklabels()]
    command("plot", "all.h5")
    assert imread("all.png").std() > 0
    assert "--force" in command("plot", "all.h5", status=2).stderr
    assert "absent.h5" in command("plot", "absent.h5", status=2).stderr
