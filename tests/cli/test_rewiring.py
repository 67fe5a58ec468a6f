"""Structural plasticity: what is pruned and grown, and that records and states follow it."""

import numpy as np
import pytest
from scipy import stats

import hebbly

LABEL = "1 + pre(index) + 100 * post(index)"


def make_model(rewiring, capacity=2000, connect=None, steps=6, **keys):
    model = hebbly.Model(dt="1 ms").population("cells", 50, {"x": "index + 1"})
    connect = connect or {"probability": 0.2, "self": False}
    keys |= {"connect": connect, "capacity": capacity, "state": {"age": 0}}
    model.projection("W", "cells", "cells", LABEL, **keys)
    model.step("W.age += 1", {"rewire": "W", **rewiring})
    model.phase("first", steps=steps // 2).phase("last", steps=steps - steps // 2)
    return model.record("W", "W").record("age", "W.age + 1").record("product", "W @ cells.x")


def test_values_and_records_follow_the_synapses():
    rewiring = {"prune": "uniform() < 0.3", "grow": {"probability": 0.1}}
    result = hebbly.run(make_model(rewiring), agents=2)
    weights = result["W"]
    assert weights.source.dims == ("agent", "time", "synapse")
    exists = weights.source >= 0
    assert (weights == 1 + weights.source + 100 * weights.target).equals(exists)
    assert weights.notnull().equals(exists)
    assert not (exists & (weights.source == weights.target)).any()
    for sample in range(1, 6):
        before, after = (result.to_scipy("age", 1, k).toarray() for k in (sample - 1, sample))
        assert np.count_nonzero(after) == exists[1, sample].sum()  # no pair is joined twice
        assert ((after == before + 1) | (after <= 1)).all()
        survivor_count = np.count_nonzero(after > 1)
        assert stats.binomtest(survivor_count, np.count_nonzero(before), 0.7).pvalue > 1e-3
        assert stats.binomtest(int((after == 1).sum()), 2450 - survivor_count, 0.1).pvalue > 1e-3
        product = result.to_scipy("W", 1, sample) @ np.arange(1, 51)
        assert result.read("product")[1, sample] == pytest.approx(product)


def test_growth_fills_the_capacity_without_favouring_any_source():
    model = make_model({"grow": {"probability": 0.9}}, 600, {"total": 0})
    weights = hebbly.run(model, agents=8)["W"]
    assert weights.notnull().all()
    assert stats.chisquare(np.bincount(weights.source[:, 0].values.ravel())).pvalue > 1e-3


def test_growth_keeps_to_its_interval_and_its_condition():
    grow = {"in_degree": 5, "where": "post(index) == step"}
    model = make_model({"grow": grow, "every": "2 ms", "weight": 7}, connect={"total": 0})
    row_sums = hebbly.run(model).to_scipy("W").sum(1)
    assert list(row_sums[:6]) == [35, 0, 35, 0, 35, 0] and not row_sums[6:].any()


def test_a_mean_counts_zero_before_a_synapse_exists():
    grow = {"probability": 1, "where": "pre(index) == 5 - step and post(index) == 0"}
    model = make_model({"grow": grow, "weight": 6}, connect={"total": 0})
    means = hebbly.run(model.record("mean", "W", at="end", mean=True)).to_scipy("mean")
    assert means.data == pytest.approx([1, 2, 3, 4, 5, 6])


def test_a_simulation_and_a_saved_state_have_the_present_synapses():
    rewiring = {"prune": "W.age > 2", "grow": {"probability": 0.1}}
    model = make_model(rewiring, delay="randint(3) * dt")
    unbroken = hebbly.run(model)
    simulation = hebbly.Simulation(model)
    for sample in range(4):
        simulation.advance()
        assert (simulation.to_scipy("W") != unbroken.to_scipy("W", sample=sample)).nnz == 0
    hebbly.run(model, until="last", save_state="state.h5")
    continued = hebbly.run(model, from_="last", load_state="state.h5")
    for name in ("W", "age", "product"):
        np.testing.assert_array_equal(continued[name][:, -1], unbroken[name][:, -1])
    model["projections"]["W"]["state"]["trace"] = "uniform()"
    with pytest.raises(hebbly.UserError, match="no values of W.trace"):
        hebbly.run(model, from_="last", load_state="state.h5")


def test_an_edge_list_can_be_rewired():
    model = make_model({"prune": "W < 1", "grow": {"in_degree": 1}, "weight": 9}, steps=1)
    model["projections"]["W"] |= {"connect": ([0, 1], [2, 3], [0.5, 4]), "weight": "column(2)"}
    weights = hebbly.run(model).to_scipy("W")
    assert sorted(set(weights.data)) == [4, 9] and weights[3, 1] == 4
    del model["step"][1]["weight"]
    with pytest.raises(hebbly.UserError, match="no row for a grown synapse"):
        hebbly.run(model)


def test_a_gradient_may_choose_what_is_pruned_but_not_pass_through_it():
    model = make_model({"prune": "grad(W) > 10"})
    rewiring = model["step"].pop()
    model["protocol"][0] |= {"gradient": {"of": "sum(W @ cells.x)", "wrt": ["W"]}}
    model["protocol"][0]["after"] = [rewiring]
    assert hebbly.run(model).to_scipy("W").indices.max() == 9
    with pytest.raises(hebbly.UserError, match="cannot pass through a rewiring"):
        hebbly.run(model.step({"rewire": "W", "prune": "W < 1"}))


@pytest.mark.parametrize(
    ("rewiring", "keys", "message"),
    [
        ({"prune": 1}, {"capacity": 100}, "capacity is 100, and the projection starts with about"),
        ({"prune": 1}, {"shared": True}, "is shared, so it is fixed"),
        ({"prune": 1}, {"connect": {"total": 3, "multiple": True}}, "several times"),
        ({"weight": 1}, {}, "grows no synapses"),
        ({"grow": {"where": 1}}, {}, "no rule of growth"),
        ({"grow": {"probabilty": 1}}, {}, 'Did you mean "probability"'),
        ({"grow": {"total": 1}, "weight": "1 mV"}, {}, "unit mismatch"),
        ({"rewire": "cells.x", "prune": 1}, {}, "not a projection with a capacity"),
    ],
)
def test_a_wrong_rewiring_is_refused(rewiring, keys, message):
    with pytest.raises(hebbly.UserError, match=message):
        hebbly.run(make_model(rewiring, **keys))
