import csv
import json
from pathlib import Path

import numpy as np
import pytest
import xarray as xr
from conftest import hebbly, needs_datasets, write_model

pytestmark = pytest.mark.simulates_long


def by_condition(file, record, conditions):
    values = xr.open_datatree(file)[record].value.values
    return values.reshape(conditions, -1, values.shape[-1])


def test_every_listed_name_can_be_copied_out():
    listed = json.loads(hebbly("list", "--json").stdout)
    assert {"pattern-separation", "credit-assignment"} < set(listed["studies"])
    text = hebbly("list").stdout
    for name in {name for names in listed.values() for name in names}:
        assert name in text
        hebbly("new", name, "--from", name)
        assert '"about"' in Path(f"{name}.json").read_text()


def test_a_copy_runs_as_the_original_and_is_never_overwritten():
    hebbly("new", "mine", "--from", "pattern-separation")
    for model in ("mine.json", "pattern-separation"):
        hebbly("run", model, "--set", "days=1")
    np.testing.assert_array_equal(
        by_condition("mine.h5", "similarity", 1),
        by_condition("pattern-separation.h5", "similarity", 1),
    )
    before = Path("mine.json").read_text()
    assert "another name" in hebbly("new", "mine", "--from", "lateral", status=2).stderr
    assert Path("mine.json").read_text() == before
    assert "lateral" in hebbly("new", "other", "--from", "laterl", status=2).stderr
    assert not Path("other.json").exists()


def test_a_preset_sets_parameters_and_yields_to_set():
    model = write_model(
        parameters={"a": 1, "b": 2},
        presets={"large": {"a": 10, "b": 20}},
        data={"table": [[1, 2], [300, 400]]},
        populations={"p": {"size": 2, "state": {"x": "table[1]"}}},
        record={"total": {"of": "a + b + sum(p.x)", "at": "end"}},
    )
    hebbly("run", model, "--preset", "large", "--set", "b=5")
    assert by_condition("model.h5", "total", 1).item() == 715
    assert "large" in hebbly("check", model, "--preset", "larg", status=2).stderr


def test_a_ragged_table_is_refused():
    assert "table" in hebbly("check", write_model(data={"table": [[1, 2], [3]]}), status=2).stderr


def test_reproduce_keeps_what_is_in_its_directory():
    Path("out").mkdir()
    Path("out/claims.csv").write_text("mine")
    assert "--force" in hebbly("reproduce", "replay-priors", "--out", "out", status=2).stderr
    assert Path("out/claims.csv").read_text() == "mine"
    assert "replay-priors" in hebbly("reproduce", "replay-prior", status=2).stderr


@pytest.mark.long
def test_pattern_separation_holds_and_matches_an_independent_implementation():
    done = hebbly("reproduce", "pattern-separation", "--quick", "--seed=7", "--out=out", "--json")
    report = json.loads(done.stdout)
    assert all(claim["holds"] for claim in report["claims"])
    with Path("out/claims.csv").open() as file:
        assert len(list(csv.DictReader(file))) == len(report["claims"]) + len(report["caveats"])
    # Both sides are means of 20 agents, whose SD is at most 0.07.
    for run, expected in {
        "rules": [0.267, 0.355, 0.416, 0.354, 0.345, 0.352],
        "feedforward-rate": [0.353, 0.332, 0.267, 0.179, 0.142],
        "rate-ratio": [0.396, 0.360, 0.267, 0.182, 0.122],
        "input-similarity": [0.197, 0.267, 0.611, 0.848, 0.960],
    }.items():
        last_day = by_condition(f"out/{run}.h5", "similarity", len(expected))[..., -1]
        assert last_day.mean(axis=1) == pytest.approx(expected, abs=0.05), run
    with Path("out/rules.csv").open() as file:
        rows = [row for row in csv.DictReader(file) if row["record"] == "similarity"]
    assert [float(row["value"]) for row in rows] == pytest.approx(
        by_condition("out/rules.h5", "similarity", 6).ravel()
    )


def test_l5_conditioning_matches_an_independent_implementation():
    hebbly("run", "l5-conditioning", "--agents=4", "--sweep=silence_et=0,1")
    for record, expected in {
        "value_plus": [0.69, 0.96],
        "value_minus": [0.36, 0.81],
        "accuracy": [0.78, 0.53],
    }.items():
        last_day = by_condition("l5-conditioning.h5", record, 2)[..., -1]
        assert last_day.mean(axis=1) == pytest.approx(expected, abs=0.05), record


def test_replay_forms_assemblies_and_favours_the_probable_one():
    hebbly("run", "replay-priors", "--agents=2", "--set=rho=5")
    result = xr.open_datatree("replay-priors.h5")
    for agent in range(2):
        evoked = result["evoked"].to_dataset().isel(agent=agent)
        rates = evoked.value.values.reshape(-1, 100)
        signals = np.kron(evoked.shown.values == np.arange(5)[:, None], [1, 0])
        tuning = np.corrcoef(signals, rates.T)[:5, 5:]
        assert np.mean(tuning.max(axis=0) > 0.5) > 0.95
        replayed = result["replayed"].value.values[agent, 0]
        shares = np.bincount(tuning.argmax(axis=0), replayed) / replayed.sum()
        assert shares[0] == pytest.approx(0.66, abs=0.15)


@pytest.mark.parametrize(
    "study",
    [
        pytest.param("credit-assignment", marks=needs_datasets),
        "reactivation",
        pytest.param("unsupervised", marks=needs_datasets),
        "sequence-learning",
    ],
)
@pytest.mark.long
def test_the_claims_of_the_theses_hold(study):
    report = json.loads(hebbly("reproduce", study, "--quick", "--seed=31", "--json").stdout)
    assert len(report["claims"]) >= 6
    assert all(claim["holds"] for claim in report["claims"])
    assert all(figure["value"] is not None for figure in report["figures"])


def test_patches_come_from_the_images_and_can_be_whitened():
    ramps = np.arange(2 * 9 * 8.0).reshape(2, 9, 8)
    np.save("ramps.npy", ramps)
    noise = np.random.default_rng(0).normal(size=(202, 200, 3))
    np.save("blurred.npy", noise[:-2] + noise[1:-1] / 2)

    def patches(**table):
        model = write_model(
            data={"cut": {"patch": 3, "rows": 4000, **table}},
            populations={"p": {"size": 9}},
            step=[],
            protocol=[{"name": "run", "steps": 4000}],
            record={"rows": {"of": "cut[step]"}},
        )
        hebbly("run", model, "--force")
        return xr.open_datatree("model.h5")["rows"].value.values[0]

    levels = patches(images="ramps.npy") * ramps[0].std() + ramps[0].mean()
    offsets = np.tile(ramps[0, :3, :3].ravel(), (4000, 1))
    assert levels - levels[:, :1] == pytest.approx(offsets, abs=1e-4)
    assert set(levels[:, 0].round()) == set(ramps[0, :7, :6].ravel())
    white = np.cov(patches(images=["blurred.npy"], whiten=True).T)
    assert white == pytest.approx((np.eye(9) - 1 / 9) * 9 / 8, abs=0.03)
