"""Processes, threads, copies and arguments behave as Python's users expect."""

import copy
import gc
import os
import pickle
import subprocess
import sys
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from conftest import PACKAGES

import hebbly


def make_model():
    return (
        hebbly.Model(dt="1 ms", data={"drive": [1, 2, 3]})
        .parameters(gain=1, tau="10 ms", rate="dt / tau", slope="1 mV / 1 s")
        .population("p", 3, {"x": 0})
        .step("p.x += gain * 10 * rate * drive * slope / (1 mV / 1 s)")
        .phase("run", steps=1)
        .record("x", "p.x")
    )


def get_values(result):
    return result["x"].values.squeeze().tolist()


def run_script(text):
    Path("script.py").write_text(text)
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)}
    subprocess.run([sys.executable, "script.py"], check=True, env=environment, timeout=120)


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_pool_returns_results_after_a_run_in_the_parent(method):
    run_script(f"""
import multiprocessing, hebbly
def run_agents(seed):
    return hebbly.run("lateral", agents=4, seed=seed, threads=2, parameters={{"units": 20}})
if __name__ == "__main__":
    expected = run_agents(1)
    with multiprocessing.get_context("{method}").Pool(2) as pool:
        results = pool.map(run_agents, [1, 2])
    assert results[0]["rates"].equals(expected["rates"])
""")


def test_a_forked_child_leaves_its_parents_files_and_simulation():
    run_script("""
import os, sys, hebbly
simulation = hebbly.Simulation("lateral", parameters={"length": 9}, out="loop.h5")
result = hebbly.run("lateral", parameters={"length": 9})
if os.fork() == 0:
    try:
        simulation.advance()
    except hebbly.UserError:
        sys.exit(0)
    sys.exit(1)
assert os.wait()[1] == 0
assert os.path.exists("loop.h5.lock")
simulation.advance(9)
assert abs(simulation.finish()["rates"] - result["rates"]).max() < 1e-5
""")


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))]
)
def test_copies_outlive_their_original(duplicate):
    result = duplicate(hebbly.run(make_model()))
    recording = duplicate(hebbly.run("cued-population").recording())
    gc.collect()
    assert get_values(result) == [1, 2, 3]
    assert recording.to_xarray().traces.size > 0
    assert get_values(hebbly.run(duplicate(make_model()))) == [1, 2, 3]
    with pytest.raises(TypeError, match="save_state"):
        duplicate(hebbly.Simulation(make_model()))


def test_threads_take_turns_on_a_simulation():
    simulation = hebbly.Simulation("lateral", parameters={"length": 10**6})
    threads = [
        threading.Thread(target=lambda: [simulation.advance(20) for _ in range(50)])
        for _ in range(2)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert simulation.step == 2000


def test_a_result_does_not_show_the_run_that_replaced_it():
    first = hebbly.run(make_model(), out="same.h5")
    second = hebbly.run(make_model(), parameters={"gain": 2}, out="same.h5", force=True)
    assert get_values(second) == [2, 4, 6]
    with pytest.raises(hebbly.UserError, match="another run"):
        get_values(first)


def test_a_number_is_in_the_parameters_si_unit():
    result = hebbly.run(
        make_model(), parameters={"slope": 2e-3}, sweep={"tau": np.array([0.01, 0.02])}
    )
    np.testing.assert_allclose(get_values(result), [[2, 4, 6], [1, 2, 3]])


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"data": {"drives": [7, 8, 9]}}, "no such table"),
        ({"data": {"drive": np.ma.masked_equal([1, -9, 3], -9)}}, "masked"),
        ({"data": {"drive": [1j, 2, 3]}}, "real numbers"),
        ({"data": [1, 2, 3]}, "dict"),
        ({"sweep": {"gain": "12"}}, "list of values"),
        ({"sweep": {"gain": 12}}, "list of values"),
        ({"sweep": [{"gain": 1}]}, "dict"),
        ({"parameters": {"gain": np.array([1, 2])}}, "one number"),
        ({"parameters": {"gain": None}}, "real numbers"),
        ({"agents": 2.5}, "agents"),
        ({"agents": True}, "agents"),
        ({"preset": 3}, "preset"),
        ({"like": "file.nwb"}, "like"),
        ({"agent": 2}, "unknown option"),
        ({"resume": True}, "needs out"),
        ({"label": "stimulus"}, "needs like"),
    ],
)
def test_an_argument_is_never_ignored_or_reinterpreted(arguments, cause):
    with pytest.raises(hebbly.UserError, match=cause):
        hebbly.run(make_model(), **arguments)


def test_a_quantity_with_another_librarys_unit_is_refused():
    brian2 = pytest.importorskip("brian2")
    with pytest.raises(hebbly.UserError, match="20 ms"):
        hebbly.run(make_model().parameters(tau=20 * brian2.ms))
    with pytest.raises(hebbly.UserError, match="SI unit"):
        hebbly.run(make_model(), parameters={"tau": 20 * brian2.mV})


def test_a_copy_of_a_model_is_independent_and_keeps_its_directory():
    Path("sub").mkdir()
    Path("sub/drive.csv").write_text("4\n5\n6\n")
    (make_model() | {"data": {"drive": "drive.csv"}}).save("sub/model.json")
    original = hebbly.Model.load("sub/model.json")
    for duplicate in (hebbly.Model(original), original.copy(), copy.copy(original), original | {}):
        assert get_values(hebbly.run(duplicate.parameters(gain=2))) == [8, 10, 12]
    assert get_values(hebbly.run(original)) == [4, 5, 6]


