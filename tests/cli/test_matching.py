"""Sensors, compare and fit."""

import re
import shlex
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.signal
from conftest import (
    code_blocks,
    get_error_message,
    hebbly,
    hebbly_json,
    shared,
    write_events,
    write_model,
)


def observe(part, steps, dt, bindings, of="scope.dff", **sections):
    model = write_model(
        dt=dt,
        populations={"scope": {"size": 1, "use": part, "with": bindings}},
        step=["scope"],
        protocol=[{"name": "run", "steps": steps}],
        record={"seen": {"of": of}},
        **sections,
    )
    hebbly("run", model, "--force")
    with h5py.File("model.h5") as file:
        return file["seen"]["value"][0, :, 0]


@pytest.mark.parametrize(
    ("part", "peak", "half_rise", "to_peak", "half_decay", "ten"),
    [
        ("jgcamp8f", 0.481, 1.2, 6.2, 39, 2.70),
        ("jgcamp8m", 0.609, 1.5, 7.7, 40, 2.61),
        ("jgcamp8s", 0.599, 3.1, 16.6, 80, 3.02),
        ("gcamp6s", 0.105, 42, 180, 835, 3.28),
        ("gcamp6f", 0.054, 9.3, 42, 308, 1.88),
    ],
)
def test_a_sensor_has_the_published_transient(part, peak, half_rise, to_peak, half_decay, ten):
    one = observe(part, 30_000, "0.05 ms", {"spikes": "step == 0"})
    above = np.flatnonzero(one > one.max() / 2) * 0.05
    assert one.max() == pytest.approx(peak, abs=0.001)  # the table rounds its F0 too
    times = [above[0], one.argmax() * 0.05, above[-1] - one.argmax() * 0.05]
    assert times == pytest.approx([half_rise, to_peak, half_decay], rel=0.015, abs=0.1)
    burst = observe(part, 10_000, "0.1 ms", {"spikes": "step % 200 == 0 && step < 2000"})
    assert burst.max() == pytest.approx(ten, abs=0.005)


def test_a_rate_acts_as_many_small_spikes_at_any_step():
    coarse = observe("jgcamp8s", 10, "100 ms", {"rate": "7 Hz"})
    fine = observe("jgcamp8s", 10_000, "0.1 ms", {"spikes": "7 Hz * dt"})
    assert coarse == pytest.approx(fine[999::1000], rel=2e-3)
    assert observe(
        "gcamp6s_transgenic", 1000, "1 ms", {"spikes": "step == 0"}
    ).max() == pytest.approx(0.002, abs=0.0005)
    assert observe(
        "gcamp6f_transgenic", 1000, "1 ms", {"spikes": "step == 0"}
    ).max() == pytest.approx(0.009, abs=0.0005)


def test_frames_are_noisy_means_of_a_sample_of_the_cells():
    bindings = {"rate": "scope.cell * 0.1 Hz", "out_of": 500, "frame_rate": "25 Hz", "noise": 0.2}
    model = write_model(
        populations={"scope": {"size": 100, "use": "jgcamp8f", "with": bindings}},
        step=["scope"],
        protocol=[{"name": "run", "duration": "2 s"}],
        record={
            "frame": {"of": "scope.frame", "every": "40 ms"},
            "dff": {"of": "scope.dff", "every": "40 ms", "mean": True},
            "cell": {"of": "scope.cell", "at": "end"},
        },
    )
    hebbly("run", model)
    with h5py.File("model.h5") as file:
        frame, dff, cell = (file[name]["value"][0] for name in ("frame", "dff", "cell"))
    assert len(set(cell[0])) == 100 and 400 < cell.max() < 500
    assert np.array_equal(np.argsort(dff[-1]), np.argsort(cell[0]))
    assert [(frame - dff).mean(), (frame - dff).std()] == pytest.approx([0, 0.2], abs=0.01)


