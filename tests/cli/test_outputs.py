"""A finished result is never lost and never stale, whatever signals and launchers do."""

import json
import os
import signal
import subprocess
import time
from pathlib import Path

import h5py
import pytest
from conftest import COMMAND, get_error_message, hebbly, hebbly_json, write_model

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-n", "2"]


def read_value(path="model.h5"):
    with h5py.File(path, locking=False) as result:
        return result["x/value"][0, -1]


def write_counter():
    return write_model(
        parameters={"count": 10, "gain": 1},
        data={"T": "data.csv"},
        state={"x": 0},
        step=["x += T[0] / gain + 0 * normal()"],
        protocol=[{"name": "run", "steps": "count"}],
        record={"x": {"of": "x", "at": "end"}},
    )


@pytest.fixture(autouse=True)
def write_data(scratch_directory):
    Path("data.csv").write_text("1\n2\n")


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.002)


def start_run(*options):
    command = [COMMAND, "run", "model.json", *options]
    return subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def test_resume_accepts_only_the_result_of_the_same_inputs():
    hebbly("run", write_counter(), "--resume")
    assert "already complete" in hebbly_json("run", "model.json", "--resume")["notes"][0]
    assert "--save-state" in get_error_message(
        "run", "model.json", "--resume", "--save-state=state.h5"
    )
    Path("data.csv").write_text("7\n8\n")
    assert "differs in: data" in get_error_message("run", "model.json", "--resume")
    assert read_value() == 10


def test_resume_notices_another_loaded_state_and_a_missing_saved_one():
    write_counter()
    options = ["--resume", "--load-state=first.h5", "--save-state=second.h5"]
    hebbly("run", "model.json", "--out=other.h5", "--save-state=first.h5")
    hebbly("run", "model.json", *options)
    hebbly("run", "model.json", *options)
    Path("second.h5").unlink()
    assert "second.h5 is not its saved state" in get_error_message("run", "model.json", *options)
    hebbly(
        "run", "model.json", "--out=other.h5", "--save-state=first.h5", "--force", "--set=gain=2"
    )
    assert "differs in: --load-state" in get_error_message("run", "model.json", *options)


def test_a_second_copy_of_a_job_is_refused_and_repeated_sigterms_leave_a_checkpoint():
    options = ["--resume", "--set=count=1e11"]
    write_counter()
    with start_run(*options) as process:
        wait_until(Path("model.h5").exists)
        message = get_error_message("run", "model.json", *options)
        while process.poll() is None:
            process.send_signal(signal.SIGTERM)
            time.sleep(0.001)
    assert "another run is writing" in message
    assert process.returncode == 1
    assert Path("model.h5.checkpoint/0.state").exists()
    assert not Path("model.h5.lock").exists()


def test_force_keeps_the_old_result_until_a_run_has_succeeded():
    hebbly("run", write_counter())
    with start_run("--force", "--set=count=1e11") as process:
        wait_until(Path("model.h5.replaced-1").exists)
        process.send_signal(signal.SIGTERM)
        assert "model.h5.replaced-1" in process.communicate()[1]
    hebbly("run", "model.json", "--force", "--set=gain=0", status=1)
    assert read_value("model.h5.replaced-1") == 10
    hebbly("run", "model.json", "--force", "--set=gain=2")
    assert read_value() == 5
    assert [path.name for path in Path().glob("model.h5*")] == ["model.h5"]


def test_sigterm_stops_a_costly_phase_that_follows_a_cheap_one():
    write_model(
        populations={"a": {"size": 1500, "state": {"x": 0, "y": 0}}},
        projections={"W": {"from": "a", "to": "a", "weight": 0}},
        state={"idle": 0},
        step=["a.x = normal()", "a.y = W @ a.x", "W = clip(W + 1e-3 * post.x * pre.x, -1, 1)"],
        protocol=[
            {"name": "rest", "steps": 2e6, "step": ["idle += 1"]},
            {"name": "train", "steps": 2e6},
        ],
    )
    with start_run("--checkpoint-every=1000s", "--device=cpu") as process:
        wait_until(Path("model.h5").exists)
        time.sleep(1)
        process.send_signal(signal.SIGTERM)
        process.wait()
    # Sized by the cheap phase alone, the segment would have had hundreds of thousands of steps.
    with h5py.File("model.h5") as result:
        assert result["agents/steps_done"][0] < 2e6 + 50_000


def test_a_write_error_is_named():
    Path("model.h5.checkpoint/0.draft").mkdir(parents=True)
    message = hebbly("run", write_counter(), "--resume", status=1).stderr
    assert "cannot be written: Is a directory" in message


def test_an_error_on_the_first_rank_ends_all_ranks():
    hebbly("run", write_counter())
    command = [*MPIRUN, COMMAND, "run", "model.json"]
    process = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert process.returncode != 0
    assert "the file exists" in process.stderr


def test_ranks_divide_the_cores_of_their_affinity_mask():
    cores = sorted(os.sched_getaffinity(0))[:2]
    task = [COMMAND, "run", write_counter(), "--agents=2", "--json"]
    command = ["taskset", "-c", ",".join(map(str, cores)), *MPIRUN, *task]
    assert "(1 thread," in json.loads(subprocess.check_output(command))["device"]


def test_a_command_in_an_interactive_slurm_shell_is_a_run_of_its_own():
    environment = os.environ | {"SLURM_STEP_NUM_TASKS": "2", "SLURM_PTY_PORT": "1"}
    hebbly("run", write_counter(), env=environment)
    assert read_value() == 10


def test_the_summary_counts_the_agents_that_it_averages():
    write_model(state={"x": 0}, step=["x = agent == 1 ? log(0) : 1"], record={"x": {"of": "x"}})
    assert "over 2 agents" in hebbly("run", "model.json", "--agents=3", status=1).stdout
