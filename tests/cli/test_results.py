import resource
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from conftest import COMMAND, ROOT, hebbly, write_model


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_xarray_opens_every_record_with_named_axes(engine):
    hebbly(
        "run",
        ROOT / "tests/models/protocol.json",
        "--agents",
        2,
        "--sweep",
        "eta=0.01,0.02",
        "--seed",
        5,
    )
    tree = xr.open_datatree("protocol.h5", engine=engine)
    assert tree["rate"].value.dims == ("agent", "time")
    assert tree["when"].value.dims == ("agent", "time", "unit")
    assert tree["W"].value.dims == ("agent", "time", "target", "source")
    assert tree["y"].value.dims == ("agent", "trial", "bin", "unit")
    assert tree["y"].value.cue.dims == ("agent", "trial")
    assert tree["y"].value.session.values.tolist() == [0, 0, 1, 1, 1, 2, 2, 2, 2]
    assert tree["y"].unit.values.tolist() == list(range(3, 18))
    assert tree["rate"].time.values[:2].tolist() == [0.001, 0.002]
    assert tree["agents"].number.values.tolist() == [0, 1, 0, 1]
    assert tree["rate"].value.eta.values.tolist() == [0.01, 0.01, 0.02, 0.02]
    assert (tree.attrs["seed"], tree.attrs["complete"], tree.attrs["status"]) == (5, 1, "complete")


def test_a_result_holds_enough_to_run_it_again():
    hebbly(
        "run",
        "lateral",
        "--set",
        "units=20",
        "--sweep",
        "eta=0.1,0.01",
        "--seed",
        2**63 + 1,
        "--agents",
        2,
    )
    first = xr.load_datatree("lateral.h5")
    Path("again.json").write_text(first.attrs["model"])
    options = [
        f"--{name}={first.attrs[name]}"
        for name in ("seed", "agents", "sweep", "precision", "schedule")
    ]
    hebbly("run", "again.json", *options)
    np.testing.assert_allclose(
        xr.load_dataset("again.h5", group="rates").value, first["rates"].value, atol=1e-5
    )


def test_the_lateral_model_matches_numpy():
    rng = np.random.default_rng(0)
    inputs, w = rng.normal(size=(200, 37)), rng.normal(size=(101, 37)) / 6
    np.save("inputs.npy", inputs)
    np.savetxt("w.csv", w, delimiter=",")
    model = write_model(
        data={"inputs": "inputs.npy", "w": "w.csv"},
        populations={
            "ec": {"size": 37, "state": {"x": 0}},
            "dg": {"size": 101, "state": {"u": 0, "y": 0}},
        },
        projections={
            "W": {"from": "ec", "to": "dg", "weight": "w"},
            "M": {"from": "dg", "to": "dg", "weight": 0},
        },
        step=[
            "ec.x = inputs[step]",
            "dg.u += 0.1 * (-dg.u + W @ ec.x - M @ dg.y)",
            "dg.y = relu(dg.u)",
            "W += 0.01 * (post.y * pre.x - W)",
            "M += 0.01 * (post.y * pre.y - M)",
        ],
        protocol=[{"name": "run", "steps": "rows(inputs)"}],
        record={"M": {"of": "M", "at": "end"}},
    )
    hebbly("run", model, "--precision", "f64")
    m, u, y = np.zeros((101, 101)), np.zeros(101), np.zeros(101)
    for x in inputs:
        u += 0.1 * (-u + w @ x - m @ y)
        y = np.maximum(u, 0)
        w += 0.01 * (np.outer(y, x) - w)
        m += 0.01 * (np.outer(y, y) - m)
    np.testing.assert_allclose(
        xr.load_dataset("model.h5", group="M").value[0, 0], m, rtol=1e-11, atol=1e-15
    )


@pytest.mark.parametrize("dtype", ["<f4", ">f8", "<f2", "<i2", "<i8", "u1", "?"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_npy_files_read_as_numpy_wrote_them(dtype, order):
    array = np.asarray(np.arange(24).reshape(2, 3, 4) % 7, dtype=dtype, order=order)
    np.save("array.npy", array)
    phases = [{"name": "run", "steps": 2}]
    hebbly(
        "run",
        write_model(data={"a": "array.npy"}, protocol=phases, record={"a": {"of": "a[step]"}}),
    )
    np.testing.assert_array_equal(
        xr.load_dataset("model.h5", group="a").value[0], array.reshape(2, 12)
    )


def long_model():
    return write_model(
        populations={"p": {"size": 64, "state": {"x": 0}}},
        step=[{"repeat": 20, "do": ["p.x = step + 0 * normal()"]}],
        protocol=[{"name": "run", "steps": 1e7}],
        record={"x": {"of": "p.x"}},
    )


def assert_partial(status):
    with xr.open_datatree("model.h5") as tree:
        assert (tree.attrs["complete"], tree.attrs["status"]) == (0, status)
        done = int(tree["agents"].steps_done.min())
        assert done > 0
        assert (tree["x"].value[:, :done, 0] == np.arange(done)).all()
        assert tree["x"].value[:, -1].isnull().all()


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_keeps_what_it_recorded(stop):
    with subprocess.Popen(
        [COMMAND, "run", long_model(), "--agents", "2"], stderr=subprocess.PIPE, text=True
    ) as run:
        while run.poll() is None and not (
            Path("model.h5").exists() and Path("model.h5").stat().st_size > 2e6
        ):
            time.sleep(0.01)
        run.send_signal(stop)
        assert "interrupted" in run.communicate(timeout=60)[1]
        assert run.returncode == 1
    assert_partial("incomplete: interrupted")


@pytest.mark.parametrize("room", [600_000, 5_000_000])
def test_a_full_disk_keeps_what_was_recorded(room):
    done = hebbly(
        "run",
        long_model(),
        "--agents",
        2,
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (room, room)),
    )
    assert "the disk is full" in done.stderr
    assert_partial("incomplete: the disk is full")


def test_a_disk_that_is_full_from_the_start_leaves_the_old_result():
    Path("model.h5").write_text("precious")
    hebbly(
        "run",
        long_model(),
        "--force",
        "--device",
        "cpu",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000)),
    )
    assert [path.read_text() for path in Path().glob("model.h5*")] == ["precious"]
