"""Positions, distance rules and kernels, against SciPy."""

import numpy as np
import pytest
from conftest import hebbly_json, write_model
from scipy import signal, spatial

import hebbly


def make_cloud(size, axis_count, connect, weight="distance", periodic=False, **keys):
    model = hebbly.Model(dt="1 ms").phase("run", steps=0)
    geometry = {"positions": ["uniform()"] * axis_count, "extent": [1] * axis_count}
    model.population("cells", size, periodic=periodic, **geometry)
    model.projection("W", "cells", "cells", weight, connect=connect, **keys)
    for axis in range(axis_count):
        model.record(f"x{axis}", f"position(cells, {axis})", at="end")
    return model.record("W", "W", at="end")


def read_positions(result, agent=0):
    return np.transpose([result.read(name)[agent, 0] for name in result if name != "W"])


@pytest.mark.parametrize("seed", range(12))
def test_a_radius_joins_exactly_the_pairs_within_it(seed):
    random = np.random.default_rng(seed)
    size, radius, periodic = (
        int(random.integers(20, 500)),
        random.uniform(0.05, 0.6),
        seed % 2 == 1,
    )
    model = make_cloud(size, 1 + seed % 3, {"radius": radius, "self": False}, periodic=periodic)
    result = hebbly.run(model, seed=seed, precision="f64", agents=2)
    tree = spatial.KDTree(read_positions(result, 1), boxsize=1 if periodic else None)
    expected = tree.sparse_distance_matrix(tree, radius).toarray()
    assert result.to_scipy("W", agent=1).nnz == np.count_nonzero(expected)
    assert np.abs(result.to_scipy("W", agent=1) - expected).max() < 1e-12


@pytest.mark.parametrize("periodic", [False, True])
def test_each_distance_is_connected_with_its_probability(periodic):
    connect = {"probability": "0.7 * exp(-distance / 0.04)", "self": False}
    result = hebbly.run(make_cloud(3000, 2, connect, periodic=periodic))
    offsets = np.abs(read_positions(result)[:, None] - read_positions(result))
    distances = np.linalg.norm(np.minimum(offsets, 1 - offsets) if periodic else offsets, axis=2)
    distances = distances[distances > 0]
    bins = [*np.linspace(0, 0.4, 21), 2]
    expected = np.histogram(distances, bins, weights=0.7 * np.exp(-distances / 0.04))[0]
    observed = np.histogram(result.to_scipy("W").data, bins)[0]
    assert np.abs((observed - expected) / np.sqrt(expected)).max() < 4


def test_a_graph_is_the_same_in_both_precisions_and_when_shared():
    model = make_cloud(500, 2, {"probability": "exp(-distance / 0.05)"}, weight=1, shared=True)
    model["populations"]["cells"]["positions"] = ["shared(uniform())"] * 2
    narrow = hebbly.run(model, agents=2).to_scipy("W", agent=1)
    assert (narrow != hebbly.run(model, precision="f64").to_scipy("W")).nnz == 0 < narrow.nnz


def test_a_sheet_has_its_neighbours_at_exactly_the_radius():
    model = hebbly.Model(dt="1 ms").phase("run", steps=0).record("degree", "row_sum(W)", at="end")
    model.population("sheet", shape=[30, 20], extent=["3 mm", "2 mm"], periodic=True)
    model.projection("W", "sheet", "sheet", 1, connect={"radius": "0.5 mm"})
    degree = hebbly.run(model)["degree"]
    assert degree.sizes == {"agent": 1, "time": 1, "row": 30, "column": 20}
    assert (degree == 81).all()  # Gauss's circle problem for a radius of 5


@pytest.mark.parametrize("has_distance", [False, True])
def test_memory_and_the_forecast_follow_the_real_synapses(has_distance):
    square = "distance^2" if has_distance else "((pre.x - post.x)^2 + (pre.y - post.y)^2)"
    cells = {"size": 40_000, "state": {"x": "uniform()", "y": "uniform()"}}
    connect = {"probability": f"exp(-{square} / (2 * 0.02^2))"}
    model = write_model(
        populations={"cells": cells | {"positions": ["cells.x", "cells.y"]}},
        projections={
            "W": {"from": "cells", "to": "cells", "weight": "normal()", "connect": connect}
        },
    )
    forecast = hebbly_json("check", model)
    expected = (40_000 * (0.02 * np.sqrt(2 * np.pi) - 2 * 0.02**2)) ** 2 + 40_000
    assert forecast["synapses"] == pytest.approx(expected, rel=0.05)
    assert forecast["memory_bytes"] < 10 * expected


def test_agents_that_differ_widely_in_their_synapses_all_fit():
    model = hebbly.Model(dt="1 ms", state={"density": "uniform()"}).population("cells", 1000)
    model.projection("W", "cells", "cells", 1, connect={"probability": "density"})
    model.phase("run", steps=0).record("ratio", "size(W) / density / 1e6", at="end")
    assert hebbly.run(model, agents=16).read("ratio") == pytest.approx(1, rel=0.05)


def make_convolution(kernel, stride, output_shape, periodic=False):
    model = hebbly.Model(dt="1 ms").phase("start", steps=0).phase("run", steps=1)
    model.population("image", state={"x": "normal()"}, shape=[8, 9], channels=2, periodic=periodic)
    model.population("maps", state={"y": 0, "error": "normal()"}, shape=output_shape, channels=3)
    model.projection("K", "image", "maps", "normal()", connect={"kernel": kernel, "stride": stride})
    return model.record("K", "K", at="start").record("x", "image.x").record("error", "maps.error")