@pytest.mark.parametrize(
    ("part", "name"),
    [
        ("jgcamp8f", "jGCaMP8f_471994_4"),
        ("jgcamp8m", "jGCaMP8m_479569_5"),
        ("jgcamp8s", "jGCaMP8s_479119_5"),
        ("gcamp6f", "Chen2013_GC6f_cell1C_full"),
        ("gcamp6s", "Chen2013_GC6s_cell1B_full"),
    ],
)
def test_a_sensor_follows_real_fluorescence_from_its_spikes(part, name):
    cell = scipy.io.loadmat(
        shared(f"spike-calcium/CAttached_{name}_mini.mat"), simplify_cells=True
    )["CAttached"]
    frames = (1000 * cell["fluo_time"]).astype(int)
    spikes = np.bincount(cell["events_AP"].astype(int) // 10, minlength=frames[-1] + 1)
    np.save("spikes.npy", spikes)
    seen = observe(
        part, len(spikes), "1 ms", {"spikes": "spikes[step]"}, data={"spikes": "spikes.npy"}
    )
    # Noise and drift limit any model, so the mark is the best linear filter, fitted to this cell.
    filtered = [
        scipy.signal.lfilter([1], [1, -np.exp(-1 / tau)], spikes)[frames]
        for tau in np.geomspace(2, 4000, 12)
    ]
    basis = np.c_[np.transpose(filtered), np.ones(len(frames))]
    best = basis @ np.linalg.lstsq(basis, cell["fluo_mean"])[0]
    match, mark = np.corrcoef([cell["fluo_mean"], seen[frames], best])[0, 1:]
    assert match > 0.8 * mark > 0.4


TRUTH = {"response_1": "1.5 Hz", "tau": "0.8 s", "spread": "0.6"}


def simulate_recording():
    """As a plain array and a table of events, with nothing of the result's own."""
    hebbly("run", "cued-population", "--seed=5", *(f"--set={k}={v}" for k, v in TRUTH.items()))
    with h5py.File("cued-population.h5") as file:
        frames, classes = file["dff/value"][0].reshape(-1, 100), file["dff/stimulus"][0]
    np.save("cells.npy", np.vstack([frames[-20:], frames]).T)
    events = write_events(time=2 + 20 * np.arange(20), cue=np.where(classes, "tone", "light"))
    return ["cells.npy", "--rate=10", events, "--label=cue"]


@pytest.mark.simulates_long
def test_fit_recovers_three_parameters_and_compare_then_reaches_the_ceiling():
    data = simulate_recording()
    free = ["--free", "response_1=0:5Hz", "tau=100ms:4s", "spread=0:2"]
    fitted = hebbly_json("fit", "cued-population", *data, "--window=0,6", "--population=4", *free)
    assert fitted["parameters"] == pytest.approx(
        {"response_1": 1.5, "tau": 0.8, "spread": 0.6}, rel=0.1
    )
    losses = fitted["held_out_loss"]
    assert 10 * losses["fitted"] < min(losses["unfitted"], losses["shuffled"])
    assert "--force" in get_error_message("fit", "cued-population", *data, *free)

    hebbly("run", fitted["out"], "--agents=3", "--sweep=response_0=0.5Hz,4Hz", "--out=both.h5")
    table = hebbly_json("compare", "both.h5", *data, "--window=0,6")
    right, wrong = (row for row in table["matches"] if row["match"] == "mean time course")
    assert wrong["model"] < 0.5 < 0.999 < right["model"]
    assert right["ceiling"] > 0.999
    for row in table["statistics"][: len(table["statistics"]) // 2]:
        assert row["model"] == pytest.approx(row["data"], rel=0.15, abs=0.05), row["statistic"]


def test_a_model_takes_its_size_rate_and_trials_from_a_recording():
    np.save("cells.npy", np.ones((7, 300)))
    events = write_events(time=[2, 11.52, 5], cue=["b", "b", "a"])
    hebbly("run", "cued-population", "--like=cells.npy", "--rate=12.5", events, "--label=cue")
    data = hebbly_json("data", "cued-population.h5")
    assert [data[key] for key in ("units", "frames", "trials")] == [7, 275, 3]
    assert data["rate"] == pytest.approx(12.5)
    with h5py.File("cued-population.h5") as file:
        assert list(file["dff/stimulus"][0]) == [1, 0, 1]
        assert np.diff(file["dff/time"][:, 0]) == pytest.approx([3, 6.52], abs=0.041)
    assert "--like" in get_error_message("run", "cued-population", "--label=cue")
    assert "takes nothing" in get_error_message(
        "check", "pattern-separation", "--like=cells.npy", "--rate=10"
    )


@pytest.mark.parametrize(
    ("free", "cause"),
    [
        ("tau=1s", "LOW:HIGH"),
        ("tau=2s:1s", "empty"),
        ("tau=1Hz:2Hz", "tau"),
        ("taus=1s:2s", '"tau"'),
        ("units=10:20", "fixes a size"),
    ],
)
def test_a_bad_range_is_named(free, cause):
    assert cause in get_error_message(
        "fit", "cued-population", *simulate_recording(), "--free", free
    )
    assert not Path("cued-population-fitted.json").exists()


@pytest.mark.simulates_long
def test_the_tutorial_fits_a_real_recording_better_than_both_controls():
    source = shared("ofc-pavlovian")
    traces = np.load(source / "VJ_OFCVTA_7_260_D6_extractedsignals.npy")[0]
    Path("suite2p/plane0").mkdir(parents=True)
    for name, array in {"F": traces, "Fneu": 0 * traces, "iscell": np.ones((61, 2))}.items():
        np.save(f"suite2p/plane0/{name}.npy", array)
    Path("events.csv").write_text(
        (source / "event_times_VJ_OFCVTA_7_260_D6_trained.csv").read_text()
    )
    script = "".join(code_blocks("docs/tutorial-imaging.md", "sh"))
    data = re.search(r'DATA="(.*)"', script)[1]
    for line in script.replace("\\\n", "").replace("$DATA", data).splitlines():
        words = shlex.split(line, comments=True)
        if words[:2] == ["hebbly", "fit"]:
            losses = hebbly_json(*words[1:], "--population=3", "--generations=40")["held_out_loss"]
        elif words[:1] == ["hebbly"]:
            hebbly(*words[1:])
    assert 2 * losses["fitted"] < min(losses["unfitted"], losses["shuffled"])
