"""hebbly.compile, against hebbly.run and closed forms."""

import pickle
import tempfile
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import hebbly

FREE = {"tau": ("5 ms", "50 ms"), "gain": (0, 4)}


def make_model():
    """It has a record of each layout, and draws of an agent's own."""
    Path("edges.csv").write_text("pre,post\nAVA,RIM\nRIM,AVB\nAVB,AVA\n")
    return (
        hebbly.Model(dt="1 ms", data={"drive": np.array([0.5, 1, 1.5])})
        .parameters(tau="10 ms", gain=1, twice="2 * gain")
        .population("cells", 3, {"r": "uniform()", "spike": False})
        .population("other", 2, {"r": 0})
        .projection("S", "cells", "cells", connect="edges.csv", weight="uniform()")
        .projection("W", "cells", "other", weight="normal()")
        .step(
            "cells.spike = bernoulli(0.3)",
            "cells.r += dt / tau * (twice * drive - cells.r + S @ cells.spike)",
            "other.r = W @ cells.r",
        )
        .phase("trial", repeat=3, duration="7 ms")
        .record("r", "cells.r", every="2 ms", by="trial", labels={"odd": "trial % 2"})
        .record("mean", "mean(other.r)")
        .record("spikes", "cells.spike", by="trial")
        .record("none", "cells.spike", where="false")
        .record("S", "S", at="end")
        .record("W", "W", at="trial")
    )


def assert_same_records(actual, expected):
    assert list(actual) == list(expected)
    for name in [*expected, "agents"]:
        xr.testing.assert_identical(actual[name], expected[name])


def test_any_sequence_of_runs_equals_separate_runs_and_plans_once():
    model, generator = make_model(), np.random.default_rng(0)
    compiled = hebbly.compile(model, free=FREE)
    for row_count in (3, 1, 300):
        conditions = {"tau": generator.uniform(0.005, 0.05, row_count), "gain": 2.5}
        options = {"seed": int(generator.integers(100)), "agents": int(generator.integers(1, 3))}
        if row_count != 1:
            options["data"] = {"drive": generator.uniform(0.5, 1.5, 3)}
        conditions = dict(sorted(conditions.items()))
        expected = hebbly.run(model, conditions=conditions, **options)
        assert_same_records(compiled(conditions, **options), expected)
    assert compiled.plan_count == 1


