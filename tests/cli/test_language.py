"""Subgroups, named expressions, word operators, intervals, noise, functions and threshold gates."""

import numpy as np
import pytest
from conftest import hebbly_json, write_model
from scipy import special, stats

import hebbly


def make_model(size, state, *step, steps=1, **records):
    model = hebbly.Model(dt="1 ms").population("cells", size, state).step(*step)
    model.phase("run", steps=steps)
    for name, expression in records.items():
        model.record(name, expression, at="end")
    return model


def run(model, **options):
    result = hebbly.run(model, precision="f64", **options)
    return {name: result.read(name)[0, -1] for name in result}


@pytest.mark.parametrize(
    ("text", "function"),
    [
        ("tan(cells.x)", np.tan),
        ("round(cells.x)", np.round),
        ("ceil(cells.x)", np.ceil),
        ("erf(cells.x)", special.erf),
        ("log1p(1e-20 * cells.x)", lambda x: np.log1p(1e-20 * x)),
        ("atan2(cells.x * 1 mV, -1 mV)", lambda x: np.arctan2(x, -1)),
        ("softmax(500 * cells.x)", lambda x: special.softmax(500 * x)),
        ("std(1e9 + cells.x, cells.x > 0)", lambda x: x[x > 0].std()),
        (
            "not cells.x > 1 and cells.x > 0 or cells.x == -2",
            lambda x: (x <= 1) & (x > 0) | (x == -2),
        ),
        ("cells[2:5].x + cells.x[-3:]", lambda x: x[2:5] + x[-3:]),
    ],
)
def test_an_expression_equals_numpy(text, function):
    values = run(make_model(13, {"x": "index / 2 - 3"}, value=text))["value"]
    assert values == pytest.approx(1.0 * function(np.arange(13) / 2 - 3), rel=1e-12, abs=1e-100)


def test_a_model_keeps_its_own_meaning_of_the_new_names():
    names = ["and", "or", "not", "std", "gamma", "round", "xi", "distance", "position"]
    text = "not - and + or * std + gamma * round + xi + distance + position + (not and or)"
    model = make_model(1, {}, value=text).parameters(**{n: k + 1 for k, n in enumerate(names)})
    assert run(model)["value"] == 3 - 1 + 2 * 4 + 5 * 6 + 7 + 8 + 9 + 1


@pytest.mark.parametrize(
    ("text", "distribution"),
    [
        ("binomial(12, 0.3)", stats.binom(12, 0.3)),
        ("binomial(21, 0.5)", stats.binom(21, 0.5)),
        ("binomial(1000, 0.85)", stats.binom(1000, 0.85)),
        ("binomial(1e9, 2e-9)", stats.poisson(2)),
        ("gamma(0.3)", stats.gamma(0.3)),
        ("gamma(7, 2 ms)", stats.gamma(7, scale=2e-3)),
        ("lognormal(1, 0.5)", stats.lognorm(0.5, scale=np.e)),
    ],
)
def test_a_draw_follows_its_distribution(text, distribution):
    count = 200_000
    draws = np.sort(run(make_model(count, {"x": text}, value="cells.x"))["value"])
    points = distribution.ppf(np.linspace(0.001, 0.999, 200))
    observed = np.searchsorted(draws, points, "right") / count
    # The critical value of the Kolmogorov-Smirnov test at 0.1%.
    assert np.abs(observed - distribution.cdf(points)).max() < 1.95 / np.sqrt(count)


@pytest.mark.parametrize(
    ("method", "tau"), [("exact", "1 ms"), ("exponential_euler", "1 ms"), ("euler", "50 ms")]
)
def test_white_noise_gives_the_stationary_variance(method, tau):
    equations = [
        f"cells.v' = -cells.v / {tau} + 2 mV * sqrt(2 / {tau}) * xi_both",
        f"cells.u' = -cells.u / {tau} + 2 mV * sqrt(2 / {tau}) * xi_both",
        f"cells.w' = -cells.w / {tau} + 2 mV * sqrt(2 / {tau}) * xi",
    ]
    state = dict.fromkeys("uvw", "0 mV")
    records = {name: f"cells.{name}" for name in state}
    step = {"integrate": method, "do": equations}
    values = run(make_model(20_000, state, step, steps=300, **records))
    assert values["v"].std() == pytest.approx(2e-3, rel=0.02)
    assert values["u"] == pytest.approx(values["v"], abs=1e-12)
    assert abs(np.corrcoef(values["v"], values["w"])[0, 1]) < 0.03


def test_a_periodic_statement_runs_from_time_zero_on():
    step = {"every": "4 ms", "do": ["cells.x += step + 100"]}
    assert run(make_model(1, {"x": 0}, step, steps=10, value="cells.x"))["value"] == 312


def test_a_subgroup_is_assigned_alone():
    statements = [
        "cells.x[2:4] = index + 10",
        "cells[4:].x += cells.x[:2] + 1",
        "cells.x[:1] = cells.x - 7",
    ]
    values = run(make_model(6, {"x": "index"}, *statements, value="cells.x"))["value"]
    assert list(values) == [-7, 1, 10, 11, 5, 7]


@pytest.mark.parametrize("operand", ["cells.x", "cells.x[:8]", "2 * cells.x[:8] / 2"])
@pytest.mark.parametrize(
    ("connect", "count"),
    [
        ("all", 8 * 6),
        ({"self": False}, 8 * 6 - 2),
        ({"in_degree": 3}, 18),
        ({"probability": 1}, 48),
    ],
)
def test_a_projection_joins_only_its_subgroups(connect, count, operand):
    model = make_model(12, {"x": "index + 1"}, weights="W", product=f"W @ ({operand})")
    model.projection("W", "cells[:8]", "cells[6:]", "uniform(1, 2)", connect=connect)
    result = hebbly.run(model, precision="f64")
    weights = result.to_scipy("weights")
    assert weights.nnz == weights[6:, :8].nnz == count
    assert result.read("product")[0, 0] == pytest.approx(weights @ np.arange(1, 13))


