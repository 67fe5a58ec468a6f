import json
import os
import re
import subprocess
from pathlib import Path

import pytest
from conftest import BUILD, ROOT, code_blocks, hebbly, links_a_program, write_model


def test_json_is_one_object_and_nothing_else():
    report = json.loads(
        hebbly("run", "lateral", "--agents", 3, "--set", "length=64", "--json").stdout
    )
    assert (report["steps"], report["agents"], report["synapses"]) == (64, 3, 128 * (64 + 128))
    assert set(report["seconds"]) == {"compile", "build", "simulate"}
    assert Path("lateral.h5").exists()


def test_the_summary_has_the_device_and_each_day():
    text = hebbly(
        "run", "pattern-separation", "--agents", 4, "--set", "days=2", "--sweep", "r_alpha=1,2"
    ).stdout
    assert re.search(r"device: (cpu|cuda)", text)
    assert re.findall(r"r_alpha = (\d)\n +day +active +similarity +value_gap", text) == ["1", "2"]
    assert re.findall(r"^ +(\d) +0\.\d+ ± 0\.\d+", text, re.MULTILINE) == list("012012")


def test_check_prints_the_plan_and_writes_nothing():
    text = hebbly("check", "lateral", "--device", "cpu").stdout
    assert "W: deferred: its rule factors" in text
    assert "memory: " in text
    assert "output: 640 B" in text
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["laterl"], 'Did you mean "lateral"?'),
        (["lateral", "--agents", "0"], "--agents"),
        (["lateral", "--agents", "-1"], "--agents"),
        (["lateral", "--seed", "1e3"], "--seed"),
        (["lateral", "--device", "gpu"], "cuda"),
        (["lateral", "--set", "eta"], "NAME=VALUE"),
        (["lateral", "--set", "units=1e6"], "too large"),
        (["lateral", "--sweep", "eta=1,"], "a value is missing"),
        (["lateral", "--out", "missing/result.h5"], "Make the directory"),
        (["lateral", "--out", "/dev/null", "--force"], "not a plain file"),
    ],
)
def test_a_mistake_has_status_2_and_leaves_nothing(arguments, cause):
    done = hebbly("run", *arguments, status=2)
    assert cause in done.stderr
    assert done.stdout == ""
    assert not list(Path().glob("*.h5*"))


def test_cuda_without_a_gpu_is_an_error():
    hidden = {**os.environ, "CUDA_VISIBLE_DEVICES": ""}
    assert (
        "there is no GPU"
        in hebbly("run", "lateral", "--device", "cuda", status=2, env=hidden).stderr
    )


def test_a_file_is_replaced_only_with_force_and_only_by_a_run_that_starts():
    Path("lateral.h5").write_text("precious")
    assert "--force" in hebbly("run", "lateral", status=2).stderr
    hebbly("run", "lateral", "--force", "--set", "units=1e6", status=2)
    assert Path("lateral.h5").read_text() == "precious"
    hebbly("run", "lateral", "--force")
    assert Path("lateral.h5").read_bytes().startswith(b"\x89HDF")
    assert (
        "own inputs"
        in hebbly("run", write_model(), "--out", "model.json", "--force", status=2).stderr
    )


def test_divergence_has_status_1_and_names_the_condition():
    done = hebbly("run", "lateral", "--sweep", "tau=10 ms,0.01 ms", status=1)
    assert re.search(r"is not finite in agent 0, tau = 1e-05, at t = 0\.0\d+ s", done.stderr)


@pytest.mark.parametrize("page", ["model-format", "spiking"])
def test_the_manuals_model_runs(page):
    Path("model.json").write_text(code_blocks(f"docs/{page}.md", "jsonc")[0])
    assert "wrote model.h5" in hebbly("run", "model.json").stdout


@links_a_program
def test_the_manuals_cpp_example_runs():
    Path("main.cpp").write_text(code_blocks("docs/cpp-api.md", "cpp")[0])
    library = BUILD / "lib"
    compiler = os.environ.get("CXX", "c++")
    linking = [f"-L{library}", f"-Wl,-rpath,{library}", "-lhebbly"]
    subprocess.run([compiler, "-std=c++23", f"-I{ROOT}/include", "main.cpp", *linking], check=True)
    printed = subprocess.run(["./a.out"], check=True, capture_output=True, text=True).stdout
    assert 0 < float(printed) < 1
