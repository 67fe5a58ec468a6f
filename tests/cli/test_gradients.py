"""Gradients through the command and through Python, and the built-in models that train."""

import numpy as np
import pytest
from conftest import ROOT, hebbly_json, write_model
from test_docs import follow, last_number

import hebbly

# After n steps x = W^n x0 + ..., so every derivative has a closed form.
DECAY = {
    "format": 1,
    "dt": "1 ms",
    "parameters": {"tau": "10 ms"},
    "state": {"loss": "0 mV"},
    "data": {"weights": {"rows": 2, "columns": 3, "value": "1 + row + index"}},
    "populations": {"a": {"size": 3, "state": {"v": "(1 + agent) * 1 mV"}}, "b": {"size": 2}},
    "projections": {"W": {"from": "a", "to": "b", "weight": 2, "connect": {"in_degree": 2}}},
    "step": ["a.v *= exp(-dt / tau)", "loss = sum(W @ (a.v * weights[1]))"],
    "protocol": [{"name": "run", "steps": 10}],
}


def test_grad_gives_each_agent_its_derivatives_in_si_units():
    names = ["tau", "a.v", "W", "weights"]
    gradient = hebbly.grad(DECAY, of="loss", wrt=names, agents=2, precision="f64")
    start = np.array([1e-3, 2e-3])
    np.testing.assert_allclose(gradient["tau"], gradient.loss / 0.01)
    np.testing.assert_allclose(gradient["a.v"].sum("unit") * start, gradient.loss)
    sources = gradient["W"]["source"]
    np.testing.assert_allclose(gradient["W"], (2 + sources) * start[:, None] / np.e)
    assert (gradient["weights"][:, 0] == 0).all()
    np.testing.assert_allclose(gradient["weights"].values[:, 1] @ [2, 3, 4], gradient.loss)
    assert gradient["W"].attrs["units"] == "V"


def test_grad_keeps_the_swept_values_as_coordinates():
    gradient = hebbly.grad(DECAY, of="loss", wrt="tau", sweep={"tau": [0.01, 0.02]})
    tau = gradient["tau"]["tau"]
    np.testing.assert_allclose(gradient["tau"], gradient.loss * 0.01 / tau**2, rtol=1e-5)


def test_a_gradient_that_is_not_finite_fails_only_its_agent():
    model = DECAY | {"state": {"loss": 0, "x": "agent"}, "step": ["loss += sqrt(x)"]}
    with pytest.warns(UserWarning, match="the gradient is not finite in agent 0"):
        gradient = hebbly.grad(model, of="loss", wrt="x", agents=2)
    np.testing.assert_allclose(gradient["x"], [np.nan, 5])


def get_closed_form(numpy, tau, v, weights):
    return (weights @ (v * numpy.asarray([2.0, 3, 4]))).sum() * numpy.exp(-0.01 / tau)


DENSE = DECAY | {"projections": {"W": {"from": "a", "to": "b", "weight": 2}}}
ARGUMENTS = (0.02, np.array([1e-3, -2e-3, 5e-3]), np.arange(6.0).reshape(2, 3))


def test_a_model_is_a_jax_function():
    import jax

    jax.config.update("jax_enable_x64", True)
    function = hebbly.to_jax(DENSE, of="loss", wrt=["tau", "a.v", "W"], precision="f64")
    actual = jax.jit(jax.grad(lambda *values: function(*values) ** 2, (0, 1, 2)))(*ARGUMENTS)
    expected = jax.grad(lambda *x: get_closed_form(jax.numpy, *x) ** 2, (0, 1, 2))(*ARGUMENTS)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-12)


def test_a_model_is_a_pytorch_function():
    torch = pytest.importorskip("torch")
    function = hebbly.to_torch(DECAY, of="loss", wrt=["tau", "a.v", "W"], precision="f64", agents=2)
    tensors = [torch.tensor(value, dtype=torch.float64, requires_grad=True) for value in ARGUMENTS]
    assert torch.autograd.gradcheck(function, tensors, atol=1e-8)


def test_a_simulation_refuses_a_write_only_during_a_gradient():
    gradient = {"name": "trial", "steps": 2, "gradient": {"of": "loss", "wrt": ["tau"]}}
    simulation = hebbly.Simulation(DECAY | {"protocol": [*DECAY["protocol"], gradient]})
    simulation["a.v"] = 0.5
    simulation.advance(11)
    with pytest.raises(hebbly.UserError, match="invalidate the gradient of the running phase"):
        simulation["a.v"] = 0.5


def test_a_saved_state_keeps_the_spikes_in_flight_between_two_gradients():
    model = hebbly.Model.load(ROOT / "tests/models/gradients/spiking.json")
    model["protocol"].insert(1, {**model["protocol"][1], "name": "earlier", "steps": 41})
    unbroken = hebbly.run(model)["grad_R"]
    hebbly.run(model, until="trial", save_state="state.h5")
    continued = hebbly.run(model, from_="trial", load_state="state.h5")["grad_R"]
    np.testing.assert_array_equal(continued, unbroken)


def test_shared_weights_have_the_gradient_that_own_weights_have():
    def get_gradient(is_shared):
        model = hebbly.Model(dt="1 ms", step=["p.x = tanh(W @ p.x)"])
        model["populations"] = {"p": {"size": 80, "state": {"x": "normal()"}}}
        weights = {"weight": "shared(normal()) / 9", "shared": is_shared}
        model["projections"] = {"W": {"from": "p", "to": "p", **weights}}
        model["protocol"] = [{"name": "run", "steps": 5}]
        return hebbly.grad(model, of="norm(p.x)", wrt=["W", "p.x"], agents=3, precision="f64")

    for ours, own in zip(get_gradient(True).values(), get_gradient(False).values(), strict=True):
        np.testing.assert_allclose(ours, own, atol=1e-12)


def test_check_reports_the_mode_and_snapshots_take_the_square_root_of_the_memory():
    def check(steps, **mode):
        gradient = {"of": "sum(p.x)", "wrt": ["p.x"], **mode}
        model = write_model(
            populations={"p": {"size": 1000, "state": {"x": 1}}},
            step=["p.x = sin(p.x)"],
            protocol=[{"name": "run", "steps": steps, "gradient": gradient}],
        )
        return hebbly_json("check", model)["gradients"]["run"]

    assert check(10_000) == {"mode": "reverse", "bytes": 10_000 * 4000}
    long, longer = check(1_000_000), check(100_000_000)
    assert long["mode"] == longer["mode"] == "snapshots"
    assert longer["bytes"] <= 10.01 * long["bytes"] < 1e8


@pytest.mark.simulates_long
def test_the_network_learns_the_context_dependent_decision():
    accuracy = hebbly.run("context-decision", agents=2)["accuracy"]
    assert (accuracy[:, -20:].mean("time") > 0.9).all()  # ignoring the context gives 0.75


@pytest.mark.simulates_long
def test_surrogate_gradients_and_e_prop_both_learn_the_order():
    accuracy = hebbly.run("spiking-classifier", sweep={"e_prop": [0, 1]})["accuracy"]
    assert (accuracy[:, -10:].mean("time") > 0.8).all()  # chance is 1/6


@pytest.mark.simulates_long
def test_the_polynomial_becomes_ojas_rule():
    expected = np.zeros(12)
    expected[[1, 8]] = 1, -1
    coefficients = hebbly.run("rule-recovery", agents=2)["coefficients"][:, -1]
    np.testing.assert_allclose(coefficients, [expected] * 2, atol=0.02)


def test_the_tutorial_trains_an_integrator():
    assert last_number(follow("tutorial-gradients.md")) < 0.05
