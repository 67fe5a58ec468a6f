"""Edge lists load as they are published, and their names reach the result."""

from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from conftest import shared

import hebbly


def make_model(connect, size, weight="column('weight')"):
    return (
        hebbly.Model(dt="1 ms")
        .population("cells", size, {"x": 1, "y": 0, "spike": False})
        .projection("W", "cells", "cells", weight, connect=connect)
        .step("cells.y = W @ cells.x", "cells.spike = cells.y > 0")
        .phase("run", steps=1)
        .record("y", "cells.y", at="end")
        .record("W", "W", at="end")
        .record("spikes", "cells.spike")
    )


def list_edges(result):
    weights = result["W"][0, 0]
    columns = weights.source.values, weights.target.values, weights.values
    return sorted(zip(*(column.tolist() for column in columns), strict=True))


def test_the_worm_connectome_loads_unchanged():
    path = shared("connectomes/herm_full_edgelist.csv")
    result = hebbly.run(make_model(str(path), 448, 'column("Weight")'))
    edges = pd.read_csv(path)
    expected = edges.groupby(edges.Target.str.strip()).Weight.sum()
    assert (len(list_edges(result)), result["y"].sum()) == (7379, 39702)
    assert (
        result["y"].sel(unit=expected.index.tolist()).values.ravel().tolist() == expected.tolist()
    )


IDENTIFIERS = {
    "names": lambda k: f"cell {k}L",
    "64-bit": lambda k: 720575940600000001 + k,
    "from 1": lambda k: k + 1,
    "indices": lambda k: k,
}
WRITERS = [
    lambda edges: edges.to_csv("edges.csv", index=False),
    lambda edges: edges.to_csv("edges.csv"),
    lambda edges: edges.to_csv("edges.csv", sep=";", decimal=",", index=False),
    lambda edges: edges.to_csv("edges.csv", sep="\t", index=False, quoting=2),
    lambda edges: (
        edges.reset_index(drop=True)
        .rename(lambda k: str(k + 1))
        .to_csv("edges.csv", index_label=False, quoting=2)
    ),
    lambda edges: Path("edges.csv").write_text(
        "Synapses of day 3\n\n"
        + edges.to_csv(index=False).replace(",", " , ").replace("\n", "\n,,,\n")
    ),
]


@pytest.mark.parametrize("kind", IDENTIFIERS)
@pytest.mark.parametrize("seed", range(len(WRITERS)))
def test_random_edge_lists_give_their_edges(kind, seed):
    random = np.random.default_rng(seed)
    size = int(random.integers(2, 30))
    sources, targets = np.c_[random.integers(size, size=(2, 60)), [range(size), range(size)]]
    edges = pd.DataFrame(
        {
            "pre_root_id": map(IDENTIFIERS[kind], sources.tolist()),
            "post_root_id": map(IDENTIFIERS[kind], targets.tolist()),
            "weight": random.integers(1, 99, len(sources)) / 4,
            "pre_type": random.choice(["GABA", "5HT", ""], len(sources)),
        }
    )
    WRITERS[seed](edges.sample(frac=1, random_state=seed)[random.permutation(edges.columns)])
    result = hebbly.run(make_model("edges.csv", size))
    assert list_edges(result) == sorted(edges.iloc[:, :3].itertuples(index=False, name=None))
    expected = edges.groupby("post_root_id").weight.sum()
    assert result["y"][0, 0].to_series().to_dict() == expected.to_dict()
    assert set(result["spikes"].unit.values) == set(expected.index)


def test_two_files_share_the_names_of_a_population_and_figures_draw_them():
    Path("a.csv").write_text("pre,post,kind,weight\nB,C,x,2\n")
    Path("b.csv").write_text("pre,post,kind,weight\nA,B,y,5\n")
    model = make_model("a.csv", 4, "column(3)")
    model.projection("G", "cells", "cells", "column(3)", connect="b.csv").step(
        "cells.y += G @ cells.x"
    )
    result = hebbly.run(model)
    assert result["y"][0, 0].to_series().to_dict() == {"A": 0, "B": 5, "C": 2, "": 0}
    assert len(result.plot().axes) >= 3


def test_sonata_edges():
    with h5py.File("edges.h5", "w") as file:
        for name in "a_to_a", "other":
            group = file.create_group(f"edges/{name}")
            group["source_node_id"], group["target_node_id"] = np.uint64([[2, 0, 1], [0, 1, 2]])
            group["edge_group_id"], group["edge_group_index"] = [1, 0, 0], [0, 1, 0]
            group["0/syn_weight"], group["1/syn_weight"], group["0/delay"] = [3, 4], [5], [1, 1]
    connect = {"file": "edges.h5", "series": "a_to_a"}
    result = hebbly.run(make_model(connect, 3, "column('syn_weight')"))
    assert list_edges(result) == [(0, 1, 4), (1, 2, 3), (2, 0, 5)]
    with pytest.raises(hebbly.UserError, match="edge 0: column delay has no number"):
        hebbly.run(make_model(connect, 3, "column('delay')"))
    with pytest.raises(hebbly.UserError, match="a_to_a, other"):
        hebbly.run(make_model("edges.h5", 3, 1))


@pytest.mark.parametrize(
    ("rows", "weight", "cause"),
    [
        ("0,1,2\n1,2,\n", "column(2)", "line 3: column weight has no number"),
        ("0,1,2\n1,2,3\n", "column('wieght')", 'Did you mean "weight"'),
        ("0,1,2\n1,2,3\n", "'weight'", "is not a value"),
        ("A,B,1\nC,D,1\n", 1, "Set its size to 4"),
        ("A,B,1\nC,,1\n", 1, "line 3: column post"),
        ("0,1,1\n1,O,1\n2,0,1\n", 1, 'line 3: column post holds "O"'),
        ("0,A,1\n1,B,1\n", 1, "names in one column and numbers in another"),
        ("1,3,1\n", 1, "Number the units from 0 to 2"),
        ("7.2e17,7.3e17,1\n", 1, "every digit"),
        ("0,1,gap\n1,2,chemical\n", "column(2)", "Compare it with a text"),
        ("0,1,gap\n1,2,chemical\n", "column(2) == 'gaps'", 'no edge has(.|\n)*mean "gap"'),
    ],
)
def test_a_fault_in_an_edge_list_is_named(rows, weight, cause):
    Path("edges.csv").write_text("pre,post,weight\n" + rows)
    with pytest.raises(hebbly.UserError, match=cause):
        hebbly.run(make_model("edges.csv", 3, weight))


def test_a_column_of_text_selects_edges():
    Path("edges.csv").write_text("pre,post,type,weight\n2,0,gap,5\n0,1,chemical,7\n1,2,gap,9\n")
    result = hebbly.run(make_model("edges.csv", 3, "(column('type') != 'chemical') * column(3)"))
    assert list_edges(result) == [(0, 1, 0), (1, 2, 9), (2, 0, 5)]
