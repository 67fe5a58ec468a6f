"""The built-in models for searches, their parts, and the scripts that drive other libraries."""

import runpy

import numpy as np
import pytest
from conftest import ROOT

import hebbly


def test_the_polynomial_rule_sums_its_terms_over_all_pairs_of_spikes():
    generator = np.random.default_rng(0)
    x, y = generator.random((300, 3)) < 0.1, generator.random((300, 2)) < 0.1
    alpha, beta, gamma, kappa = generator.uniform(-2, 2, 4)
    rule = {"alpha": alpha, "beta": beta, "gamma": gamma, "kappa": kappa, "rate": 0.01}
    rule |= {"tau_pre": "15 ms", "tau_post": "40 ms", "high": 100}
    model = (
        hebbly.Model(dt="1 ms")
        .population("a", 3, {"spike": False})
        .population("b", 2, {"spike": False})
        .projection("W", "a", "b", weight=50, use="polynomial_stdp", with_=rule)
        .step("a.spike = xs[step] > 0", "b.spike = ys[step] > 0", "W")
        .phase("run", steps=300)
        .record("W", "W", at="end")
    )
    actual = hebbly.run(model, data={"xs": x, "ys": y}, precision="f64").read("W")[0, 0]
    lags = np.subtract.outer(np.arange(300), np.arange(300))  # the target's step minus the source's
    window = gamma * (lags > 0) * np.exp(-lags / 15) + kappa * (lags < 0) * np.exp(lags / 40)
    expected = alpha * x.sum(0) + beta * y.sum(0)[:, None] + y.T @ window @ x
    assert actual == pytest.approx(50 + 0.01 * expected, abs=1e-10)


def simulate_neuron(part, statement, **bindings):
    model = (
        hebbly.Model(dt="0.01 ms")
        .population("p", 1, use=part, with_=bindings)
        .step(statement, "p")
        .phase("run", duration="1 s")
        .record("spikes", "p.spike")
    )
    return np.diff(hebbly.run(model, precision="f64")["spikes"].time.values)[-1]


def test_the_two_neurons_fire_at_the_periods_of_their_equations():
    # With a constant conductance g, v relaxes to rest / (1 + g), and meets a falling threshold.
    times = np.arange(0, 0.1, 1e-6)
    v = -35 - 35 * np.exp(-times * 2 / 0.02)
    expected = times[np.argmax(v > -50 + 100 * np.exp(-times / 0.005))]
    assert simulate_neuron("lif_nmda", "p.ampa = 1") == pytest.approx(expected, rel=3e-3)
    # The period is the refractory period, plus the integral of 1 / v' from the reset to the peak.
    v = np.arange(-65, -10, 1e-3)
    expected = 1.5e-3 + (1e-3 / ((-60 - v + 2 * np.exp((v + 50) / 2)) / 0.015 + 5 / 0.005)).sum()
    assert simulate_neuron("eif", "p.excitation = 5 mV") == pytest.approx(expected, rel=5e-3)


def test_a_search_of_fsbi_stops_runaway_rules_and_finds_the_target_rate():
    parameters = {"units": 640, "learning_time": "0.4 s", "scoring_time": "0.4 s", "eta": 0.1}
    model = hebbly.Model.load("fsbi").record(
        "error", "abs(mean(statistics.rate) - 12 Hz)", at="end"
    )
    found = hebbly.search(
        model,
        parameters=parameters | {"IE.gamma": 1, "IE.kappa": 1},
        minimize="error",
        free={"IE.alpha": (-2, 2), "EE.alpha": (-0.05, 0.5)},
        stop_when="filtered_rate > 15 Hz",
        population=6,
        generations=4,
    )
    assert found.value < 3 and np.isnan(found.history).any()


def test_the_balanced_network_measures_what_the_analyses_do():
    model = hebbly.Model.load("balanced-network").record("spikes", "exc.spike", during="scoring")
    result = hebbly.run(model, parameters={"length": "3 s"})
    spikes, pairs = (hebbly.analyze(name, result) for name in ("spikes", "count-correlation"))
    assert spikes.rate.min() > 0
    assert result.read("rate").item() == pytest.approx(spikes.mean_rate.item(), rel=1e-5)
    assert result.read("fano").item() == pytest.approx(spikes.mean_fano.item(), rel=1e-5)
    assert result.read("correlation").item() == pytest.approx(pairs.correlation.item(), abs=0.02)


def run_example(name, library, capsys):
    """Returns the last two numbers that the script prints."""
    pytest.importorskip(library, reason=f"{library} is not among the packages of the test job")
    runpy.run_path(str(ROOT / "examples" / name))
    return [float(word) for word in capsys.readouterr().out.split()[-2:]]


def test_sbi_infers_the_parameters_of_a_compiled_model(capsys):
    assert run_example("sbi_posterior.py", "sbi", capsys) == pytest.approx([0.03, 1.5], rel=0.1)


def test_optuna_finds_a_learning_rate_inside_its_range(capsys):
    rate, error = run_example("optuna_study.py", "optuna", capsys)
    assert 0.005 < rate < 0.1 and error < 0.01


def test_one_learner_balances_a_batch_of_gymnasium_poles(capsys):
    first, last = run_example("gymnasium_learner.py", "gymnasium", capsys)
    assert last < first / 5
