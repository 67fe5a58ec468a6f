"""hebbly tune, and runs that take its file."""

import json
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import get_error_message, hebbly, hebbly_json

MODEL = ["lateral", "--device=cpu", "--set=units=300", "--set=length=200"]


def read_result(path):
    with h5py.File(path) as result:
        return json.loads(result.attrs["schedule_config"]), result["rates/value"][()]


def test_every_timed_config_can_be_run_and_gives_the_same_rates():
    rows = hebbly_json("tune", *MODEL, "--seconds=0.01")["rows"]
    configs = [row["config"] for row in rows]
    assert {row["schedule"] for row in rows} == {"streaming", "deferred"}
    assert all(configs.count(config) == 1 for config in configs)
    assert json.loads(Path("lateral-schedule.json").read_text())[0] in configs
    hebbly("run", *MODEL, "--out=default.h5")
    default_config, expected = read_result("default.h5")
    assert default_config == [row["config"] for row in rows if row["is_default"]]
    for config in configs:
        Path("chosen.json").write_text(json.dumps([config], indent=2, sort_keys=True))
        hebbly("run", *MODEL, "--schedule-config=chosen.json", "--out=tuned.h5", "--force")
        stored, actual = read_result("tuned.h5")
        assert stored == [config]
        np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_an_existing_file_is_kept():
    Path("lateral-schedule.json").write_text("mine")
    assert "--force" in get_error_message("tune", *MODEL)
    assert Path("lateral-schedule.json").read_text() == "mine"


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        (None, [], "no such file"),
        ("{", [], "not a JSON array"),
        ('[{"chunk_steps": -1}]', [], "no config in the file suits the model lateral"),
        ("[" * 100_000 + "]" * 100_000, [], "no config in the file"),
        ("[]", ["--schedule=deferred"], "cannot be combined with the deferred schedule"),
    ],
    ids=["missing", "truncated", "foreign", "nested", "conflicting"],
)
def test_an_unsuitable_file_is_refused_before_anything_is_written(text, options, expected):
    if text is not None:
        Path("bad.json").write_text(text)
    message = get_error_message("run", *MODEL, "--schedule-config=bad.json", *options)
    assert "bad.json" in message
    assert expected in message
    assert not Path("lateral.h5").exists()


def test_a_result_cannot_replace_the_config_of_its_run():
    hebbly("tune", *MODEL, "--seconds=0", "--out=config.json")
    expected = Path("config.json").read_text()
    options = ["--schedule-config=config.json", "--out=config.json", "--force"]
    assert "config.json" in get_error_message("run", *MODEL, *options)
    assert Path("config.json").read_text() == expected