@pytest.mark.parametrize(
    ("kernel", "stride", "output_shape", "padding", "periodic"),
    [
        ([3, 5], 1, [8, 9], [(1, 1), (2, 2)], False),
        ([3, 5], 1, [8, 9], [(1, 1), (2, 2)], True),
        ([3, 2], 1, [6, 8], [(0, 0), (0, 0)], False),
        ([3, 3], 2, [4, 5], [(0, 1), (1, 1)], False),
    ],
)
def test_a_kernel_correlates_and_learns_the_mean_over_positions(
    kernel, stride, output_shape, padding, periodic
):
    model = make_convolution(kernel, stride, output_shape, periodic)
    model.step("maps.y = K @ image.x", "K += post.error * pre.x").record("y", "maps.y")
    model.record("learned", "K").record("back", "sum(image.x * K.T @ maps.error)", at="start")
    result = hebbly.run(model, precision="f64")
    x, y, error = (result[name].values[0, 0] for name in ("x", "y", "error"))
    weights = result.read("K").reshape(3, 2, *kernel)
    padded = np.pad(x, [(0, 0), *padding], "wrap" if periodic else "constant")
    expected = [signal.correlate(padded, own, "valid")[0, ::stride, ::stride] for own in weights]
    assert y == pytest.approx(np.array(expected))
    assert result["back"].item() == pytest.approx((y * error).sum())
    windows = np.lib.stride_tricks.sliding_window_view(padded, kernel, (1, 2))[
        :, ::stride, ::stride
    ]
    change = np.einsum("oij,cijkl->ockl", error, windows) / np.prod(output_shape)
    assert result.read("learned").reshape(weights.shape) == pytest.approx(weights + change)


@pytest.mark.long
def test_two_layers_of_kernels_have_the_gradient_of_jax():
    jax = pytest.importorskip("jax")
    model = make_convolution([3, 3], 1, [6, 7]).population("top", state={"z": 0}, shape=[2, 3])
    model.projection("T", "maps", "top", "normal() / 9", connect={"kernel": 3, "stride": 2})
    model.step("maps.y = tanh(K @ image.x)", "top.z = T @ maps.y").record("T", "T")
    model["protocol"][1]["gradient"] = {"of": "sum(top.z^2)", "wrt": ["K"]}
    result = hebbly.run(model.record("slope", "grad(K)", at="run"))

    def compute_loss(weights):
        hidden = jax.numpy.tanh(jax.lax.conv(result["x"].values[0], weights, (1, 1), "VALID"))
        top_weights = result.read("T").reshape(1, 3, 3, 3)
        return (jax.lax.conv(hidden, top_weights, (2, 2), "VALID") ** 2).sum()

    expected = jax.grad(compute_loss)(result.read("K").reshape(3, 2, 3, 3))
    assert result.read("slope").ravel() == pytest.approx(np.ravel(expected), abs=1e-4)


def test_a_sheet_is_drawn_as_an_image_and_its_events_have_coordinates():
    model = hebbly.Model(dt="1 ms").phase("run", steps=1).step("sheet.spike = index == 7")
    model.population("sheet", state={"x": "index", "spike": False}, shape=[3, 5])
    model.record("x", "sheet.x").record("spikes", "sheet.spike")
    for result in (hebbly.run(model), hebbly.compile(model).run()):
        assert result["x"].sel(row=2, column=1).item() == 11
        assert (result["spikes"].row.item(), result["spikes"].column.item()) == (1, 2)
    assert (result.plot("x").axes[0].images[0].get_array() == np.arange(15).reshape(3, 5)).all()


@pytest.mark.parametrize(
    ("cells", "projection", "message"),
    [
        ({"size": 4}, {"connect": {"radius": 1}}, "cells have no positions"),
        ({"size": 5, "shape": [2, 2]}, {}, '"size" gives 5 units, and "shape" gives 4'),
        ({"shape": [2, 2, 2, 2]}, {}, "limit of 3"),
        ({"size": 4, "positions": ["uniform()"], "periodic": True}, {}, "extent"),
        ({"shape": [4]}, {"connect": {"radius": "1 mm"}}, "unit mismatch"),
        ({"shape": [4]}, {"connect": {"radius": 1, "in_degree": 1}}, "cannot be combined"),
        ({"shape": [4]}, {"connect": {"kernel": 3, "stride": 2}}, "cannot map 4 units to 4"),
        ({"size": 4}, {"connect": {"kernel": 3}}, 'both populations a "shape"'),
        ({"shape": [4000, 4000]}, {"connect": {"kernel": 5}}, "limit of 134217728"),
        (
            {"size": 4, "positions": ["uniform()"]},
            {"connect": {"radius": 1}, "shared": True},
            "positions that each agent draws",
        ),
    ],
)
def test_wrong_geometry_is_refused(cells, projection, message):
    model = hebbly.Model(dt="1 ms", populations={"cells": cells}).phase("run", steps=1)
    with pytest.raises(hebbly.UserError, match=message):
        hebbly.run(model.projection("W", "cells", "cells", 1, **projection))


@pytest.mark.parametrize(
    ("statement", "keys", "message"),
    [
        ("K += tanh(post.error * pre.x)", {}, "not a sum of products"),
        ("maps.y = abs(K) @ image.x", {}, "expression over a kernel"),
        ("maps.y = K @ (image.x + sample)", {"batch": 2}, "with no kernel"),
    ],
)
def test_what_a_kernel_cannot_do_is_refused(statement, keys, message):
    model = make_convolution([3, 3], 1, [8, 9]).step(statement).phase("run", steps=1, **keys)
    with pytest.raises(hebbly.UserError, match=message):
        hebbly.run(model)
