"""hebbly search and hebbly.search, on functions whose minima are known."""

import json
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from conftest import COMMAND, get_error_message, hebbly_json, write_model

import hebbly

# Rosenbrock's valley has its minimum at (1, 1), and `x` decays to `0.25` if tau is 20 ms / ln 4.
VALLEY = {
    "dt": "1 ms",
    "parameters": {"a": -1, "b": 2, "tau": "1 s", "units": 3},
    "state": {"x": 1},
    "populations": {"cells": {"size": "units", "state": {"r": 0}}},
    "step": ["x *= exp(-dt / tau)"],
    "protocol": [{"name": "run", "duration": "20 ms"}],
    "record": {
        "loss": {"of": "(1 - a)^2 + 100 * (b - a^2)^2 + (x - 0.25)^2", "at": "end"},
        "height": {"of": "3 - (a - 0.5)^2", "every": "5 ms"},
        "rates": {"of": "cells.r"},
    },
}
FREE = {"a": (-2, 2), "b": (-1, 3), "tau": ("1 ms", "2 s")}
ARGUMENTS = ["--minimize=loss", "--free", "a=-2:2", "b=-1:3", "tau=1ms:2s"]


@pytest.mark.parametrize("seed", range(3))
def test_a_search_follows_a_curved_valley_to_its_minimum(seed):
    found = hebbly.search(VALLEY, minimize="loss", free=FREE, generations=150, seed=seed)
    assert found.best == pytest.approx({"a": 1, "b": 1, "tau": 0.02 / np.log(4)}, rel=1e-3)
    assert found.value == found.history.min()
    assert hebbly.run(VALLEY, parameters=found.best).read("loss").item() == found.value
    assert found.history.shape == (150, 16) and found.history.tau.attrs["units"] == "s"
    assert (abs(found.history.a) <= 2).all() and (found.history.tau >= 0.001).all()


def test_a_maximum_is_found_and_one_at_a_bound_is_reported():
    found = hebbly.search(VALLEY, maximize="height", free={"a": (-2, 2)})
    assert [found.best["a"], found.value] == pytest.approx([0.5, 3], abs=1e-4)
    with pytest.warns(UserWarning, match="a is at an end"):
        assert hebbly.search(VALLEY, maximize="height", free={"a": (1, 2)}).best["a"] < 1.001


def test_a_candidate_is_the_mean_of_its_agents_and_samples():
    model = VALLEY | {"record": {"noisy": {"of": "a^2 + normal() + offsets[0]"}}}
    options = {"agents": 3, "seed": 2, "data": {"offsets": [5.0]}}
    found = hebbly.search(model, minimize="noisy", free={"a": (-2, 2)}, generations=1, **options)
    rerun = hebbly.run(model, conditions={"a": found.history.a[0]}, **options).read("noisy")
    assert found.history[0].values == pytest.approx(rerun.reshape(16, -1).mean(1))


def test_stopped_agents_rank_last_and_the_longest_lived_lead_to_the_survivors():
    model = VALLEY | {
        "parameters": {"a": 2, "units": 3},
        "step": ["x += a + 1.95"],
        "protocol": [{"name": "first", "steps": 100}, {"name": "second", "steps": 900}],
        "record": {"loss": {"of": "-a", "at": "end"}},
    }
    found = hebbly.search(
        model,
        minimize="loss",
        free={"a": (-2, 2)},
        stop_when="x > 21",
        generations=60,
        population=6,
    )
    assert np.isnan(found.history[0]).all()
    # x passes 21 before the last of the 1,000 steps if a + 1.95 > 20 / 999.
    assert (np.isnan(found.history) == (found.history.a + 1.95 > 20 / 999)).all()
    assert found.best["a"] == pytest.approx(20 / 999 - 1.95, abs=1e-3)


def test_diverging_candidates_rank_last():
    model = VALLEY | {"step": ["x = sqrt(a)"], "record": {"loss": {"of": "(x - 1)^2"}}}
    found = hebbly.search(model, minimize="loss", free={"a": (-2, 2)})
    assert (np.isnan(found.history) == (found.history.a < 0)).all()
    assert found.best["a"] == pytest.approx(1, abs=1e-3)
    with pytest.raises(hebbly.UserError, match="no candidate ran to the end"):
        hebbly.search(model, minimize="loss", free={"a": (-2, -1)}, generations=2)


def test_a_resumed_search_equals_one_that_was_never_stopped():
    model = write_model(**VALLEY)
    whole = hebbly_json("search", model, *ARGUMENTS, "--generations=12", "--out=whole.jsonl")
    content = Path("whole.jsonl").read_bytes()
    for length in np.random.default_rng(0).integers(content.index(b"\n"), len(content), 3):
        Path("model-search.jsonl").write_bytes(content[:length])
        resumed = hebbly_json("search", model, *ARGUMENTS, "--generations=12", "--resume")
        assert resumed["resumed_generations"] == max(content[:length].count(b"\n") - 1, 0)
        assert resumed["best"] == whole["best"]
        assert Path("model-search.jsonl").read_bytes() == content
    found = hebbly.search(model, minimize="loss", free=FREE, generations=12)
    assert found.best == whole["best"]
    assert "--resume" in get_error_message("search", model, *ARGUMENTS)
    assert "differs in: --seed" in get_error_message(
        "search", model, *ARGUMENTS, "--resume", "--seed=1"
    )
    assert Path("model-search.jsonl").read_bytes() == content
    assert "model.json" in get_error_message("search", model, *ARGUMENTS, "--out", model, "--force")
    Path("notes.txt").write_text("mine")
    assert "not one that" in get_error_message(
        "search", model, *ARGUMENTS, "--out=notes.txt", "--resume"
    )
    assert Path("notes.txt").read_text() == "mine"


def test_a_signal_ends_a_search_with_its_best_so_far():
    arguments = [COMMAND, "search", write_model(**VALLEY), *ARGUMENTS, "--generations=1000000"]
    with subprocess.Popen([*arguments, "--json"], stdout=subprocess.PIPE) as process:
        while process.poll() is None and not Path("model-search.jsonl").exists():
            time.sleep(0.01)
        process.send_signal(signal.SIGTERM)
        report = json.loads(process.communicate()[0])
    assert process.returncode == 1 and not report["complete"]
    assert report["generations"] == Path("model-search.jsonl").read_text().count("\n") - 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--minimize=los", "--free=a=0:1"], '"loss"'),
        (["--minimize=rates", "--free=a=0:1"], "one number per sample"),
        (["--free=a=0:1"], "--minimize"),
        (["--minimize=loss", "--free=units=1:5"], "fixes a size"),
        (["--minimize=loss", "--free=a=1:0"], "empty"),
        (["--minimize=loss", "--free=a=0:1", "--population=2"], "--population"),
        (["--minimize=loss", "--free=a=0:1", "--stop-when=y > 1"], "--stop-when"),
    ],
)
def test_a_bad_search_is_named_and_writes_nothing(arguments, cause):
    assert cause in get_error_message("search", write_model(**VALLEY), *arguments)
    assert not list(Path().glob("*.jsonl*"))
