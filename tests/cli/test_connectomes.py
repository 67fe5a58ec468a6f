"""Edges and attributes from memory or from tables, and the whole fly brain."""

import os
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from conftest import ROOT
from scipy import sparse

import hebbly

MATRIX = sparse.random_array((30, 20), density=0.2, rng=0)
ROOT_ID = 720575940600000000


def make_model(connect, weight="column(2)"):
    model = hebbly.Model(dt="1 ms").population("input", 20).population("cells", 30)
    model.projection("W", "input", "cells", weight, connect=connect)
    return model.phase("run", steps=1).record("W", "W")


@pytest.mark.parametrize(
    "connect",
    [
        MATRIX,
        sparse.csc_matrix(MATRIX),
        MATRIX.todok(),
        {"edges": MATRIX.tolil()},
        (MATRIX.col, MATRIX.row, MATRIX.data),
        np.transpose([MATRIX.col, MATRIX.row, MATRIX.data]),
        pd.DataFrame({"post": MATRIX.row, "weight": MATRIX.data, "pre": MATRIX.col}),
        pd.DataFrame({"pre": MATRIX.col, "post": MATRIX.row, "w": MATRIX.data, "note": 'a, "b"'}),
    ],
)
def test_edges_in_memory_come_back_as_the_same_matrix(connect):
    model = make_model(connect)
    for weights in (
        hebbly.run(model, precision="f64").to_scipy("W"),
        hebbly.compile(model, precision="f64").run().to_scipy("W"),
        hebbly.Simulation(model, precision="f64").to_scipy("W"),
    ):
        assert weights.shape == MATRIX.shape and (weights != MATRIX).nnz == 0
    assert "<table>" in model._repr_html_()


@pytest.mark.parametrize(
    ("connect", "message"),
    [
        (MATRIX.T, "the matrix is 20 x 30, and W has 30 targets and 20 sources"),
        (([0, 1], [1]), "one entry an edge"),
        (sparse.csr_array((30, 20)), "no edges"),
        (MATRIX * 1j, "real numbers"),
        (pd.DataFrame({"a": [0], "b": [1], "c": [2]}), "which of the columns a, b, c"),
        (([0], [1], [np.nan]), "has no number here"),
        (3, "Give a sparse matrix"),
    ],
)
def test_wrong_edges_are_refused(connect, message):
    with pytest.raises(hebbly.UserError, match=message):
        hebbly.run(make_model(connect))


def make_typed_model(attributes, edges):
    model = hebbly.Model(dt="1 ms").population("cells", attributes=attributes)
    weight = "(pre.cell_type == 'Kenyon, a' ? 1 : -1) * post.volume"
    model.projection("W", "cells", "cells", weight, connect=edges)
    return model.phase("run", steps=1).record("W", "W").record("volume", "cells.volume")


@pytest.mark.parametrize("identifiers", [ROOT_ID + np.array([7, 1, 4]), ["c", "a", "b"], [2, 0, 1]])
def test_attributes_give_the_units_their_order_and_identifiers(identifiers):
    types = ["Kenyon, a", "APL", None]
    cells = pd.DataFrame({"cell type": types, "volume": [2, 3, 5]}, index=identifiers)
    edges = pd.DataFrame({"pre": cells.index[[0, 1]], "post": cells.index[[2, 0]]})
    result = hebbly.run(make_typed_model(cells, edges))
    assert result.to_scipy("W").toarray().tolist() == [[0, -2, 0], [0, 0, 0], [5, 0, 0]]
    assert result["volume"].sel(unit=identifiers[1]).item() == 3


@pytest.mark.parametrize(
    "text",
    [
        'id,cell type,volume\nb,"Kenyon, a",2.5\na,APL,3\n',
        "\ufeffAll cells\r\n\r\nid;cell type;volume\r\nb;Kenyon, a;2,5\r\na;APL;3\r\n;;\r\n",
        "volume\tid\tcell type\n2.5\tb\tKenyon, a\n3\ta\tAPL\n",
    ],
)
def test_attributes_are_read_as_spreadsheets_save_them(text):
    Path("cells.csv").write_text(text, newline="")
    result = hebbly.run(make_typed_model({"file": "cells.csv", "id": "id"}, (["b"], ["b"])))
    assert result.to_scipy("W").toarray().tolist() == [[2.5, 0], [0, 0]]


def test_attributes_may_be_one_column_of_text():
    model = hebbly.Model(dt="1 ms").phase("run", steps=1).record("n", "sum(cells.type != 'L5 E')")
    model.population("cells", attributes=pd.DataFrame({"type": ["L5 E", "L4 I", "L4 I"]}))
    assert hebbly.run(model)["n"].item() == 2
    model.population("cells", attributes=pd.DataFrame({"type": ["L5 E", None, "L4 I"]}))
    assert hebbly.run(model)["n"].item() == 2
    model.population("cells", attributes="cells.csv")
    Path("cells.csv").write_text("type\nL5 E\nL4 I\n")
    assert hebbly.run(model)["n"].item() == 1
    Path("cells.csv").write_text('type\nL5 E\n""\nL4 I\n')
    with pytest.raises(hebbly.UserError, match="could be a row of missing values"):
        hebbly.run(model)


