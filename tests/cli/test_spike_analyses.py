"""The measures of spike trains, against NumPy, SciPy, scikit-learn, Elephant and closed forms."""

from pathlib import Path

import numpy as np
import pytest
import scipy.signal
from conftest import get_error_message, hebbly_json, write_events
from sklearn.decomposition import FactorAnalysis

import hebbly

UNITS, SECONDS = 12, 40


def make_model(**record):
    """Poisson units with a refractory period, whose rates follow a rhythm and two shared noises."""
    drive = "(1 + 0.3 * sin(2 * pi * 25 Hz * t)) * exp(0.4 * (index % 2 ? first : second))"
    rate = f"(30 + 5 * index) * 1 Hz * {drive}"
    statistics = {"part": "spike_statistics", "as": "measured", "with": {"spikes": "cells.spike"}}
    model = (
        hebbly.Model(dt="1 ms", state={"first": 0, "second": 0})
        .population("cells", UNITS, {"spike": False}, use=[statistics])
        .step(
            {"if": "step % 100 == 0", "do": ["first = normal()", "second = normal()"]},
            f"cells.spike = since(cells.spike) > 2 ms && bernoulli({rate} * dt)",
            "measured",
        )
        .phase("trial", repeat=SECONDS * 2, duration="500 ms")
        .record("spikes", "cells.spike", **record)
    )
    for name in ("rate", "isi_cv", "fano", "correlation"):
        model.record(name, f"measured.{name}", at="end")
    return model


@pytest.fixture(scope="module")
def result():
    return hebbly.run(make_model(), agents=2)


def get_steps(result, agent=0):
    """For each unit, the indices of the steps on which it fired."""
    events = result["spikes"]
    steps = np.rint(events.time.values * 1000).astype(int) - 1
    is_own = events.agent.values == agent
    return [steps[is_own & (events.unit.values == unit)] for unit in range(UNITS)]


