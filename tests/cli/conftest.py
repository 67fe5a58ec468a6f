import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
BUILD = Path(os.environ.get("HEBBLY_BUILD", ROOT / "build")).resolve()
COMMAND = BUILD / "bin" / "hebbly"
PACKAGES = BUILD / "share" / "hebbly" / "python"
sys.path.insert(0, str(PACKAGES))

# The sanitizers keep freed memory, and reserve far more.
SANITIZED = "asan" in os.environ.get("LD_PRELOAD", "")
links_a_program = pytest.mark.skipif(SANITIZED, reason="the program would need the sanitizers too")

needs_datasets = pytest.mark.skipif(
    not (Path("/usr/share/datasets/fashion-mnist").exists() or "HEBBLY_DATA" in os.environ),
    reason="Fashion-MNIST and scikit-image's photographs are not installed",
)


def shared(path):
    found = ROOT.parent / "shared" / "data" / path
    if not found.exists():
        pytest.skip(f"{found} is not here")
    return found


def code_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)


def hebbly_json(*arguments):
    return json.loads(hebbly(*arguments, "--json").stdout)


def get_error_message(*arguments):
    return hebbly(*arguments, status=2).stderr


def write_events(**columns):
    rows = [columns, *zip(*columns.values(), strict=True)]
    Path("events.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in rows))
    return "--events=events.csv"


@pytest.fixture(autouse=True)
def scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HEBBLY_CACHE", str(tmp_path / "cache"))


def hebbly(*arguments, status=0, **options):
    done = subprocess.run(
        [COMMAND, *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert done.returncode == status, done.stderr
    return done


def write_model(**sections):
    model = {"format": 1, "dt": "1 ms", "protocol": [{"name": "run", "steps": 1}], **sections}
    Path("model.json").write_text(json.dumps(model))
    return "model.json"
