"""The options of a result's figure, the progress lines, and the display in a notebook."""

import re
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from conftest import get_error_message
from conftest import hebbly as command

import hebbly
from hebbly import _progress

MODEL = (
    hebbly.Model(dt="1 ms", about="<b>cells</b>")
    .population("cells", 6, {"spike": False, "v": "0 mV", "onset": "(index * 5 + agent) % 6"})
    .step("cells.spike = step % 20 == cells.onset", "cells.v = cells.onset * 10 mV")
    .phase("rest", duration="20 ms")
    .phase("trial", repeat=3, duration="20 ms")
    .record("spikes", "cells.spike")
    .record("v", "cells.v")
    .record("onset", "cells.onset", at="end")
    .record("charge", "(agent + 1) * step * 1 pF")
    .record("half", "step * 0.5 pF")
)


@pytest.fixture(scope="module")
def result():
    yield hebbly.run(MODEL, agents=3)
    plt.close("all")


def test_a_raster_and_a_map_show_one_agent_in_a_window_in_sorted_order(result):
    figure = result.plot("spikes", "v", agent=2, window=(0.0205, 0.04), sort_by="onset")
    raster, heatmap, colorbar = figure.axes
    times, ranks = raster.lines[0].get_data()
    assert times == pytest.approx(0.021 + 0.001 * np.arange(6)) and list(ranks) == list(range(6))
    assert raster.get_ylabel() == "unit, sorted by onset" and raster.get_xlim() == (0.0205, 0.04)
    image = np.array(heatmap.images[0].get_array())
    assert image == pytest.approx(np.outer(0.01 * np.arange(6), np.ones(20)))
    assert (raster.get_xlabel(), colorbar.get_ylabel()) == ("time (ms)", "v (mV)")


def test_records_are_overlaid_in_the_chosen_unit_under_their_phases(result):
    (panel,) = result.plot("charge", "half", overlay=True, phases=True, units=["nF", "s"]).axes
    charge, half, boundary = panel.lines
    assert charge.get_ydata() * 1e12 == pytest.approx(2 * np.arange(80))
    assert half.get_ydata() * 1e12 == pytest.approx(0.5 * np.arange(80))
    assert panel.get_ylabel() == "charge, half (nF)" and panel.get_xlabel() == "time (s)"
    assert panel.yaxis.get_major_formatter()(5e-11) == "0.05"
    assert boundary.get_xdata()[0] == 0.02 and [t.get_text() for t in panel.texts] == [
        "rest",
        "trial",
    ]
    (panel,) = result.plot("charge", agent=2).axes
    assert panel.lines[0].get_ydata() * 1e12 == pytest.approx(3 * np.arange(80))


@pytest.mark.parametrize(
    ("records", "options", "cause"),
    [
        (["v"], {"agent": 3}, "from 0 to 2"),
        (["v"], {"window": (1, 2)}, "no sample from 1 to 2 s"),
        (["v"], {"units": "mVolt"}, "unknown unit"),
        (["v"], {"sort_by": "half"}, "no value per unit"),
        (["half"], {"sort_by": "onset"}, "as many units"),
        (["half+spikes"], {}, "cannot be overlaid"),
    ],
)
def test_an_option_that_does_not_suit_is_named(result, records, options, cause):
    with pytest.raises(ValueError, match=cause):
        result.plot(*records, **options)


def test_the_command_passes_every_option(result):
    options = ["--agent=1", "--window=10ms,60ms", "--sort-by=onset", "--phases", "--units=uV,pF"]
    command("plot", result.path, "--out=figure.svg", "--records=spikes,v,charge+half", *options)
    texts = set(re.findall("<!-- (.*?) -->", Path("figure.svg").read_text()))
    assert {
        "spikes, agent 1",
        "unit, sorted by onset",
        "v (µV)",
        "charge, half (pF)",
        "rest",
    } <= texts


def test_progress_is_plain_lines_with_the_phase_and_the_watched_record(capsys, monkeypatch):
    monkeypatch.setattr(_progress, "DELAY_SECONDS", 0)
    hebbly.run(MODEL, agents=2, watch="half")
    lines = capsys.readouterr().err.split("\n")[:-1]
    assert lines[-1].startswith("100%") and lines[-1].endswith("half = 3.95e-11 F")
    assert all(re.fullmatch(r" *\d+% .* (rest|trial( \d)?), half = \S+ F", line) for line in lines)
    MODEL.save("model.json")
    assert '"half"' in get_error_message("run", "model.json", "--watch=halve")
    assert not Path("model.h5").exists()


def test_a_notebook_shows_models_and_results_as_tables_of_escaped_text(result):
    model = (MODEL | {"data": {"images": np.zeros((1000, 784))}})._repr_html_()
    assert "&lt;b&gt;cells" in model and "array of 1000 x 784" in model and "size: 6" in model
    assert (
        "3 agents" in result._repr_html_() and "agent: 3, time: 80, unit: 6" in result._repr_html_()
    )


def test_a_small_matrix_has_ticks_only_at_indices():
    model = hebbly.Model(dt="1 ms").population("input", 3).population("output", 1)
    model.projection("W", "input", "output", "normal()").phase("run", steps=1).record("W", "W")
    panel = hebbly.run(model).plot().axes[0]
    assert np.all(np.concatenate([panel.get_xticks(), panel.get_yticks()]) % 1 == 0)