@pytest.mark.parametrize(
    ("columns", "index", "message"),
    [
        ({"cell type": ["Kenyon, b", "APL"]}, "ab", 'Did you mean "Kenyon, b"'),
        ({"volume": [1, None]}, "ab", "line 3.*column volume holds"),
        ({}, "ac", "the unit b, which the attributes of cells lack"),
        ({}, "aa", "same identifier"),
        ({}, [0, 1], "the attributes of cells have none"),
        ({"cell type": ["Kenyon, a", "kenyon, a"]}, "ab", "more than letter case"),
    ],
)
def test_wrong_attributes_are_refused(columns, index, message):
    cells = pd.DataFrame({"cell type": "Kenyon, a", "volume": 1} | columns, index=list(index))
    with pytest.raises(hebbly.UserError, match=message):
        hebbly.run(make_typed_model(cells, (["a"], ["b"])))


@pytest.fixture
def fly_brain(monkeypatch):
    monkeypatch.setattr(sys, "path", [str(ROOT / "examples"), str(ROOT / "bench"), *sys.path])
    return __import__("fly_brain")


def compare_with_brian2(model, edges, stimulated, silenced, step_count):
    """Each stimulated cell gets a kick every 67 steps. Returns the number of spikes."""
    from peers.fly_brian2 import list_spikes

    model["step"][0] = "sources.spike = sources.is_on and (step + 5 * index) % 67 == 0"
    conditions = {"stimulated": [1, 1], "silenced": [0, 2]}
    parameters = {"length": step_count * 1e-4}
    result = hebbly.run(model, conditions=conditions, parameters=parameters, precision="f64")
    stimulable = np.union1d(stimulated, silenced)
    steps, sources = np.nonzero(
        (np.arange(step_count)[:, None] + 5 * np.arange(len(stimulable))) % 67 == 0
    )
    is_on = np.isin(stimulable[sources], stimulated)
    kicks = stimulable[sources][is_on], steps[is_on]
    spikes = result.tree()["spikes"].to_dataset().to_dataframe()
    counts = []
    for agent, muted in enumerate([[], silenced]):
        own = spikes[spikes.agent == agent]
        expected = list_spikes(edges, model["data"]["groups"].shape[1], kicks, muted, step_count)
        assert sorted(zip(np.rint(own.time * 1e4) - 1, own.unit, strict=True)) == expected
        counts.append(len(expected))
    assert counts[0] != counts[1]
    return counts[0]


def test_a_small_fly_brain_fires_as_in_brian2(fly_brain):
    matrix = sparse.random_array((300, 300), density=0.05, rng=1)
    edges = np.transpose([matrix.col, matrix.row, np.rint(220 * matrix.data - 100)]).astype(int)
    pd.DataFrame(edges, columns=fly_brain.EDGE_COLUMNS).to_parquet("Connectivity_783.parquet")
    pd.DataFrame({"Completed": True}, ROOT_ID + np.arange(300)).to_csv("Completeness_783.csv")
    stimulated, silenced = np.arange(10), np.arange(5, 40)
    model = fly_brain.load_brain(Path(), [ROOT_ID + stimulated, ROOT_ID + silenced])
    assert compare_with_brian2(model, edges, stimulated, silenced, 600) > 500


def test_the_fly_script_reports_each_condition(fly_brain, capsys):
    cells = [*fly_brain.SUGAR_NEURONS, fly_brain.MN9]
    edges = [(source, 20, 10) for source in range(20)]
    pd.DataFrame(edges, columns=fly_brain.EDGE_COLUMNS).to_parquet("Connectivity_783.parquet")
    pd.DataFrame({"Completed": True}, cells).to_csv("Completeness_783.csv")
    fly_brain.main(Path())
    slow, fast, silenced = (
        float(line.split()[-2]) for line in capsys.readouterr().out.splitlines() if "MN9" in line
    )
    assert 0 < slow < silenced < fast


@pytest.mark.long
def test_the_whole_fly_brain_fires_as_in_brian2(fly_brain):
    if "FLY_CONNECTOME" not in os.environ:
        pytest.skip("FLY_CONNECTOME must name a directory with the files of docs/examples.md")
    directory = Path(os.environ["FLY_CONNECTOME"])
    groups = [fly_brain.SUGAR_NEURONS, fly_brain.SUGAR_NEURONS[::2]]
    model = fly_brain.load_brain(directory, groups)
    edges = model["projections"]["W"]["connect"].to_numpy()
    stimulated, silenced = (np.flatnonzero(row) for row in model["data"]["groups"][1:])
    assert compare_with_brian2(model, edges, stimulated, silenced, 5000) > 5000


def test_a_saved_model_with_edges_and_attributes_in_memory_can_be_moved():
    model = make_model(MATRIX, "post.gain * column(2)")
    model["populations"]["cells"] = {"attributes": pd.DataFrame({"gain": np.full(30, 2.0)})}
    Path("original").mkdir()
    model.save("original/model.json")
    assert model["projections"]["W"]["connect"] is MATRIX
    with pytest.raises(FileExistsError):
        model.save("original/model.json")
    Path("original").rename("moved")
    weights = hebbly.run("moved/model.json", precision="f64").to_scipy("W")
    assert (weights != 2 * MATRIX).nnz == 0
