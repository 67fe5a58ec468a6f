"""Networks fitted to recordings: their forecasts, scores, constraints and reliability."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from conftest import code_blocks, hebbly_json, shared, write_events
from conftest import hebbly as run_command
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import expit

import hebbly

pytestmark = pytest.mark.filterwarnings(
    "ignore:there is no reliable|no weight can|the network lose"
)
BRIEF = {"max_epochs": 3}


def draw_weights(unit_count, density=1.0, seed=0):
    generator = np.random.default_rng(seed)
    shape = unit_count, unit_count
    weights = generator.standard_normal(shape) * (generator.random(shape) < density)
    np.fill_diagonal(weights, 0)
    return 0.9 * weights / np.sqrt(unit_count * density)


def simulate(weights, frame_count):
    """Returns the unit x frame traces of a rate network that noise drives."""
    traces = 0.35 * np.random.default_rng(1).standard_normal((frame_count, len(weights)))
    for frame in range(1, frame_count):
        traces[frame] += 0.5 * (traces[frame - 1] + weights @ np.tanh(traces[frame - 1]))
    return traces.T.astype(np.float32)


def fit(traces, **options):
    return hebbly.fit_network(hebbly.Recording(traces, rate=2.0), **options)


def list_windows(traces, first, end):
    """The 16-frame windows whose last 8 frames lie from `first` to `end`: window, frame, unit."""
    return sliding_window_view(traces[:, max(first - 8, 0) : end], 16, 1).transpose(1, 2, 0)


def forecast_in_numpy(network, contexts, horizon):
    tables = network.model["data"]
    weights = network.weights.values * tables["unit_sd"] / tables["unit_sd"][:, None]
    decay, slow_decay, gain, slow_gain = (
        expit(tables[f"fitted_{name}"][:, None] + tables[f"fitted_cells_{name}"])[:, None]
        for name in ("decay", "slow_decay", "gain", "slow_gain")
    )
    scaled = (contexts - tables["unit_mean"]) / tables["unit_sd"]
    fast = slow = np.zeros((len(weights), len(contexts), contexts.shape[2]))
    predictions = []
    for frame in range(contexts.shape[1] + horizon):
        fast = (1 - decay) * fast + np.tanh(fast + slow) @ weights.transpose(0, 2, 1)
        slow = (1 - slow_decay) * slow
        predictions.append((fast + slow).mean(0))
        if frame < contexts.shape[1]:
            error = np.nan_to_num(scaled[:, frame] - fast - slow)
            fast, slow = fast + gain * error, slow + slow_gain * error
    return np.stack(predictions[-horizon:], 1) * tables["unit_sd"] + tables["unit_mean"]


@pytest.mark.parametrize("options", [{}, {"rank": 3}])
def test_forecasts_and_their_score_follow_the_documented_equations(options):
    traces = 100 + simulate(draw_weights(13), 400) * np.arange(1, 14, dtype=np.float32)[:, None]
    traces[:, 5::37] = traces[3, 330:345] = np.nan
    network = pickle.loads(pickle.dumps(fit(traces, agents=3, parameters=BRIEF, **options)))
    windows = list_windows(traces, 320, 400)
    forecasts = network.forecast(windows[:, :8], horizon=8)
    assert forecasts == pytest.approx(forecast_in_numpy(network, windows[:, :8], 8), abs=1e-3)
    short = windows[:1, :3]
    assert network.forecast(short, 20) == pytest.approx(forecast_in_numpy(network, short, 20))
    errors = (forecasts - windows[:, 8:]) / np.nanstd(traces[:, :280], axis=1)
    assert network.scores["network"] == pytest.approx(np.nanmean(errors**2), rel=1e-4)


@pytest.mark.parametrize("unit_count", [10, 130])  # the primal and the dual form of the regression
def test_the_baselines_agree_with_numpy(unit_count):
    traces = simulate(draw_weights(unit_count), 170).astype(float)
    scores = fit(traces, agents=1, rank=1, parameters={"max_epochs": 1}).scores
    training = traces[:, :119]
    traces = (traces - training.mean(1, keepdims=True)) / training.std(1, keepdims=True)
    test = list_windows(traces, 136, 170)

    def score_var(windows, penalty):
        before, after = traces[:, :118], traces[:, 1:119]
        gram = before @ before.T + penalty * 118 * np.eye(unit_count)
        matrix = np.linalg.solve(gram, before @ after.T)
        forecasts = [windows[:, 7] @ np.linalg.matrix_power(matrix, k + 1) for k in range(8)]
        return np.mean((np.stack(forecasts, 1) - windows[:, 8:]) ** 2)

    penalty = min(
        np.logspace(-3, 3, 13), key=lambda p: score_var(list_windows(traces, 119, 136), p)
    )
    rows = list_windows(traces, 0, 119).transpose(0, 2, 1).reshape(-1, 16)
    coefficients = np.linalg.lstsq(rows[:, :8], rows[:, 8:])[0]
    expected = {
        "mean": np.mean(test[:, 8:] ** 2),
        "last_frame": np.mean((test[:, 8:] - test[:, 7:8]) ** 2),
        "var": score_var(test, penalty),
        "ar": np.mean((coefficients.T @ test[:, :8] - test[:, 8:]) ** 2),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, rel=1e-4)


def test_the_test_frames_change_the_scores_and_not_the_model():
    traces = simulate(draw_weights(8), 300)
    first = fit(traces, agents=4)
    traces[:, 240:] = 3 * traces[::-1, 240:] + 1
    second = fit(traces, agents=4)
    assert second.scores["network"] > 2 * first.scores["network"]
    for name, table in first.model["data"].items():
        assert np.array_equal(table, second.model["data"][name]), name


def test_a_gap_in_the_timestamps_equals_missing_frames():
    traces = simulate(draw_weights(6), 300)
    kept = np.delete(np.arange(300), [20, 21, 22, 150, 260])
    np.save("times.npy", kept / 2)
    recording = hebbly.Recording(traces[:, kept], times="times.npy")
    with_gaps = hebbly.fit_network(recording, agents=1, parameters=BRIEF)
    traces[:, np.setdiff1d(np.arange(300), kept)] = np.nan
    assert with_gaps.scores == fit(traces, agents=1, parameters=BRIEF).scores


@pytest.mark.simulates_long
def test_the_planted_weights_of_200_units_are_recovered():
    planted = draw_weights(200)
    fitted = fit(simulate(planted, 10_000), agents=1).weights.values[0]
    assert np.corrcoef(fitted.ravel(), planted.ravel())[0, 1] >= 0.9
    assert np.polyfit(planted.ravel(), fitted.ravel(), 1)[0] == pytest.approx(0.5, abs=0.1)


def test_reliable_weights_and_currents_are_the_planted_ones_and_vanish_with_time_shifts():
    planted = draw_weights(24, density=0.25)
    planted[:12, 12:] = 0  # region b sends nothing to region a
    regions = ["a"] * 12 + ["b"] * 12
    traces = simulate(planted, 5000)
    network = fit(traces, regions=regions)
    reliable = network.reliable.values
    assert reliable[abs(planted) > 0.2].mean() > 0.9
    assert np.mean(planted[reliable] == 0) < 0.1
    assert network.report["reliability"]["reliable_fraction"] == reliable.sum() / (24 * 23)
    currents = network.currents
    assert currents["reliable"].values.tolist() == [[True, False], [True, True]]
    true_current = (planted[12:, :12] @ np.tanh(traces[:12])).mean(0)
    assert np.corrcoef(currents["current"].sel(target="b", source="a"), true_current)[0, 1] > 0.9

    free_run = network.report["free_run"]
    assert free_run["correlation_match"] > 0.9
    assert free_run["spectrum"]["model"] == pytest.approx(free_run["spectrum"]["data"], rel=0.25)
    scaled = (traces / traces[:, :3500].std(1, keepdims=True))[:, -2048:]
    variances = np.linalg.eigvalsh(np.cov(scaled))
    dimensionality = variances.sum() ** 2 / np.sum(variances**2)
    assert free_run["dimensionality"]["data"] == pytest.approx(dimensionality, rel=1e-3)
    assert free_run["dimensionality"]["model"] == pytest.approx(dimensionality, rel=0.15)
    assert np.sum(free_run["spectrum"]["data"]) * 2 / 64 == pytest.approx(scaled.var(), rel=0.2)
    assert len(network.plot().axes) > 8

    shifted = [np.roll(trace, 200 * unit) for unit, trace in enumerate(traces)]
    with pytest.warns(UserWarning, match="no reliable connectivity"):
        control = fit(shifted, regions=regions)
    assert not control.reliable.any()
    assert not control.currents["reliable"].any()


@pytest.mark.simulates_long
@pytest.mark.filterwarnings("ignore:.*(are constant|Python 2)")
@pytest.mark.parametrize(
    ("file", "frame_count", "agents", "published_ar_error"),
    [
        ("zebrafish/timeseries_regions_fish6.npy", 892, 8, 0.704),
        ("ofc-pavlovian/VJ_OFCVTA_7_260_D6_extractedsignals.npy", 8000, 8, 0.713),
        ("zebrafish/cells_2000.npy", 406, 1, 0.716),
    ],
)
def test_the_network_beats_every_baseline_on_real_data(
    file, frame_count, agents, published_ar_error
):
    scores = fit(np.load(shared(file)).squeeze()[:, :frame_count], agents=agents).scores
    assert scores["ar"] == pytest.approx(published_ar_error, abs=0.002)
    assert min(scores, key=scores.get) == "network"


@pytest.mark.parametrize("options", [{"mask": np.tri(10)}, {"rank": 4}])
def test_the_weights_obey_the_mask_and_the_cell_types(options):
    cell_types = ["excitatory"] * 5 + ["Inhibitory"] * 4 + ["unknown"]
    traces = simulate(draw_weights(10), 500)
    weights = fit(traces, cell_types=cell_types, agents=2, **options).weights.values
    assert weights[..., :5].min() >= 0 < weights[..., :5].max()
    assert weights[..., 5:9].max() <= 0 > weights[..., 5:9].min()
    assert np.triu(weights).any() == ("rank" in options)


def test_trial_labels_predict_the_responses():
    generator = np.random.default_rng(0)
    traces = 0.3 * generator.standard_normal((6, 2000))
    starts = np.cumsum(generator.integers(12, 40, 75))
    cues = generator.integers(0, 2, len(starts))
    for start, cue in zip(starts, cues, strict=True):
        traces[3 * cue : 3 * cue + 3, start + 2 : start + 4] += 3
    write_events(time=starts / 2, cue=cues)
    recording = hebbly.Recording(traces, rate=2.0, events="events.csv")
    network = hebbly.fit_network(recording, label="cue", agents=1)
    assert network.scores["network"] < 0.4 * network.scores["ar"]
    start = starts[-1] - 8
    inputs = network.model["data"]["inputs"][None, start : start + 16]
    context = traces.T[None, start : start + 8]
    responding = 3 * cues[-1]
    assert network.forecast(context, inputs=inputs)[0, 2, responding] > 2
    assert network.forecast(context)[0, 2, responding] < 1
    assert hebbly.run(network.model)["activity"][0, starts[-1] + 2, responding] > 1.5


@pytest.mark.parametrize("options", [{"method": "rls"}, {"sensor": "gcamp6f"}])
def test_the_other_networks_find_the_planted_weights(options):
    planted = draw_weights(12)
    network = fit(simulate(planted, 2000), agents=1, **options)
    off_diagonal = ~np.eye(12, dtype=bool)
    fitted = network.weights.values[0]
    assert np.corrcoef(fitted[off_diagonal], planted[off_diagonal])[0, 1] > 0.8


def test_a_network_that_cannot_learn_is_reported_as_losing():
    np.save("traces.npy", simulate(draw_weights(8), 400))
    run_command("new", "mine", "--from", "dense-network")
    text = Path("mine.json").read_text().replace('= cells.u + cells.slow"', '= 2 + cells.r / 9"')
    Path("mine.json").write_text(text)
    report = hebbly_json("fit-network", "traces.npy", "--rate=2", "--network=mine.json")
    assert report["scores"]["network"] > 3
    assert any("loses to the baseline" in warning for warning in report["warnings"])


def test_the_fitted_model_runs_with_silenced_and_stimulated_cells():
    planted = np.zeros((4, 4))
    planted[1, 0], planted[2, 0] = 1, -1
    traces = simulate(planted, 2000)
    np.save("traces.npy", traces + 10)
    run_command("fit-network", "traces.npy", "--rate=2", "--agents=2")
    Path("network").rename("moved")
    options = ["--agents=2", "--set=count=1", "--sweep=silence=0,1", "--sweep=stimulus=0,1"]
    run_command("run", "moved/model.json", *options, "--out=result.h5")
    activity = hebbly.Result("result.h5")["activity"] - 10

    def get_signs(silence, stimulus):
        selected = (activity["silence"] == silence) & (activity["stimulus"] == stimulus)
        means = activity[selected.values].mean(["agent", "time"]).values
        return (np.sign(means) * (abs(means) > 0.2)).tolist()  # a unit's SD is about 0.4

    assert get_signs(0, 0) == [0, 0, 0, 0]
    assert get_signs(0, 1) == [1, 1, -1, 0]
    assert get_signs(1, 0) == [-1, -1, 1, 0]
    run_command("plot", "moved")
    assert Path("moved/panels.png").exists()


def test_the_rls_part_equals_ridge_regression_on_every_schedule():
    generator = np.random.default_rng(0)
    data = {"inputs": generator.random((90, 20)), "targets": generator.random((90, 7))}
    (text,) = code_blocks("docs/library.md", "jsonc")
    model = (
        hebbly.Model({"dt": "1 ms", "parameters": {"penalty": 3}, **json.loads(f"{{{text}}}")})
        .population("source", 20, {"x": 0})
        .population("target", 7, {"error": 0})
        .step("source.x = inputs[step]", "target.error = targets[step] - W @ source.x", "P")
        .phase("run", steps=90)
        .record("W", "W", at="end")
    )
    gram = data["inputs"].T @ data["inputs"] + 3 * np.eye(20)
    expected = np.linalg.solve(gram, data["inputs"].T @ data["targets"]).T
    for schedule in ("streaming", "deferred"):
        result = hebbly.run(model, data=data, precision="f64", schedule=schedule)
        assert result["W"].values.squeeze() == pytest.approx(expected, abs=1e-12)