def test_a_named_expression_is_evaluated_where_it_is_read():
    part = {"state": {"y": 1}, "expressions": {"doubled": "2 * y"}, "step": ["y = doubled + index"]}
    model = make_model(3, {}, "cells", "W = post.doubled * pre.shifted", steps=2, value="W.half")
    model["expressions"] = {"total": "sum(cells.y)"}
    model["populations"]["cells"] |= {"use": part, "expressions": {"shifted": "index + total"}}
    model.projection("W", "cells", "cells", 0, expressions={"half": "W / 2"})
    y = 4 + 3 * np.arange(3)
    assert run(model)["value"] == pytest.approx(np.outer(y, np.arange(3) + y.sum()))


def integrate(method, *equations):
    return {"integrate": method, "do": list(equations)}


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("cells.x = xi", "outside an equation"),
        (integrate("rk4", "cells.x' = xi / sqrt(1 s)"), "rk4 cannot integrate white noise"),
        (integrate("euler", "cells.x' = xi^2"), "not linear in its white noise"),
        (integrate("euler", "cells.x' = xi"), "unit mismatch"),
        (
            integrate("exact", "cells.x' = cells.x * xi / sqrt(1 s)"),
            "size depends on the variables",
        ),
        (
            integrate("exact", "cells.x' = xi / sqrt(1 s)", "cells.y' = cells.x / 1 s"),
            "another equation reads",
        ),
        ({"every": "1.5 ms", "do": []}, "not a multiple of dt"),
        ("cells.x[3:3] = 0", r"\[3:3\] has no units"),
        ("cells.x[0:9] = 0", "9 is out of range"),
        ("cells.spike[0:2] = true", "cannot be assigned in a subgroup"),
        ("cells.x[0:2] = cells.y[0:3]", "size mismatch"),
        ("cells.x = softmax(1)", "softmax runs over units"),
        ("cells.x = " + "softmax(" * 20 + "cells.x" + ")" * 20, "limit of 200000 terms"),
    ],
)
def test_a_wrong_statement_is_refused(statement, message):
    with pytest.raises(hebbly.UserError, match=message):
        run(make_model(4, {"x": 0, "y": 0, "spike": False}, statement))


@pytest.mark.parametrize(
    ("expressions", "message"),
    [({"a": "b", "b": "a"}, "cycle: a -> b -> a"), ({"a": "normal()"}, "would draw a new value")],
)
def test_a_wrong_named_expression_is_refused_even_if_unused(expressions, message):
    with pytest.raises(hebbly.UserError, match=message):
        run(make_model(1, {}) | {"expressions": expressions})


@pytest.mark.parametrize(
    ("connect", "rule", "schedule"),
    [
        ({"probability": 0.5}, "W += relu(post.v - 1) * relu(post.v) * pre.v", "event-driven"),
        ({"probability": 0.5}, "W = pre.v > 1 ? W / 2 : W", "event-driven"),
        (
            "all",
            "W = clip(W + relu(post.v) * pre.v - pre.spike * relu(post.v), 0, 1)",
            "event-driven",
        ),
        ({"probability": 0.5}, "W += relu(post.v) + pre.v", "streaming"),
        ({"probability": 0.5}, "W += relu(post.v - pre.v)", "streaming"),
    ],
)
def test_a_threshold_makes_a_rule_event_driven(connect, rule, schedule):
    model = write_model(
        populations={"cells": {"size": 50, "state": {"v": 0, "spike": False}}},
        projections={"W": {"from": "cells", "to": "cells", "weight": 0.5, "connect": connect}},
        step=["cells.v = normal()", "cells.spike = cells.v > 2", rule],
    )
    assert hebbly_json("check", model)["projections"]["W"]["schedule"] == schedule


def test_voltage_stdp_follows_its_closed_form_under_voltage_clamp():
    model = hebbly.Model(dt="0.01 ms").population("input", 1, {"spike": False})
    model.population("cells", 9, {"v": "-80 mV + index * 10 mV"})
    model.projection("W", "input", "cells", 0.5, use="voltage_stdp", with_={"high": 1})
    model.step("input.spike = step == 0", "W").phase("run", duration="200 ms")
    change = run(model.record("W", "W", at="end"))["W"][:, 0] - 0.5
    v = np.linspace(-80, 0, 9)
    expected = np.maximum(v + 70.6, 0) * (8e-5 * np.maximum(v + 45.3, 0) - 14e-5)
    assert change == pytest.approx(expected, rel=1e-3)


def test_a_part_that_never_runs_gives_a_warning():
    model = make_model(2, {"x": 1, "y": 0}, "cells.y = W @ cells.x", y="cells.y")
    model.projection("W", "cells", "cells", 1, use="oja")
    with pytest.warns(UserWarning, match="projections.W.use: the part never runs"):
        hebbly.run(model)


def test_an_equation_that_couples_units_is_not_called_nonlinear():
    equation = integrate("exact", "cells.x' = (G @ cells.x - cells.x) / 1 s")
    model = make_model(2, {"x": 1}, equation).projection("G", "cells", "cells", 1)
    with pytest.raises(hebbly.UserError, match="through a projection"):
        hebbly.run(model)
