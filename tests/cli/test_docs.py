"""The manual's examples, run as a reader would, and the schema."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest
from conftest import BUILD, PACKAGES, ROOT, hebbly, links_a_program, shared

BLOCK = re.compile(r"(?:`([\w-]+\.\w+)`:\n\n)?```(\w+)\n(.*?)```", re.S)


def follow(page, prefix=BUILD, **variables):
    """Saves each block that follows a file's name, and runs those in sh and Python, in order."""
    script = ["import subprocess"]
    for name, language, text in BLOCK.findall((ROOT / "docs" / page).read_text()):
        if name:
            Path(name).write_text(text)
        elif language == "sh":
            script.append(f"subprocess.run(['bash', '-ec', {text!r}], check=True)")
        elif language == "python":
            script.append(text)
    variables |= {"PATH": f"{prefix}/bin:{os.environ['PATH']}", "PYTHONPATH": str(PACKAGES)}
    done = subprocess.run(
        [sys.executable, "-uc", "\n".join(script)],
        env=os.environ | variables,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def last_number(printed):
    return float(printed.split()[-1])


def test_the_tutorial_finds_the_principal_component():
    assert last_number(follow("tutorial.md")) > 0.99


def test_the_rule_of_your_own_settles_where_its_page_says():
    assert last_number(follow("own-rule.md")) == pytest.approx(0.5, abs=0.02)


def test_the_python_page_holds_its_cells_at_the_target():
    assert last_number(follow("python.md")) == pytest.approx(2, abs=0.05)


def test_the_search_page_finds_the_gain():
    assert last_number(follow("search.md")) == pytest.approx(2, abs=0.01)


def test_the_structure_page_gets_its_matrix_back():
    assert last_number(follow("structure.md")) == pytest.approx(8)


def test_the_translation_fires_as_its_original():
    theirs, ours = map(float, follow("from-brian2-or-genn.md").split()[-2:])
    assert ours == pytest.approx(theirs, rel=0.03)


def test_silencing_in_the_zebrafish_tutorial_lowers_the_other_regions():
    for name in ("timeseries_regions_fish6.npy", "SC.npy"):
        Path(name).symlink_to(shared(f"zebrafish/{name}"))
    assert last_number(follow("tutorial-zebrafish.md")) < 0


def test_the_long_runs_branch():
    follow("long-runs.md")
    assert Path("branches.h5").exists()


@links_a_program
def test_another_cmake_project_links_the_installed_library():
    prefix = Path("prefix").absolute()
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    assert 0 < last_number(follow("cpp-api.md", prefix, CMAKE_PREFIX_PATH=str(prefix))) < 1
    installed = [prefix / "bin/hebbly", "plot", "lateral.h5"]
    subprocess.run(installed, env=os.environ | {"HEBBLY_PYTHON": sys.executable}, check=True)
    assert Path("lateral.png").exists()


def test_the_schema_takes_the_models_and_refuses_a_wrong_key():
    schema = json.loads((ROOT / "docs/model.schema.json").read_text())
    validator = jsonschema.Draft7Validator(schema)
    validator.check_schema(schema)
    hebbly("new", "layered", "--from", "predictive-coding")
    directories = ["models/networks", "models/unsupervised", "tests/models", "examples"]
    files = [file for directory in directories for file in (ROOT / directory).glob("*.json")]
    for file in [*files, *ROOT.glob("models/*/model.json"), Path("layered.json")]:
        model = json.loads(re.sub(r"(?m)(^|\s)//.*", "", file.read_text()))
        validator.validate(model)
    assert not validator.is_valid(model | {"populatons": {}})
    assert not validator.is_valid(model | {"protocol": [{"name": "run", "stpes": 1}]})