def test_a_repeated_builder_call_does_not_double_the_model():
    model = make_model()
    with pytest.warns(UserWarning, match="adds nothing"):
        model.step(*model["step"]).phase("run", steps=1)
    assert get_values(hebbly.run(model)) == [1, 2, 3]


def test_writes_go_by_axis_name_and_reach_derived_parameters():
    simulation = hebbly.Simulation(make_model(), agents=3)
    simulation["p.x"] = xr.DataArray([10, 20, 30], dims="agent")
    simulation["p.x"] += 1
    simulation["tau"] = 0.005
    with pytest.raises(hebbly.UserError, match="read-only"):
        simulation["p.x"][0, 0] = 5
    edited = simulation["p.x"].copy()
    edited[0, 0] = 0
    simulation["p.x"] = edited
    simulation.advance()
    assert simulation.read("p.x")[0].tolist() == [2, 15, 17]


def test_a_simulation_shows_logical_shapes():
    label = "10 * post(index) + pre(index)"
    model = (
        hebbly.Model(dt="1 ms")
        .population("a", 3, {"spike": False, "x": 1})
        .population("b", 2, {"y": 0})
        .projection("Dense", "a", "b", label)
        .projection("Sparse", "a", "b", label, connect={"probability": 0.5})
        .projection("Constant", "a", "b", 1, connect={"in_degree": 1})
        .step("Dense += 0.1 * pre.spike", "b.y = Constant @ a.x")
        .phase("run", steps=1)
    )
    simulation = hebbly.Simulation(model, agents=4)
    assert simulation.read("Dense")[0].tolist() == [[0, 1, 2], [10, 11, 12]]
    sparse = simulation["Sparse"]
    np.testing.assert_array_equal(
        sparse, (10 * sparse.target + sparse.source).where(sparse.source >= 0)
    )
    simulation["Sparse"] = 2 * sparse
    assert simulation["Sparse"].sum() == 2 * sparse.sum()
    simulation["Constant"] = 5 + simulation["Constant"].target
    simulation.advance()
    assert simulation.read("b.y").tolist() == [[5, 6]] * 4


def test_a_loop_that_uses_up_its_count_gives_a_warning():
    loop = {"repeat": 3, "until": "n > 100", "do": ["n += 1"]}
    with pytest.warns(UserWarning, match="reached its repeat count 1 time"):
        hebbly.run(hebbly.Model(dt="1 ms", state={"n": 0}).step(loop).phase("run", steps=1))


def test_a_fast_rhythm_is_not_drawn_as_a_slow_one():
    model = (
        hebbly.Model(dt="1 ms")
        .population("cells", 10, {"r": 0})
        .step("cells.r = sin(2 * pi * 50.1 Hz * t)")
        .phase("run", duration="30 s")
        .record("population", "cells.r")
        .record("scalar", "mean(cells.r)")
        .record("silent", "0")
    )
    figure = hebbly.run(model).plot()
    image, curve = figure.axes[0].images[0], figure.axes[1]
    assert np.abs(image.get_array()).max() < 0.01 < 0.9 < image.get_clim()[1]
    assert np.abs(curve.lines[0].get_ydata()).max() < 0.01
    assert np.abs(curve.collections[-1].get_paths()[0].vertices[:, 1]).min() > 0.95
    assert figure.get_supxlabel() == "0 throughout, and not drawn: silent"


def test_a_histogram_counts_every_synapse():
    model = (
        hebbly.Model(dt="1 ms")
        .population("cells", 1500)
        .projection("W", "cells", "cells", "pre(index) % 2", connect={"probability": 1})
        .phase("run", steps=1)
        .record("W", "W", at="end")
    )
    heights = [bar.get_height() for bar in hebbly.run(model).plot().axes[0].patches]
    assert [height for height in heights if height > 0] == [1500**2 / 2] * 2


EVENTS = {"time": [1.0, 3.5, 6.0], "cue": ["a, b", "c", "a, b"]}


@pytest.mark.parametrize(
    "events", [EVENTS, pd.DataFrame(EVENTS, [7, 2, 5]), pd.DataFrame(EVENTS).set_index("time")]
)
def test_a_recording_takes_events_and_times_from_memory(events):
    traces, times = np.arange(40.0).reshape(2, 20), 0.25 + np.arange(20) / 2
    original = hebbly.Recording(traces, times=times, events=events, where={"cue": "a, b"})
    pickled = pickle.dumps(original)
    expected = original.to_xarray()
    assert set(expected.data_vars) == {"traces", "start", "cue"}
    assert list(expected["start"]) == [1, 6] and np.array_equal(expected["time"], times)
    del original
    assert pickle.loads(pickled).to_xarray().identical(expected)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"events": [1, 2]}, "a DataFrame"),
        ({"events": {"time": [1, 2], "cue": ["a"]}}, "equally long columns"),
        ({"times": np.ones((2, 2))}, "the time of each frame"),
        ({"where": "cue=a"}, "Give a dict"),
    ],
)
def test_a_recording_rejects_invalid_events_times_and_filters(options, message):
    with pytest.raises(hebbly.UserError, match=message):
        hebbly.Recording(np.ones((2, 20)), **options)
