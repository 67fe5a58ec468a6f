import re
import warnings

import numpy as np
import pytest
import xarray as xr
from conftest import ROOT, hebbly, write_model

UNITS, SYNAPSES, STEPS = 40, 400, 4000


def run_brian2(pairs, drive):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import brian2 as b2

        b2.prefs.codegen.target = "numpy"
        equations = """dv/dt = (drive + g - v) / (20 * ms) : 1 (unless refractory)
                       dg/dt = -g / (5 * ms) : 1
                       drive : 1"""
        # Brian2 counts the step of the spike as the first of the refractory period.
        cells = b2.NeuronGroup(
            UNITS, equations, "exact", threshold="v > 1", reset="v = 0", refractory=2.1 * b2.ms
        )
        cells.drive = drive
        traces = """w : 1
                    dbefore/dt = -before / (20 * ms) : 1 (event-driven)
                    dafter/dt = -after / (20 * ms) : 1 (event-driven)"""
        on_pre = "g_post += w; before += 1; w = clip(w - 0.021 * after, 0, 0.5)"
        on_post = "after += 1; w = clip(w + 0.02 * before, 0, 0.5)"
        synapses = b2.Synapses(cells, cells, traces, on_pre=on_pre, on_post=on_post)
        synapses.connect(i=pairs[:, 0].astype(int), j=pairs[:, 1].astype(int))
        synapses.w, synapses.delay = pairs[:, 2], pairs[:, 3] * 0.1 * b2.ms
        spikes = b2.SpikeMonitor(cells)
        b2.Network(cells, synapses, spikes).run(STEPS * 0.1 * b2.ms, namespace={})
        return np.rint(spikes.t_ / 1e-4), np.array(spikes.i), np.array(synapses.w)


def test_the_documented_refractory_period_matches_brian2():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        import brian2 as b2

        b2.prefs.codegen.target = "numpy"
        equation = "dv/dt = (10 - v) / (10 * ms) : 1 (unless refractory)"
        cell = b2.NeuronGroup(
            1, equation, "exact", threshold="v > 1", reset="v = 0", refractory=2 * b2.ms
        )
        monitor = b2.SpikeMonitor(cell)
        b2.Network(cell, monitor).run(50 * b2.ms, namespace={})
    page = (ROOT / "docs/from-brian2-or-genn.md").read_text()
    is_refractory = re.search(r"`refractory=`.*`(.*)`", page)[1]
    model = write_model(
        dt="0.1 ms",
        populations={"cells": {"size": 1, "state": {"v": 0, "spike": False}}},
        step=[
            {"integrate": "exact", "do": ["cells.v' = (10 - cells.v) / 10 ms"]},
            f"cells.v = {is_refractory} ? 0 : cells.v",
            "cells.spike = cells.v > 1",
            "cells.v = cells.spike ? 0 : cells.v",
        ],
        protocol=[{"name": "run", "duration": "50 ms"}],
        record={"spikes": {"of": "cells.spike"}},
    )
    hebbly("run", model)
    with xr.open_datatree("model.h5") as result:
        np.testing.assert_allclose(result["spikes"].time - 1e-4, monitor.t_)


def test_a_network_with_delays_and_stdp_matches_brian2_spike_for_spike():
    random = np.random.default_rng(1)
    places = random.choice(UNITS**2, SYNAPSES, replace=False)
    weights, lags = random.uniform(0, 0.5, SYNAPSES), random.integers(0, 40, SYNAPSES)
    pairs = np.column_stack([*np.divmod(places, UNITS), weights, lags])
    drive = random.uniform(0.8, 1.6, UNITS)
    np.save("pairs.npy", pairs)
    np.save("drive.npy", drive)
    model = write_model(
        dt="0.1 ms",
        data={"drive": "drive.npy"},
        populations={"p": {"size": UNITS, "state": {"v": 0, "g": 0, "spike": False}}},
        projections={
            "W": {
                "from": "p",
                "to": "p",
                "connect": "pairs.npy",
                "weight": "column(2)",
                "delay": "column(3) * dt",
                "use": "stdp",
                "with": {"high": 0.5, "potentiation": 0.02},
            }
        },
        step=[
            {
                "integrate": "exact",
                "do": ["p.v' = (drive + p.g - p.v) / 20 ms", "p.g' = -p.g / 5 ms"],
            },
            "p.v = since(p.spike) <= 2 ms ? 0 : p.v",
            "p.spike = p.v > 1",
            "p.v = p.spike ? 0 : p.v",
            "p.g += W @ p.spike",
            "W",
        ],
        protocol=[{"name": "run", "steps": STEPS}],
        record={"spikes": {"of": "p.spike"}, "W": {"of": "W", "at": "end"}},
    )
    hebbly("run", model, "--precision", "f64")
    steps, units, learnt = run_brian2(pairs, drive)
    with xr.open_datatree("model.h5", engine="h5netcdf") as result:
        spikes, ours = result["spikes"], result["W"].value.isel(agent=0, time=0)
        assert len(steps) > 500
        # A sample carries the end of its step, and a spike of Brian2's the start.
        np.testing.assert_array_equal(np.rint(spikes.time / 1e-4), steps + 1)
        np.testing.assert_array_equal(spikes.unit, units)
        order = np.argsort((ours.source * UNITS + ours.target).values)
        np.testing.assert_allclose(ours[order], learnt[np.argsort(places)], atol=1e-12)


@pytest.mark.parametrize("engine", ["h5netcdf", "netcdf4"])
def test_xarray_opens_events_and_sparse_weights(engine):
    model = write_model(
        populations={"p": {"size": 50, "state": {"spike": False}}},
        projections={"W": {"from": "p", "to": "p", "connect": {"probability": 0.1}, "weight": 2}},
        step=["p.spike = index == step + agent"],
        protocol=[{"name": "trial", "steps": 2, "repeat": 2}],
        record={
            "spikes": {"of": "p.spike", "by": "trial"},
            "silent": {"of": "p.spike && false"},
            "W": {"of": "W", "at": "end"},
        },
    )
    hebbly("run", model, "--agents", 2)
    with xr.open_datatree("model.h5", engine=engine) as result:
        spikes = result["spikes"].to_dataset().to_dataframe()
        assert spikes.query("agent == 1")[["time", "unit", "trial"]].values.tolist() == [
            [0.001, 1, 0],
            [0.002, 2, 0],
            [0.003, 3, 1],
            [0.004, 4, 1],
        ]
        assert result["silent"].sizes["event"] == 0
        weights = result["W"].value
        assert weights.dims == ("agent", "time", "synapse")
        assert ((weights == 2) == (weights.source >= 0)).all()
