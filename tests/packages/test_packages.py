"""Each way of installing, into a new environment outside the checkout."""

import os
import subprocess
import venv
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
MAIN_JOB = """
import ctypes
ctypes.CDLL("libstdc++.so.6", ctypes.RTLD_GLOBAL)  # as PyTorch does
import hebbly
try:
    hebbly.run("laterl")
    raise SystemExit("nothing was refused")
except hebbly.UserError as error:
    assert "lateral" in str(error)
result = hebbly.run("pattern-separation", agents=4)
assert 0 < result["similarity"].mean() < 1
model = hebbly.Model(dt="1 ms").parameters(x=0).phase("run", steps=1)
model.record("y", "(x - 1)^2", at="end")
search = hebbly.search(model, minimize="y", free={"x": (0, 3)}, generations=30, progress=False)
assert abs(search.best["x"] - 1) < 0.1
"""


@pytest.fixture(autouse=True)
def enter_scratch_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def wheel():
    [path] = ROOT.glob("dist/*.whl")  # from `make wheel`, which builds it from the sdist
    return path


def run(*arguments, **environment):
    return subprocess.run(
        arguments,
        check=True,
        text=True,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | environment,
    ).stdout


def install(*arguments, **environment):
    venv.create("env", with_pip=True)
    run("env/bin/pip", "install", "-q", *arguments, **environment)


def run_main_job(**environment):
    run("env/bin/python", "-c", MAIN_JOB, **environment)
    run("env/bin/hebbly", "run", "pattern-separation", "--agents=4", **environment)
    assert subprocess.run(["env/bin/hebbly", "run", "laterl"]).returncode == 2
    run("env/bin/hebbly", "plot", "pattern-separation.h5", **environment)
    assert Path("pattern-separation.png").stat().st_size > 10_000


def test_the_wheel_runs_the_main_job_without_a_compiler_and_on_old_processors(wheel):
    install("--only-binary=:all:", wheel, PATH="")
    run_main_job(PATH="")
    small = "import hebbly; assert hebbly.run('lateral', parameters={'units': 20})"
    run("qemu-x86_64", "-cpu", "Haswell", "env/bin/python", "-c", small)
    # With no AVX at all, NumPy's own wheel does not start.
    [command] = Path().glob("env/lib/*/site-packages/hebbly/bin/hebbly")
    run("qemu-x86_64", "-cpu", "Nehalem", command, "run", "lateral", "--set=units=20")
    external = {
        line.split()[0].split(".")[0]
        for line in run("ldd", command).splitlines()
        if "=> /lib" in line
    }
    glibc = {"libc", "libdl", "libm", "libpthread", "libresolv"}
    assert external <= glibc | {"libgcc_s", "libstdc++", "libz"}


def test_the_wheel_has_its_licenses_and_none_of_the_dependencies_of_curl(wheel):
    assert "-cp310-abi3-manylinux" in wheel.name
    with zipfile.ZipFile(wheel) as archive:
        names = archive.namelist()
    licenses = " ".join(name for name in names if "/licenses/" in name)
    for component in (
        "hdf5",
        "matio",
        "pagmo",
        "eigen",
        "gomp",
        "nanobind",
        "LGPL-3",
        "Apache-2.0",
    ):
        assert component in licenses
    for library in ("gnutls", "nettle", "gmp", "idn2", "rtmp", "unistring", "krb5"):
        assert not any(library in name for name in names)


@pytest.mark.parametrize("major", [12, 13])
def test_each_extra_brings_an_nvrtc_that_compiles_a_model(wheel, major):
    install(f"{wheel}[cuda{major}]")
    [modules] = Path().glob("env/lib/*/site-packages/hebbly/lib")
    for library in ("nvrtc", "cublas"):
        # `ldd -r` also resolves every function that the module calls.
        dependencies = run("ldd", "-r", modules / f"libhebbly_{library}{major}.so")
        assert "undefined symbol" not in dependencies
        assert f"lib{library}.so.{major} => {modules.absolute()}/../../nvidia" in dependencies
    (modules / f"libhebbly_nvrtc{12 + 13 - major}.so").unlink()  # this machine may have a toolkit
    run("env/bin/hebbly", "check", "pattern-separation", "--gpu=sm_90", HEBBLY_CACHE="kernels")
    assert list(Path("kernels").iterdir())


def test_a_git_url_runs_the_main_job():
    install(f"git+{ROOT.as_uri()}")
    run_main_job()
