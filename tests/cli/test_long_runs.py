"""Real processes that are killed, and real MPI ranks, against one unbroken run."""

import os
import random
import signal
import subprocess
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from conftest import COMMAND, get_error_message, hebbly, write_model

pytestmark = pytest.mark.simulates_long

MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--mca", "btl", "self,vader", "-n"]


def learner(steps):
    model = write_model(
        parameters={"eta": 0.01},
        populations={
            "a": {"size": 200, "state": {"x": 0}},
            "b": {"size": 200, "state": {"y": 0, "spike": False}},
        },
        projections={"W": {"from": "a", "to": "b", "weight": "normal() / 14"}},
        step=[
            "a.x = normal()",
            "b.y = tanh(W @ a.x)",
            "b.spike = uniform() < 0.0001",
            "W += eta * (post.y * pre.x - W)",
        ],
        protocol=[{"name": "train", "steps": steps}, {"name": "test", "steps": 50}],
        record={
            "mean": {"of": "mean(b.y)", "every": "10 ms"},
            "y": {"of": "b.y", "during": "test"},
            "W": {"of": "W", "at": "end"},
            "spikes": {"of": "b.spike"},
        },
    )
    return ["run", model, "--device=cpu", "--threads=1"]


def contents(path):
    with h5py.File(path) as file:
        assert file.attrs["complete"] == 1
        events = zip(*(file["spikes"][key][:] for key in ("agent", "time", "unit")), strict=True)
        return {name: file[name]["value"][:] for name in ("mean", "y", "W")}, sorted(events)


def start(*words):
    return subprocess.Popen(words, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True)


def wait_for_checkpoint(process, rank=0):
    """Until one is written that holds agents, and that this process wrote."""
    state, since = Path(f"model.h5.checkpoint/{rank}.state"), time.time()
    while process.poll() is None:
        if state.exists() and state.stat().st_size > 100_000 and state.stat().st_mtime > since:
            return
        time.sleep(0.002)


def test_a_run_that_is_killed_at_any_moment_resumes_to_the_same_bits():
    run = [*learner(25_000), "--agents=3", "--memory=1600KB"]
    hebbly(*run, "--out=whole.h5")
    chance, kills = random.Random(1), 0
    while True:
        process = start(COMMAND, *run, "--checkpoint-every=1ms", "--resume")
        if kills % 3:
            wait_for_checkpoint(process)
        time.sleep(chance.uniform(0, 0.06))
        process.kill()
        errors = process.communicate()[1]
        if process.returncode == 0:
            break
        assert process.returncode == -signal.SIGKILL, errors
        kills += 1
    assert kills > 2
    np.testing.assert_equal(contents("model.h5"), contents("whole.h5"))
    assert not Path("model.h5.checkpoint").exists()


def test_sigterm_writes_a_checkpoint_that_only_the_same_run_takes():
    run = learner(500_000)
    hebbly(*run, "--out=whole.h5")
    process = start(COMMAND, *run, "--checkpoint-every=10min")
    while not Path("model.h5").exists():
        time.sleep(0.002)
    process.terminate()
    assert "--resume" in process.communicate()[1]
    assert Path("model.h5.checkpoint/0.state").stat().st_size > 200 * 200 * 4
    assert "--resume" in get_error_message(*run)
    assert "model" in get_error_message(*run, "--resume", "--set=eta=0.02")
    assert "seed" in get_error_message(*run, "--resume", "--seed=1")
    hebbly(*run, "--checkpoint-every=10min", "--resume")
    np.testing.assert_equal(contents("model.h5"), contents("whole.h5"))


def test_one_training_branches_into_conditions():
    run = [*learner(200), "--agents=2"]
    hebbly(*run, "--seed=4", "--out=whole.h5")
    hebbly(*run, "--seed=4", "--until=test", "--save-state=trained.h5", "--out=training.h5")
    hebbly(*run, "--load-state=trained.h5", "--from=test", "--sweep=eta=0.01,0")
    whole, branched = contents("whole.h5")[0]["W"], contents("model.h5")[0]["W"]
    assert branched[:2] == pytest.approx(whole, abs=1e-5)
    assert np.abs(branched[2:] - whole).max() > 0.01
    assert "agents" in get_error_message(
        *run[:-1], "--agents=3", "--load-state=trained.h5", "--force"
    )
    assert "train" in get_error_message(*run, "--from=trian", "--force")


@pytest.mark.parametrize("agents", [1, 4])
def test_three_ranks_give_the_agents_of_one(agents):
    run = [*learner(300), f"--agents={agents}", "--sweep=eta=0.01,0.02"]
    alone = hebbly(*run, "--out=whole.h5").stdout
    done = subprocess.run([*MPIRUN, "3", COMMAND, *run], capture_output=True, text=True, timeout=60)
    assert done.returncode == 0, done.stderr
    np.testing.assert_equal(contents("model.h5"), contents("whole.h5"))
    assert done.stdout.count("mean") == alone.count("mean")
    assert {path.name for path in Path().glob("model*")} == {"model.json", "model.h5"}
    again = subprocess.run([*MPIRUN, "3", COMMAND, *run], capture_output=True, timeout=60)
    assert again.returncode != 0
    assert b"--force" in again.stderr


def test_a_rank_that_dies_goes_on_from_its_checkpoint():
    run = [*learner(200_000), "--agents=2"]
    hebbly(*run, "--out=whole.h5")
    together = [*MPIRUN, "2", COMMAND, *run, "--checkpoint-every=10ms", "--resume"]
    launcher = start(*together)
    wait_for_checkpoint(launcher, rank=1)
    ranks = subprocess.check_output(["pgrep", "-P", str(launcher.pid)]).split()
    os.kill(int(ranks[-1]), signal.SIGKILL)
    launcher.communicate(timeout=60)
    assert launcher.returncode != 0
    assert Path("model.h5.checkpoint/1.state").stat().st_size > 100_000
    subprocess.run(together, check=True, timeout=60)
    np.testing.assert_equal(contents("model.h5"), contents("whole.h5"))
