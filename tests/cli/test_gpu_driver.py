"""The choice of a device and the use of the CUDA driver, against tests/mock_driver."""

import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import h5py
import pytest
from conftest import BUILD, COMMAND, PACKAGES, get_error_message, hebbly, hebbly_json, write_model

MOCK_DIRECTORY = BUILD / "lib" / "mock_driver"
pytestmark = pytest.mark.skipif(not MOCK_DIRECTORY.exists(), reason="the build has no CUDA")

SMALL_RUN = ["lateral", "--set=inputs=4", "--set=units=8", "--set=length=16"]
LARGE_RUN = ["lateral", "--agents=64", "--set=length=100000"]


@pytest.fixture(autouse=True)
def configure_gpu(monkeypatch, tmp_path_factory, scratch_directory):
    monkeypatch.setenv("LD_LIBRARY_PATH", str(MOCK_DIRECTORY), prepend=":")
    monkeypatch.setenv("HEBBLY_CACHE", str(tmp_path_factory.getbasetemp() / "kernels"))

    def configure(**settings):
        for name, value in settings.items():
            monkeypatch.setenv(f"MOCK_GPU_{name.upper()}", str(value))

    configure(log=Path("driver.log").absolute())
    Path("driver.log").touch()
    yield configure
    assert not read_log("no-context")


def read_log(event):
    lines = (line.partition(" ") for line in Path("driver.log").read_text().splitlines())
    return [argument for name, _, argument in lines if name == event]


def run_python(script):
    environment = os.environ | {"PYTHONPATH": str(PACKAGES)}
    subprocess.run([sys.executable, "-c", script], check=True, env=environment)


def write_costly_model():
    """It is estimated to need a GPU, but its costly branch is never taken."""
    costly_loop = {"repeat": 100, "do": ["p.x = tanh(p.x)"]}
    return write_model(
        populations={"p": {"size": 2000, "state": {"x": 0}}},
        state={"count": 0},
        step=["count += 1", {"if": "count < 0", "do": [costly_loop]}],
        protocol=[{"name": "run", "steps": 1_000_000}],
        record={"count": {"of": "count", "at": "end"}},
    )


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"capability": 30}, "does not support a GPU as old as sm_30"),
        ({"failing_call": "cuModuleLoadData"}, "device kernel image is invalid"),
        ({"failing_call": "cuDevicePrimaryCtxRetain"}, "opening the GPU: out of memory"),
        ({"free_bytes": 1000}, "memory"),
    ],
)
def test_an_unusable_gpu_gives_the_cpu_under_auto_and_an_error_under_cuda(
    configure_gpu, settings, cause
):
    configure_gpu(**settings)
    report = hebbly_json("run", write_costly_model())
    assert report["device"].startswith("cpu")
    assert cause in report["notes"][0]
    with h5py.File("model.h5") as result:
        assert result["count/value"][0, 0] == 1_000_000
    assert cause in get_error_message("run", "model.json", "--device=cuda", "--force")


def test_memory_that_another_process_takes_while_compiling_gives_the_cpu(configure_gpu):
    configure_gpu(failing_call="cuMemAlloc")
    report = hebbly_json("run", write_costly_model())
    assert report["device"].startswith("cpu")
    assert "allocating memory: out of memory" in report["notes"][0]


def test_without_nvrtc_auto_takes_the_cpu_and_cuda_names_the_cause(configure_gpu):
    shutil.copytree(BUILD / "lib", "lib", ignore=shutil.ignore_patterns("*nvrtc*", "*.a"))
    Path("bin").mkdir()
    command = [shutil.copy(COMMAND, "bin"), "check", *LARGE_RUN]
    assert "NVRTC is not available" in subprocess.check_output(command, text=True)
    forced = subprocess.run([*command, "--device=cuda"], capture_output=True, text=True)
    assert forced.returncode == 2
    assert "NVRTC is not available" in forced.stderr
    assert "hebbly[cuda13]" in forced.stderr
    for driver_version, capability in [(12080, 90), (13000, 70)]:
        configure_gpu(driver_version=driver_version, capability=capability)
        assert "hebbly[cuda12]" in subprocess.check_output(command, text=True)


