"""The library's public surface, and the compiler's plans as the command shows them."""

import json
import os
import re
import subprocess
from pathlib import Path

import h5py
from conftest import BUILD, ROOT, get_error_message, hebbly, links_a_program

# Every header that docs/cpp-api.md of release 0.1 names, with a name that it promises.
RELEASED_HEADERS = {
    "hebbly": "Report",
    "model/load": "load_model",
    "model/layered": "write_layered_model",
    "run/run": "RunOptions",
    "run/simulation": "Simulation",
    "run/team": "join_launched_team",
    "run/throughput": "measure_throughput",
    "io/result": "Result",
    "study/study": "reproduce",
    "recording/recording": "read_recording",
    "fit/compare": "compare",
    "fit/fit": "fit",
    "analysis/analyse": "analyse",
    "analysis/summary": "summarise",
    "analysis/mbtdr": "search_mbtdr",
    "analysis/decoding": "Decoder",
    "analysis/trials": "decode_time",
    "analysis/embedding": "tsne",
    "analysis/statistics": "permutation_test",
    "analysis/reactivation": "predict_sign_of_change",
    "analysis/measures": "auroc",
}


@links_a_program
def test_the_library_exports_few_symbols_and_has_a_soname():
    library = BUILD / "lib" / "libhebbly.so"
    symbols = subprocess.check_output(["nm", "-DC", "--defined-only", library], text=True)
    assert "hebbly::load_model" in symbols
    assert len(symbols.splitlines()) < 200
    assert re.search(
        r"SONAME +libhebbly\.so\.\d", subprocess.check_output(["objdump", "-p", library], text=True)
    )


def test_public_headers_include_only_each_other_and_the_standard_library():
    directory = ROOT / "include" / "hebbly"
    for header in directory.iterdir():
        for name in re.findall(r"#include (\S+)", header.read_text()):
            assert re.fullmatch(r"<\w+>", name) or (directory / name.strip('"')).is_file(), header


@links_a_program
def test_the_released_include_paths_work_in_a_checkout_and_when_installed():
    Path("main.cpp").write_text(
        "".join(
            f'#include "engine/{header}.hpp"\nusing hebbly::{name};\n'
            for header, name in RELEASED_HEADERS.items()
        )
        + "int main() { return auroc({2, 3}, {0, 1}) != 1; }\n"
    )
    subprocess.run(["cmake", "--install", BUILD, "--prefix", "prefix"], check=True)
    compiler = [os.environ.get("CXX", "c++"), "-std=c++23", "main.cpp"]
    installed = ["-Iprefix/include", "-Iprefix/include/hebbly/v0.1"]
    subprocess.run([*compiler, *installed, "-fsyntax-only"], check=True)
    linked = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lhebbly"]
    subprocess.run([*compiler, f"-I{ROOT}", *linked], check=True)
    subprocess.run(["./a.out"], check=True)


def test_a_plan_is_dumped_at_the_end_or_after_a_pass():
    options = ["check", "lateral", "--device=cpu", "--schedule=deferred"]
    assert re.search(r"W_v\d+ \+= outer\(", hebbly(*options, "--dump-plan").stdout)
    lowered = hebbly(*options, "--dump-plan-after=lower_model").stdout
    assert "# factored" in lowered
    assert "outer(" not in lowered
    assert "Give one of: lower_model, " in get_error_message(*options, "--dump-plan-after=inline")


def test_a_result_stores_the_schedule_config_of_each_size():
    hebbly("run", "lateral", "--device=cpu", "--sweep=units=8,600", "--set=length=10", "--out=a.h5")
    with h5py.File("a.h5") as result:
        small, large = json.loads(result.attrs["schedule_config"])
    assert small["by_source"] == {}
    assert large["by_source"]["W"]["deferred_terms"] == 1


def test_an_abbreviation_does_not_end_a_listed_description():
    assert not re.search(r"(et al|Fig)$", hebbly("list").stdout, re.M)
