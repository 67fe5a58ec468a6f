import csv
import io
import json
from pathlib import Path

import pytest
from conftest import ROOT, hebbly
from test_credit_assignment import ALGORITHMS

QUICK = ["--seconds", 0]


def test_every_built_in_rule_is_timed_at_every_size_and_count():
    report = json.loads(hebbly("bench", *QUICK, "--sizes=5,90", "--agents=1,3", "--json").stdout)
    rules = sorted(path.stem for path in (ROOT / "models" / "rules").iterdir())
    cases = [(row["rule"], row["size"], row["agents"]) for row in report["rows"]]
    names = rules + ALGORITHMS
    assert cases == [(r, size, agents) for r in names for size in (5, 90) for agents in (1, 3)]
    for row in report["rows"][: 4 * len(rules)]:
        updates = row["size"] ** 2 * row["agents"] * (2 if row["rule"] == "rls" else 1)
        assert row["updates_per_second"] * row["seconds_per_step"] == pytest.approx(updates)
        ratio = row["updates_per_second"] / report["limit_updates_per_second"]
        assert row["bandwidth_ratio"] == pytest.approx(ratio)
        assert row["memory_bytes"] >= 4 * updates


def test_a_users_rule_and_a_model_go_into_a_csv_whose_names_stay_text():
    rule = {"parameters": {"gate": None}, "step": ["W = clip(W + gate * pre.x * post.y, 0, 1)"]}
    Path('=my,"rule"').write_text(json.dumps(rule))
    options = ["--sizes", 200, "--device", "cpu", "--csv"]
    text = hebbly("bench", '=my,"rule"', "lateral", *QUICK, *options).stdout
    rows = [(row["rule"], row["schedule"]) for row in csv.DictReader(io.StringIO(text))]
    assert rows == [('\'=my,"rule"', "streaming"), ("lateral", "deferred")]


def test_the_table_has_the_device_and_its_limit():
    text = hebbly("bench", "pattern-separation", *QUICK, "--agents", 2).stdout
    assert text.startswith("device: ")
    assert text.splitlines()[-1].split()[:3] == ["pattern-separation", "-", "2"]


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["ojaa"], 'Did you mean "oja"?'),
        (["oja", "--sizes", "0"], "--sizes"),
        (["oja", "--sizes", "1000000"], "too large"),
        (["oja", "--agents", "many"], "--agents"),
        (["pattern-separation", "--sizes", "10"], 'unknown parameter "units"'),
    ],
)
def test_a_mistake_has_status_2(arguments, cause):
    assert cause in hebbly("bench", *arguments, *QUICK, status=2).stderr