@pytest.mark.parametrize(("capability", "image"), [(89, "cubin"), (990, "ptx")])
def test_a_gpu_newer_than_nvrtc_gets_ptx(configure_gpu, capability, image):
    configure_gpu(capability=capability)
    assert hebbly_json("run", *SMALL_RUN, "--device=cuda")["schedule"] == "resident"
    assert set(read_log("module")) == {image}


def test_auto_chooses_by_the_size_of_the_whole_run_alone():
    def get_device(*arguments):
        return hebbly_json("check", *arguments)["device"].split()[0]

    assert get_device(*SMALL_RUN) == "cpu"
    assert get_device("lateral", "--set=length=100000") == "cpu"
    assert get_device(*SMALL_RUN[:3], "--set=length=1e9") == "cpu"  # each step is faster there
    assert not read_log("init")
    assert get_device(*LARGE_RUN) == get_device(*LARGE_RUN, "--threads=512") == "cuda"
    assert get_device("pattern-separation", "--agents=256") == "cuda"


def interrupt_run(*arguments):
    command = [COMMAND, "run", *arguments, "--checkpoint-every=1000s"]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None and not Path("model.h5").exists():
            pass
        process.send_signal(signal.SIGTERM)
    assert Path("model.h5.checkpoint").exists()


def test_a_run_resumed_under_auto_keeps_the_cpu():
    interrupt_run(write_costly_model(), "--agents=8", "--device=cpu")
    report = hebbly_json("run", "model.json", "--agents=8", "--resume")
    assert report["complete"]
    assert report["device"].startswith("cpu")


def test_a_run_resumed_under_auto_requires_its_gpu(configure_gpu):
    model = write_model(state={"x": 0}, step=["x += 1"], protocol=[{"name": "run", "steps": 1e10}])
    interrupt_run(model, "--device=cuda")
    configure_gpu(count=0)
    assert "the checkpoint was written on a GPU" in get_error_message("run", model, "--resume")
    configure_gpu(count=1)
    assert hebbly_json("run", model, "--resume")["device"].startswith("cuda")


def test_a_gpu_is_selected_by_its_index(configure_gpu):
    configure_gpu(count=3)
    assert "Mock 2" in hebbly_json("check", *SMALL_RUN, "--device=cuda:2")["device"]
    assert "the driver shows 3" in get_error_message("check", *SMALL_RUN, "--device=cuda:3")
    for malformed in ("cuda:", "cuda:-1", "cuda:1x", "cuda:99999999999"):
        assert "unknown device" in get_error_message("check", *SMALL_RUN, f"--device={malformed}")
    run_python("import hebbly; hebbly.run('lateral', parameters={'length': 1}, device='cuda:1')")
    assert read_log("context") == ["2", "1"]


@pytest.mark.parametrize(
    ("rank_variable", "count_variable", "count"),
    [
        ("OMPI_COMM_WORLD_LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_SIZE", "8"),
        ("MPI_LOCALRANKID", "MPI_LOCALNRANKS", "8"),
        ("SLURM_LOCALID", "SLURM_STEP_TASKS_PER_NODE", "8(x2),7"),
    ],
)
def test_tasks_take_gpus_in_turn_and_divide_their_memory(
    configure_gpu, monkeypatch, rank_variable, count_variable, count
):
    configure_gpu(count=2, free_bytes=40_000_000)
    monkeypatch.setenv(rank_variable, "5")
    monkeypatch.setenv(count_variable, count)
    report = hebbly_json("run", *SMALL_RUN, "--agents=20000", "--device=cuda", "--alone")
    assert "Mock 1" in report["device"]
    assert 40e6 / 8 < report["memory_bytes"] <= 0.9 * 40e6 / 4