def count_spikes(result, width, agent=0):
    bin_count = SECONDS * 1000 // width
    return np.array(
        [np.bincount(own // width, minlength=bin_count) for own in get_steps(result, agent)]
    )


def test_rates_cvs_and_fano_factors_agree_with_numpy_and_with_the_part(result):
    actual = hebbly.analyze("spikes", result)
    for agent in range(2):
        counts = count_spikes(result, 100, agent)
        intervals = [np.diff(own) for own in get_steps(result, agent)]
        expected = {
            "rate": counts.sum(1) / SECONDS,
            "isi_cv": [own.std() / own.mean() for own in intervals],
            "fano": counts.var(1) / counts.mean(1),
        }
        for name, values in expected.items():
            assert actual[name][agent].values == pytest.approx(values, rel=1e-9)
            assert actual[f"mean_{name}"][agent] == pytest.approx(np.mean(values))
            assert result.read(name)[agent, 0] == pytest.approx(values, rel=1e-5)
        weights = counts.std(1) * (1 - np.eye(UNITS))
        correlations = (np.corrcoef(counts) * weights).sum(1) / weights.sum(1)
        assert result.read("correlation")[agent, 0] == pytest.approx(correlations, rel=1e-4)


def test_with_trials_the_samples_are_the_windows_of_each_class():
    result = hebbly.run(make_model(by="trial"))
    steps = get_steps(result)
    Path("spikes.csv").write_text(
        "unit,time (ms)\n" + "".join(f"{u},{s}\n" for u, own in enumerate(steps) for s in own)
    )
    starts = np.arange(SECONDS * 2) / 2
    write_events(start=starts, stop=starts + 0.5, cue=["a", "b"] * SECONDS)
    recording = hebbly.Recording("spikes.csv", events="events.csv")
    counts = count_spikes(result, 100).reshape(UNITS, -1, 5)[:, :, 1:4]
    totals = counts.sum(2)

    options = {"window": (0.1, 0.4)}
    actual = hebbly.analyze("spikes", recording, **options)
    simulated = hebbly.analyze("spikes", result, **options).isel(agent=0)
    for name in actual:
        assert simulated[name].values == pytest.approx(actual[name].values)
    assert actual.rate.values == pytest.approx(totals.mean(1) / 0.3)
    assert actual.fano.values == pytest.approx(totals.var(1) / totals.mean(1))
    shown = steps[0][(steps[0] % 500 >= 100) & (steps[0] % 500 < 400)]
    intervals = np.diff(shown)[np.diff(shown // 500) == 0]
    assert actual.isi_cv[0] == pytest.approx(intervals.std() / intervals.mean())

    options["label"] = "cue"
    by_class = totals.reshape(UNITS, -1, 2)
    expected = (by_class.var(1) / by_class.mean(1)).mean(1)
    assert hebbly.analyze("spikes", recording, **options).fano.values == pytest.approx(expected)
    residuals = (by_class - by_class.mean(1, keepdims=True)).reshape(UNITS, -1)
    actual = hebbly.analyze("count-correlation", recording, pairs=True, **options)
    assert actual.correlation_by_pair.values == pytest.approx(np.corrcoef(residuals))
    assert actual.correlation == pytest.approx(
        np.corrcoef(residuals)[np.triu_indices(UNITS, 1)].mean()
    )
    actual = hebbly.analyze("psth", recording, bin=0.1, **options)
    assert actual.psth.sel({"class": "b"}).values == pytest.approx(10 * counts[:, 1::2].mean(1).T)
    assert actual.time.values == pytest.approx([0.1, 0.2, 0.3])


@pytest.mark.parametrize("length", [1000, 375])
def test_the_spectrum_agrees_with_scipy_and_peaks_at_the_rhythm(result, length):
    actual = hebbly.analyze("spectrum", result, segment=length / 1000).isel(agent=0)
    frequencies, power = scipy.signal.welch(
        1000 * count_spikes(result, 1).mean(0), 1000, nperseg=length
    )
    assert actual.frequency.values == pytest.approx(frequencies)
    assert actual.power.values == pytest.approx(power)
    assert actual.peak_frequency == pytest.approx(25, abs=1000 / length)


def test_factor_analysis_finds_the_two_noises_and_agrees_with_scikit_learn(result):
    actual = hebbly.analyze("factors", result).isel(agent=0)
    assert actual.factors == actual.dimensionality == 2
    counts = count_spikes(result, 100).T
    expected = FactorAnalysis(2, tol=1e-9, svd_method="lapack").fit(counts)
    shared = expected.components_.T @ expected.components_
    loadings = actual.loadings.dropna("component").values
    assert loadings @ loadings.T == pytest.approx(shared, abs=2e-3)
    assert actual.log_likelihood == pytest.approx(expected.score(counts), abs=1e-6)
    fractions = np.diag(shared) / (np.diag(shared) + expected.noise_variance_)
    assert actual.shared_variance == pytest.approx(fractions.mean(), rel=1e-3)
    assert actual.eigenvalues[:2].values == pytest.approx(
        np.linalg.eigvalsh(shared)[:-3:-1], rel=1e-3
    )


def test_independent_units_share_no_variance_and_silent_ones_have_none():
    model = (
        hebbly.Model(dt="1 ms")
        .population("cells", 40, {"spike": False})
        .step("cells.spike = index > 0 && bernoulli(0.02)")
        .phase("warm_up", duration="3 s")
        .phase("run", duration="20 s")
        .record("spikes", "cells.spike", during="run")
    )
    result = hebbly.run(model)
    spikes, factors = (hebbly.analyze(name, result).isel(agent=0) for name in ("spikes", "factors"))
    # A Bernoulli process has a Fano factor, and a squared CV, of 1 - p.
    assert spikes.rate[1:].mean() == pytest.approx(20, rel=0.03) and spikes.rate[0] == 0
    assert [spikes.mean_fano, spikes.mean_isi_cv**2] == pytest.approx([0.98, 0.98], abs=0.06)
    assert factors.factors == factors.shared_variance == factors.dimensionality == 0
    assert np.isnan([spikes.fano[0], spikes.isi_cv[0], factors.shared_variance_by_unit[0]]).all()
    assert hebbly.analyze("factors", result, factors=3, window=(3, 4.5)).loadings.shape == (
        1,
        40,
        3,
    )

    model["protocol"] = [{"name": "both", "repeat": 2, "phases": model["protocol"]}]
    with pytest.raises(hebbly.UserError, match="gaps"):
        hebbly.analyze("spikes", hebbly.run(model))


def test_the_command_gives_the_same_and_names_what_does_not_apply(result):
    report = hebbly_json("analyze", "spikes", result.path, "--bin=200ms", "--agent=1")
    counts = count_spikes(result, 200, 1)
    assert report["fano"] == pytest.approx(counts.var(1) / counts.mean(1))
    for arguments, cause in [
        (["spikes", "--series=rate"], "needs the times of spikes"),
        (["spikes", "--window=30,50"], "beyond the recorded time"),
        (["psth", "--bin=50s"], "holds 0 bins"),
        (["factors", "--factors=12"], "at most 11 factors"),
        (["spectrum", "--segment=1ms"], "fewer than two bins"),
    ]:
        assert cause in get_error_message("analyze", arguments[0], result.path, *arguments[1:])


def test_the_measures_agree_with_elephant(result):
    pytest.importorskip("elephant", reason="Elephant takes too long to install for CI")
    import neo
    import quantities as pq
    from elephant import conversion, spectral, spike_train_correlation, statistics

    trains = [neo.SpikeTrain(own + 0.5, SECONDS * 1000, "ms") for own in get_steps(result)]
    spikes, psth, pairs, spectrum = (
        hebbly.analyze(name, result, pairs=True).isel(agent=0)
        for name in ("spikes", "psth", "count-correlation", "spectrum")
    )
    rates = [float(statistics.mean_firing_rate(train).rescale("Hz")) for train in trains]
    assert spikes.rate.values == pytest.approx(rates)
    assert spikes.isi_cv.values == pytest.approx([statistics.cv(statistics.isi(t)) for t in trains])
    bins = [
        trains[0].time_slice(k * pq.ms, (k + 100) * pq.ms) for k in range(0, SECONDS * 1000, 100)
    ]
    assert spikes.fano[0] == pytest.approx(statistics.fanofactor(bins))
    histogram = statistics.time_histogram(trains, 10 * pq.ms, output="rate").rescale("Hz")
    assert psth.population.values[0] == pytest.approx(histogram.magnitude[:, 0])
    binned = conversion.BinnedSpikeTrain(trains, bin_size=100 * pq.ms)
    expected = spike_train_correlation.correlation_coefficient(binned)
    assert pairs.correlation_by_pair.values == pytest.approx(expected)
    rate = statistics.time_histogram(trains, 1 * pq.ms, output="rate").rescale("Hz")
    power = spectral.welch_psd(rate.magnitude[:, 0], fs=1000, len_segment=1000)[1]
    assert spectrum.power.values == pytest.approx(power)
