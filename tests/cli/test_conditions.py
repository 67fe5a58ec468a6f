"""Tables of conditions, and tables of data with more than two axes."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import get_error_message, write_model
from conftest import hebbly as command

import hebbly

DECAY = {
    "dt": "1 ms",
    "parameters": {"tau": "10 ms", "gain": 1, "units": 2, "length": "20 ms"},
    "populations": {"cells": {"size": "units", "state": {"x": "gain"}}},
    "step": ["cells.x *= exp(-dt / tau)"],
    "protocol": [{"name": "run", "duration": "length"}],
    "record": {"total": {"of": "sum(cells.x)", "at": "end"}},
}
TAUS, GAINS = np.array([0.01, 0.025, 0.04]), np.array([1.5, -2, 3])
EXPECTED = 2 * GAINS * np.exp(-0.02 / TAUS)


@pytest.mark.parametrize(
    "conditions",
    [
        {"tau": TAUS, "gain": GAINS},
        {"gain": list(GAINS), "tau": ["10 ms", 0.025, "40ms"]},
        pd.DataFrame({"tau": ["10 ms", "25 ms", "0.04 s"], "gain": GAINS}, index=[7, 3, 5]),
    ],
)
def test_each_row_is_one_condition_and_a_coordinate(conditions):
    total = hebbly.run(DECAY, conditions=conditions, agents=2)["total"]
    assert total.values[:, 0] == pytest.approx(EXPECTED.repeat(2), rel=1e-5)
    assert total.tau.values == pytest.approx(TAUS.repeat(2))
    assert total.tau.attrs["units"] == "s"


def test_rows_combine_with_a_sweep_and_may_differ_in_size():
    conditions = {"units": [3, 5, 3], "gain": GAINS, "length": "10 ms"}
    total = hebbly.run(DECAY, conditions=conditions, sweep={"tau": [0.01, 0.02]})["total"]
    assert list(total.gain) == list(GAINS.repeat(2)) and list(total.tau) == [0.01, 0.02] * 3
    expected = total.units.values * total.gain.values * np.exp(-0.01 / total.tau.values)
    assert total.values[:, 0] == pytest.approx(expected, rel=1e-5)


def test_conditions_share_their_draws_unless_they_are_independent():
    model = DECAY | {"record": {"noise": {"of": "normal() + 100 * agent", "at": "end"}}}
    options = {"conditions": {"gain": GAINS}, "agents": 2}
    expected = hebbly.run(model, agents=6).read("noise")
    assert np.array_equal(hebbly.run(model, **options).read("noise"), np.tile(expected[:2], (3, 1)))
    assert np.array_equal(hebbly.run(model, independent=True, **options).read("noise"), expected)
    assert np.array_equal(
        hebbly.compile(model, independent=True)(**options).read("noise"), expected
    )
    with pytest.raises(hebbly.UserError, match="--save-state"):
        hebbly.run(model, independent=True, save_state="state.h5")


def test_a_table_may_have_more_values_than_a_model_has_terms():
    gains = np.random.default_rng(0).normal(size=110_000)
    model = DECAY | {"protocol": [{"name": "run", "steps": 0}]}
    result = hebbly.run(model, conditions={"gain": gains, "tau": 0.01})
    assert result.read("total")[:, 0] == pytest.approx(2 * gains, rel=1e-6)


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        ({"tau": TAUS, "gain": [1, 2]}, "tau has 3 values, and column gain has 2"),
        ({"tau": TAUS, "gain": [1]}, "tau has 3 values, and column gain has 1"),
        ({"tau": ["1 ms", "2 mV"]}, "row 2"),
        ({"tau": [0.1, np.nan]}, "row 2"),
        ({"taus": TAUS}, '"tau"'),
        ({"tau": []}, "no rows"),
        ({"tau": np.ones((2, 2))}, "one value for each condition"),
        ({"length": [0.01, 0.02]}, "fixes the timeline"),
        ([1, 2], "dict"),
    ],
)
def test_a_bad_table_is_named(conditions, cause):
    with pytest.raises(hebbly.UserError, match=cause):
        hebbly.run(DECAY, conditions=conditions)


@pytest.mark.parametrize(
    "text",
    [
        "tau,gain\n0.01,1.5\n25 ms,-2\n0.04,3\n",
        "\ufeffMy tau values\r\n\r\nTAU;Gain\r\n0,01;1,5\r\n;\r\n25 ms;-2\r\n0,04;3\r\n",
        ',"tau (ms)",gain\n0,10,1.5\n1,25,-2\n2,40,3\n',
        "gain\ttau [s]\n1.5\t1e-2\n-2\t0.025\n3\t0.04\n",
    ],
)
def test_the_command_reads_conditions_as_people_save_them(text):
    Path("rows.csv").write_text(text)
    command("run", write_model(**DECAY), "--conditions=rows.csv")
    assert hebbly.Result("model.h5").read("total")[:, 0] == pytest.approx(EXPECTED, rel=1e-5)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("tau,gian\n1,2\n", 'Did you mean "gain"'),
        ("tau,gain\n1,2\n,3\n", "column tau has no value"),
        ("tau,gain\n1,2,3\n", "the row has 3 values"),
        ("tau;gain\n1,500;2\n", "decimals or thousands"),
        ("tau,gain\n1,(2)\n", "negative number"),
        ("1,2\n3,4\n", "no line is a heading"),
        ("tau\n", "no row"),
    ],
)
def test_a_bad_file_of_conditions_is_named(text, cause):
    Path("rows.csv").write_text(text)
    message = get_error_message("run", write_model(**DECAY), "--conditions=rows.csv")
    assert "rows.csv" in message and cause in message


def make_network(*step, connect="all", **phase):
    return (
        hebbly.Model(dt="1 ms")
        .parameters(subject=0)
        .population("a", 4, {"x": 0})
        .population("b", 3, {"y": 0})
        .projection("W", "a", "b", weight="weights[subject, agent]", connect=connect)
        .step(*step)
        .phase("run", steps=5, **phase)
        .record("y", "b.y")
    )


@pytest.mark.parametrize("connect", ["all", {"probability": 1}])
def test_data_and_initial_weights_differ_by_condition_and_agent(connect):
    generator = np.random.default_rng(1)
    weights, inputs = generator.normal(size=(3, 2, 3, 4)), generator.normal(size=(2, 5, 4))
    model = make_network("a.x = inputs[agent, step]", "b.y = W @ a.x", connect=connect)
    data = {"weights": weights, "inputs": inputs}
    result = hebbly.run(model, data=data, conditions={"subject": [2, 0]}, agents=2)
    expected = np.einsum("saij,atj->sati", weights[[2, 0]], inputs).reshape(4, 5, 3)
    assert result.read("y") == pytest.approx(expected, abs=1e-5)


def test_a_batch_reads_a_table_with_three_axes():
    generator = np.random.default_rng(2)
    weights, inputs = generator.normal(size=(1, 1, 3, 4)), generator.normal(size=(5, 6, 4))
    model = make_network("a.x = inputs[step, sample]", "b.y = W @ a.x", batch=6)
    result = hebbly.run(model, data={"weights": weights, "inputs": inputs})
    assert result.read("y")[0] == pytest.approx(inputs.mean(1) @ weights[0, 0].T, abs=1e-5)


def test_one_subscript_still_gives_the_flattened_row():
    inputs = np.arange(20.0).reshape(5, 2, 2)
    model = make_network("a.x = inputs[step]", "b.y = inputs[step, 1, index % 2] + a.x[1]")
    model["projections"]["W"]["weight"] = "weights[agent]"
    result = hebbly.run(model, data={"weights": np.ones((1, 3, 4)), "inputs": inputs})
    assert np.array_equal(result.read("y")[0], inputs[:, 1, [0, 1, 0]] + inputs[:, :1, 1])


@pytest.mark.parametrize("subscripts", ["0, step", "step / 2, 0", "1, -step"])
def test_a_subscript_outside_its_own_axis_stops_the_agent(subscripts):
    model = make_network(f"a.x = inputs[{subscripts}]", "b.y = W @ a.x")
    data = {"weights": np.ones((1, 1, 3, 4)), "inputs": np.ones((5, 2, 4))}
    with pytest.warns(UserWarning, match="out of range"):
        assert np.isnan(hebbly.run(model, data=data).read("y")[0, -1]).all()


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("a.x = inputs[0, 0, 0, 0]", "is 5 x 2 x 4, and has 4 subscripts"),
        ("a.x = inputs[0, 2]", "from 0 to 1"),
        ("W = inputs[0]", "size mismatch"),
        ("a.x = a.x[0, 1]", "only a table"),
        ("a.x[0, 1] = inputs[0, 0, 0]", "left side"),
    ],
)
def test_wrong_subscripts_are_named(statement, cause):
    model = make_network("a.x = inputs[0, 0]", statement)
    with pytest.raises(hebbly.UserError, match=cause):
        hebbly.run(model, data={"weights": np.ones((1, 1, 3, 4)), "inputs": np.ones((5, 2, 4))})