def test_all_ranks_take_the_cpu_if_one_has_no_gpu():
    launcher = ["mpirun", "--allow-run-as-root", "--oversubscribe"]
    task = [COMMAND, "run", write_costly_model(), "--agents=2", "--json"]
    command = [*launcher, "-n", "1", *task, ":", "-n", "1", "env", "MOCK_GPU_COUNT=0", *task]
    report = json.loads(subprocess.check_output(command))
    assert report["device"].startswith("cpu")
    assert "the GPU of rank 1 cannot be used" in " ".join(report["notes"])


def test_any_thread_can_drive_a_simulation_and_the_callers_context_is_kept():
    run_python("""
import ctypes, concurrent.futures, hebbly
driver = ctypes.CDLL("libcuda.so.1")
driver.cuCtxPushCurrent_v2(ctypes.c_void_p(1234))
options = {"parameters": {"inputs": 4, "units": 8}, "device": "cuda"}
assert hebbly.Simulation("lateral", **options).finish().tree().schedule == "resident"
simulation = hebbly.Simulation("lateral", schedule="streaming", **options)
with concurrent.futures.ThreadPoolExecutor(1) as pool:
    pool.submit(simulation.advance, 100).result()
    pool.submit(simulation.read, "W").result()
    pool.submit(simulation.finish).result()
del simulation
context = ctypes.c_void_p()
driver.cuCtxGetCurrent(ctypes.byref(context))
assert context.value == 1234
""")


def test_the_plan_follows_what_the_driver_reports(configure_gpu):
    def check_model(*arguments):
        return hebbly_json("check", *arguments, "--device=cuda")

    cluster_model = ["lateral", "--set=inputs=70", "--set=units=330"]
    kernel = check_model(*cluster_model)["kernels"][0]
    assert (kernel["name"], kernel["registers"]) == ("resident", 77)
    assert kernel["blocks_per_agent"] > 1
    configure_gpu(cluster_limit=1, multiprocessors=11, local_bytes=8)
    resident = ["--schedule=resident", "--device=cuda"]
    assert "does not fit on one multiprocessor" in get_error_message(
        "check", *cluster_model, *resident
    )
    assert "8 bytes a thread beyond its registers" in hebbly("check", *SMALL_RUN, *resident).stdout
    kernels = check_model("cuba", "--set=units=20000", "--schedule=streaming")["kernels"]
    blocks = {kernel["name"]: kernel["blocks_per_agent"] for kernel in kernels}
    assert blocks["persistent"] == 20  # two for each multiprocessor, less a margin of 1 in 11


def test_a_watchdog_limits_the_blocks_and_steps_of_a_launch(configure_gpu):
    configure_gpu(watchdog=1, multiprocessors=2)
    hebbly("run", *SMALL_RUN[:3], "--set=length=2560", "--agents=19", "--device=cuda")
    assert read_log("launch").count("8") == 2 * read_log("launch").count("3") >= 20


def test_dlpack_arrays_on_the_gpu_are_not_copied_to_the_host():
    """A record of one run is the table of the next. The mock's kernels leave both at 0."""
    run_python(
        """
import gc, hebbly, numpy as np
from pathlib import Path
model = {
    "format": 1, "dt": "1 ms", "populations": {"p": {"size": 100, "state": {"x": 0}}},
    "step": ["p.x = inputs[agent, step]"], "protocol": [{"name": "run", "steps": 500}],
    "record": {"x": {"of": "p.x"}},
}
compiled = hebbly.compile(model, data={"inputs": np.zeros((2, 500, 100))}, agents=2, device="cuda")
record = compiled.compute_records(["x"])["x"]
assert record.__dlpack_device__() == (2, 0)
Path("driver.log").write_text("")
second = compiled.compute_records(["x"], data={"inputs": record})["x"]
assert compiled.plan_count == 1
del compiled
gc.collect()
assert second.__dlpack__() is not None
"""
    )
    assert read_log("synchronize")
    assert max(map(int, read_log("upload") + read_log("download"))) < 2000
