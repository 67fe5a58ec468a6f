"""The files and options of fit-network, and its errors."""

import copy
import json
from pathlib import Path

import numpy as np
import pytest
from conftest import get_error_message, hebbly_json
from conftest import hebbly as run_command

import hebbly

FIT = ["fit-network", "traces.npy", "--rate=2", "--units-in=rows"]
BRIEF = ["--agents=1", "--set=max_epochs=1"]


@pytest.fixture(autouse=True)
def traces(scratch_directory):
    values = np.random.default_rng(0).standard_normal((3, 200))
    np.save("traces.npy", values)
    return values


@pytest.mark.parametrize(
    "text",
    [
        "Cells of fish 6\r\n\r\nRegion;Cell Type\r\noptic tectum;E\r\npons;inh\r\npons;\r\n",
        'roi,type,region\n2,unknown,pons\n7,e,other\n0,EXC,"optic tectum"\n1,inhibitory,pons\n',
    ],
)
def test_a_cell_file_as_people_save_it_gives_the_result_of_a_clean_one(text):
    Path("clean.csv").write_text("type,region\nexcitatory,optic tectum\ninhibitory,pons\n,pons\n")
    Path("cells.csv").write_text(text)
    report = hebbly_json(*FIT, *BRIEF, "--cells=cells.csv")
    assert report == hebbly_json(*FIT, *BRIEF, "--cells=clean.csv", "--force")
    assert report["regions"] == ["optic tectum", "pons"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("type\nE\nglia\nI\n", 'line 3: unknown cell type "glia"'),
        ("type\nE\nI\n", "2 cell types are given for 3 units"),
        ("unit,region\n1,a\n2,a\n3,b\n", "no row has unit 0"),
        ("unit,region\n0,a\n0,a\n", 'the unit "0" is repeated'),
        ("name\na\n", "no column is named type or region"),
    ],
)
def test_an_invalid_cell_file_is_refused(text, expected):
    Path("cells.csv").write_text(text)
    assert expected in get_error_message(*FIT, "--cells=cells.csv")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--context=30"], "Give at least 380 frames, or a --context and a --horizon that add up"),
        (["--horizon=0"], "--horizon: 0 frames are out of range"),
        (["--agents=0"], "0 agents are out of range"),
        (["--rank=4"], "the rank cannot be 4"),
        (["--rank=2", "--method=rls"], "a low-rank network cannot be"),
        (["--mask=traces.npy"], "the mask is 3 x 200, and the recording has 3 units"),
        (["--sensor=gcamp6"], "Did you mean"),
        (["--sensor=gcamp6s", "--method=rls"], "Use --method gradient"),
        (["--network=lateral"], "the network lacks the key"),
        (["--set=weight_rat=1"], 'Did you mean "weight_rate"?'),
        (["--set=units=5"], "the recording has 3"),
        (["--memory=1KB", "--agents=4", "--threads=1"], "At most 2 units would fit"),
        (["--out=."], "the directory is not empty, and holds no fit"),
        (["--out=absent/network"], "cannot be written to"),
    ],
)
def test_an_invalid_option_is_refused_and_nothing_is_written(options, expected):
    assert expected in get_error_message(*FIT, *options)
    assert [path.name for path in Path().iterdir()] == ["traces.npy"]


def test_an_earlier_fit_is_replaced_only_with_force_and_other_files_stay():
    run_command(*FIT, *BRIEF)
    Path("network/notes.txt").write_text("mine")
    assert "--force" in get_error_message(*FIT, *BRIEF)
    get_error_message(*FIT, "--rank=9", "--force")
    assert hebbly.FittedNetwork("network").report["network"] == "dense-network"
    run_command(*FIT, *BRIEF, "--rank=2", "--force")
    assert json.loads(Path("network/report.json").read_text())["network"] == "low-rank-network"
    assert Path("network/notes.txt").read_text() == "mine"


@pytest.mark.filterwarnings("ignore")
def test_invalid_arguments_in_python_are_refused(traces):
    recording = copy.deepcopy(hebbly.Recording(traces, rate=2))
    network = hebbly.fit_network(recording, agents=1, parameters={"max_epochs": 1})
    for call, expected in [
        (lambda: network.forecast(np.zeros((2, 3, 8))), r"the shape is \(2, 3, 8\)"),
        (lambda: network.forecast(np.zeros((8, 3))), "window, frame and unit"),
        (lambda: network.forecast(np.full((1, 8, 3), np.inf)), "infinite"),
        (lambda: network.forecast(np.zeros((1, 8, 3)), 0), "0 frames are out of range"),
        (lambda: network.currents, "no regions"),
        (lambda: hebbly.fit_network(recording, save_state="traces.npy"), "Leave that option out"),
        (lambda: hebbly.fit_network(traces), "Give a Recording"),
        (lambda: hebbly.fit_network(recording, regions="abc"), "an entry for each unit"),
        (lambda: hebbly.fit_network(hebbly.Recording(traces[:, :99], rate=2)), "at least 160"),
        (lambda: hebbly.fit_network(hebbly.Recording(0 * traces, rate=2)), "no unit varies"),
        (lambda: hebbly.Recording(traces[0], rate=2), "a row for each unit"),
        (lambda: hebbly.FittedNetwork("."), "the fit cannot be read"),
    ]:
        with pytest.raises(hebbly.UserError, match=expected):
            call()
