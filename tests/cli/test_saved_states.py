"""A saved state is the whole agent, and one that does not fit is refused."""

import shutil
import subprocess
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import COMMAND, ROOT, get_error_message, write_model
from conftest import hebbly as run_command

import hebbly

PHASES = [{"name": "train", "steps": 50}, {"name": "test", "steps": 50}]
SAVE = ["--until=test", "--save-state=state.h5"]
LOAD = ["--from=test", "--load-state=state.h5"]


def read_record(name, *options, status=0):
    run_command("run", "model.json", "--force", *options, status=status)
    return hebbly.Result("model.h5")[name].values.squeeze().tolist()


def write_projection_model(projection, train_step, test_step=("p.x = W @ p.x",), **sections):
    write_model(
        populations={"p": {"size": 3, "state": {"x": 0, "spike": False}}},
        projections={"W": {"from": "p", "to": "p", "weight": 0, **projection}},
        protocol=[PHASES[0] | {"step": train_step}, PHASES[1] | {"step": test_step}],
        record={"w": {"of": "sum(W * pre(index == 1))", "at": "end"}},
        **sections,
    )


def test_a_spike_in_flight_arrives():
    loop = {"from": "p", "to": "p", "weight": 1, "connect": "one_to_one", "delay": "7 ms"}
    write_model(
        populations={"p": {"size": 1, "state": {"s": False}}},
        projections={"W": loop},
        step=["p.s = (W @ p.s) > 0.5 || step == 0"],
        protocol=PHASES,
        record={"count": {"of": "50 * sum(p.s)", "during": "test", "at": "test", "mean": True}},
    )
    read_record("count", *SAVE)
    assert read_record("count", *LOAD) == 6  # at steps 56, 64 and so on to 96


def test_weights_go_to_a_model_that_stores_them_otherwise_and_are_saved_again():
    write_projection_model({}, ["p.spike = true", "W += pre.spike * post(index)"])
    read_record("w", *SAVE)
    write_projection_model({}, [])
    assert read_record("w", *LOAD, "--save-state=again.h5") == 150
    assert read_record("w", "--load-state=again.h5") == 150


def test_trained_weights_replace_a_constant_sparse_weight():
    write_projection_model({"connect": "one_to_one"}, ["W += pre(index)"])
    read_record("w", *SAVE)
    write_projection_model({"connect": "one_to_one"}, [])
    assert read_record("w", *LOAD) == 50


def test_a_setting_of_fixed_weights_must_be_chosen_again():
    write_projection_model({"weight": "scale"}, [], parameters={"scale": 1})
    read_record("w", "--set=scale=5", *SAVE)
    assert "W was made with scale = 5" in get_error_message("run", "model.json", "--force", *LOAD)
    assert read_record("w", "--sweep=scale=5,2", *LOAD) == [15, 6]


def test_other_connectivity_is_refused_by_synapse_and_changes_no_file():
    Path("edges.csv").write_text("pre,post\n0,1\n1,2\n2,0\n")
    write_projection_model({"connect": "edges.csv"}, ["W = 10 * pre(index) + post(index)"])
    read_record("w", *SAVE)
    Path("edges.csv").write_text("pre,post\n1,2\n2,0\n2,1\n")
    files = {path: path.read_bytes() for path in Path().glob("*.*")}
    message = get_error_message("run", "model.json", "--force", *LOAD)
    assert "only the state has the synapse of W from unit 0 to unit 1" in message
    assert {path: path.read_bytes() for path in Path().glob("*.*")} == files


def test_weights_follow_their_synapses_when_delays_reorder_them():
    label = "100 * post(index) + pre(index)"
    model = (
        hebbly.Model(dt="1 ms")
        .parameters(longest="3 ms")
        .population("a", 50, {"spike": False})
        .population("b", 10)
        .projection("W", "a", "b", label, connect={"in_degree": 20}, delay="uniform(1 ms, longest)")
        .step("W += 0.1 * pre.spike")
        .phase("run", steps=1)
        .record("moved", f"sum(W != {label})", at="end")
    )
    hebbly.run(model, save_state="state.h5")
    assert hebbly.run(model, load_state="state.h5", parameters={"longest": 0.01})["moved"] == 0


def test_a_failed_agent_stays_failed():
    write_model(
        state={"x": 0, "y": 0},
        data={"T": [1, 2]},
        step=["x = T[agent == 1 && step == 3 ? 5 : 0]", "y += 1"],
        protocol=PHASES,
        record={"count": {"of": "y", "at": "end"}},
    )
    read_record("count", "--agents=2", *SAVE, status=2)
    np.testing.assert_equal(read_record("count", "--agents=2", *LOAD, status=1), [100, np.nan])


def test_another_dt_is_refused():
    write_projection_model({}, [], parameters={"h": "1 ms"}, dt="h")
    read_record("w", *SAVE)
    assert "dt = 0.001 s" in get_error_message(
        "run", "model.json", "--force", "--set=h=0.1ms", *LOAD
    )


def test_a_simulation_saves_what_was_written_at_any_step():
    model = (
        hebbly.Model(dt="1 ms")
        .parameters(gain=1, double="2 * gain")
        .population("p", 2, {"x": 1, "y": 0})
        .projection("W", "p", "p", 0)
        .step("p.y = double * W @ p.x + step")
        .phase("run", steps=5)
        .record("y", "mean(p.y)", at="end")
    )
    simulation = hebbly.Simulation(model, save_state="state.h5")
    simulation.advance(3)
    simulation["W"], simulation["gain"] = 3, 10
    simulation.finish()
    assert hebbly.run(model, load_state="state.h5")["y"] == 20 * 6 + 7


@pytest.fixture
def released_files():
    directory = ROOT.parent / "shared" / "released" / "format-1"
    if not directory.exists():
        pytest.skip(f"{directory} is not here")
    for path in directory.iterdir():
        shutil.copyfile(path, path.name)


@pytest.mark.usefixtures("released_files")
def test_a_state_and_a_result_of_format_1_still_load():
    subprocess.run([COMMAND, "run", "model.json", "--agents=2", *LOAD], check=True)
    expected, actual = hebbly.Result("result.h5"), hebbly.Result("model.h5")
    for name in ("total", "v", "sparse", "event_driven", "dense"):
        np.testing.assert_array_equal(actual[name], expected[name], name)
    Path("model.json").write_text(Path("model.json").read_text().replace("3 ms", "9 ms"))
    assert "connect and delay of S" in get_error_message("run", "model.json", "--force", *LOAD)


def test_a_newer_format_is_refused():
    write_projection_model({}, [])
    read_record("w", *SAVE)
    with h5py.File("state.h5", "r+") as state:
        state.attrs["format"] = 99
    assert "newer format" in get_error_message("run", "model.json", "--force", *LOAD)