def test_a_run_makes_no_file_until_one_is_needed(monkeypatch):
    compiled = hebbly.compile(make_model())
    Path("temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(Path("temporary").absolute()))
    result = compiled.run(data={"drive": [1, 1, 1]})
    assert result["r"].shape == result.read("r").shape == (1, 3, 3, 3)
    assert not list(Path("temporary").iterdir())
    result.save("saved.h5")
    assert_same_records(hebbly.Result("saved.h5"), result)
    assert_same_records(pickle.loads(pickle.dumps(result)), result)
    assert hebbly.analyze("average", result, "r", label="odd").sizes["class"] == 2
    with pytest.raises(hebbly.UserError, match="exists"):
        result.save("saved.h5")


def test_other_parameters_and_shapes_plan_again_and_do_not_carry_over():
    model = make_model()
    compiled = hebbly.compile(model)
    for options in (
        {"conditions": {"twice": [3, 4]}},
        {"conditions": {"gain": [0.25], "tau": ["20 ms"]}},
        {"data": {"drive": np.ones((1, 3))}},
        {},
    ):
        assert np.array_equal(compiled(**options).read("r"), hebbly.run(model, **options).read("r"))
    assert compiled.plan_count == 5


def test_a_value_outside_the_planned_range_gets_the_precision_that_it_needs():
    model = (
        hebbly.Model(dt="1 ms")
        .parameters(tau="10 ms")
        .population("cells", 8, {"x": 1})
        .step("cells.x += dt / tau * (2 - cells.x)")
        .phase("run", duration="100 s")
        .record("x", "mean(cells.x)", at="end")
    )
    compiled = hebbly.compile(model, free={"tau": (0.005, 0.02)})
    assert compiled({"tau": 1e5}).read("x") - 1 == pytest.approx(1 - np.exp(-1e-3), rel=1e-3)


def test_shared_projections_keep_the_seed_of_compile_and_follow_their_data():
    model = (
        hebbly.Model(dt="1 ms", data={"scale": {"file": "absent.npy", "unit": "mV"}})
        .population("a", 40, {"x": "uniform()", "y": "0 mV"})
        .projection("S", "a", "a", connect={"probability": 0.3}, weight="scale[0]", shared=True)
        .step("a.y = S @ (a.x > -1) + 2 * S.T @ (a.x > -1)")
        .phase("run", steps=1)
        .record("x", "a.x")
        .record("y", "a.y")
    )
    compiled = hebbly.compile(model, data={"scale": [3.0]}, seed=4)
    expected = hebbly.run(model, data={"scale": [3.0]}, seed=4).read("y")
    first, second = compiled(seed=1), compiled(seed=2)
    assert np.array_equal(first.read("y"), expected) and np.array_equal(second.read("y"), expected)
    assert not np.array_equal(first.read("x"), second.read("x"))
    assert compiled(data={"scale": [2.0]}).read("y") == pytest.approx(expected * 2 / 3)
    assert np.array_equal(compiled().read("y"), expected) and compiled.plan_count == 1


def test_a_table_that_no_shared_projection_reads_is_replaced_beside_one():
    model = (
        hebbly.Model(dt="1 ms", data={"drive": [3.0]})
        .population("a", 40, {"y": 0})
        .projection("S", "a", "a", "uniform()", connect={"probability": 0.3}, shared=True)
        .step("a.y = drive[0] * row_sum(S)")
        .phase("run", steps=1)
        .record("y", "a.y")
    )
    compiled = hebbly.compile(model)
    expected = compiled().read("y")
    assert compiled(data={"drive": [2.0]}).read("y") == pytest.approx(expected * 2 / 3)
    assert np.array_equal(compiled().read("y"), expected) and compiled.plan_count == 1


def test_a_table_that_sets_the_timeline_or_has_three_axes_can_be_replaced():
    model = (
        hebbly.Model(dt="1 ms", data={"lengths": [2, 3], "cube": [[[1], [2]], [[3], [4]]]})
        .phase("trial", repeat=2, steps="lengths[trial]")
        .record("cell", "cube[trial, 1]")
    )
    compiled = hebbly.compile(model)
    cube = np.array([[[4], [3]], [[2], [1]]])
    assert list(compiled(data={"cube": cube}).read("cell")[0]) == [3, 3, 1, 1, 1]
    assert list(compiled(data={"lengths": [3, 2]}).read("cell")[0]) == [2, 2, 2, 4, 4]


class Tensor:
    """An array of another library, which offers nothing but DLPack."""

    def __init__(self, values):
        self.array = np.array(values, np.float32)

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


def test_computed_records_are_numpy_arrays_on_the_cpu():
    compiled = hebbly.compile(make_model(), device="cpu")
    records = compiled.compute_records(["mean"], {"gain": [1, 2]}, seed=3)
    assert np.array_equal(records["mean"], compiled({"gain": [1, 2]}, seed=3).read("mean"))
    for names in ("mean", ["maen"]):
        with pytest.raises(hebbly.UserError, match="names"):
            compiled.compute_records(names)


def test_arrays_pass_by_dlpack():
    compiled = hebbly.compile(make_model())
    actual = compiled({"gain": Tensor([1, 2])}, data={"drive": Tensor([1, 2, 3])}).read("mean")
    expected = compiled({"gain": [1, 2]}, data={"drive": [1, 2, 3]}).read("mean")
    assert np.array_equal(np.from_dlpack(actual), expected)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"conditions": {"taus": [1]}}, '"tau"'),
        ({"conditions": {"tau": [0.01, np.inf]}}, "row 2"),
        ({"conditions": {"tau": ["1 mV"]}}, "unit mismatch"),
        ({"conditions": {"tau": [0.01, 0.02], "gain": [1, 2, 3]}}, "has 3 values"),
        ({"data": {"driver": [1]}}, '"drive"'),
        ({"data": {"drive": [1, 2]}}, "size mismatch"),
        ({"data": {"drive": [1, np.nan, 2]}}, "nan"),
        ({"seed": -1}, "whole number"),
        ({"agents": 10**9}, "agents"),
    ],
)
def test_a_bad_run_is_named_and_leaves_the_model_usable(options, cause):
    compiled = hebbly.compile(make_model())
    expected = compiled().read("r")
    with pytest.raises(hebbly.UserError, match=cause):
        compiled(**options)
    assert np.array_equal(compiled().read("r"), expected)


def test_a_size_cannot_vary_and_a_failed_agent_is_reported():
    with pytest.raises(hebbly.UserError, match="fixes a size"):
        hebbly.compile("lateral", free={"units": (10, 20)})
    with pytest.warns(UserWarning, match="1 agents failed"):
        result = hebbly.compile(make_model())({"tau": [0.01, 0]})
    assert list(np.isnan(result.read("mean")[:, -1])) == [False, True]


def test_a_simulation_reads_each_sample_of_a_batch():
    observations = np.random.default_rng(0).normal(size=(2, 5, 3))
    model = (
        hebbly.Model(dt="1 ms", state={"choice": 0, "count": 0})
        .population("input", 3, {"x": 0})
        .step("input.x = 2 * seen[sample]", "choice = argmax(input.x)", "count += 1")
        .phase("wide", steps=2, batch=5)
        .phase("narrow", steps=2, batch=2)
        .phase("alone", steps=2)
    ) | {"data": {"seen": {"rows": 5, "columns": 3, "value": 0}}}
    simulation = hebbly.Simulation(model, agents=2)
    for sample_count in (5, 2):
        simulation["seen"] = observations
        simulation.advance()
        shown = observations[:, :sample_count]
        assert simulation.read_samples("input.x") == pytest.approx(2 * shown, rel=1e-6)
        assert np.array_equal(simulation.read_samples("choice"), shown.argmax(2))
        with pytest.raises(hebbly.UserError, match="the same in all samples"):
            simulation.read_samples("count")
        simulation.advance()
    with pytest.raises(hebbly.UserError, match="no batch"):
        simulation.read_samples("choice")
