"""Past each limit that the manual states, the get_error_message needs little memory and time."""

import resource
from pathlib import Path

import pytest
from conftest import SANITIZED, hebbly, write_model

CELLS = {"p": {"size": 4, "state": {"x": 0, "spike": False}}}
WIDE = {"p": {"size": 10**6, "state": {"x": 0}}}


def capped():
    resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
    if not SANITIZED:
        resource.setrlimit(resource.RLIMIT_DATA, (1 << 30, 1 << 30))


def get_error_message(*arguments):
    return hebbly(*arguments, status=2, preexec_fn=capped).stderr


def nested(depth):
    return [{"if": "s > 0", "do": nested(depth - 1)}] if depth else ["s = 1"]


def phase(**keys):
    return {"protocol": [{"name": "run", "steps": 1, **keys}]}


def projection(populations, **keys):
    joined = {"W": {"from": "p", "to": "p", "weight": 1, **keys}}
    return {"populations": populations, "projections": joined}


def values(name, count):
    return f"--sweep={name}=" + ",".join(map(str, range(1, count + 1)))


def doubling(depth):
    return {"b0": ["s = 1"], **{f"b{k + 1}": [f"b{k}", f"b{k}"] for k in range(depth)}}


def chain(count):
    return {f"a{k}": f"a{k + 1} + 1" for k in range(count)} | {f"a{count}": 1}


PAST = {
    "file": ({"about": " " * (5 << 20)}, "4 MiB"),
    "nesting": ({"step": nested(40)}, "64"),
    "brackets": ({"step": ["s = " + "(" * 65 + "1" + ")" * 65]}, "64"),
    "operators": ({"step": ["s = " + "s + " * 257 + "1"]}, "256"),
    "definitions": ({"parameters": chain(600)}, "512"),
    "blocks": (
        {"blocks": {f"b{k}": [f"b{k + 1}"] for k in range(40)} | {"b40": []}, "step": ["b0"]},
        "32",
    ),
    "statements": ({"blocks": doubling(25), "step": ["b25"]}, "5000"),
    "names": ({"parameters": {f"a{k}": 1 for k in range(5001)}}, "5000"),
    "terms": (
        {
            "step": [
                "s = " + " + ".join(f"s * {100 * k + j}" for j in range(99)) for k in range(2000)
            ]
        },
        "200000",
    ),
    "units": ({"populations": {"p": {"size": 2**24 + 1}}}, "16777216"),
    "columns": ({"data": {"d": {"rows": 1, "columns": 2**24 + 1, "value": 0}}}, "16777216"),
    "rows": ({"data": {"d": {"rows": 10**9 + 1, "columns": 1, "value": 0}}}, "1000000000"),
    "passes": ({"step": [{"repeat": 10**9 + 1, "do": ["s += 1"]}]}, "1000000000"),
    "repeats": (phase(repeat=10**9 + 1), "1000000000"),
    "synapses": (projection(WIDE, connect={"probability": 0.5}), "4000000000"),
    "patch": ({"data": {"d": {"images": ["a.png"], "patch": 65, "rows": 1}}}, "64"),
    "samples": (phase(batch=2**20 + 1), "1048576"),
    "delay": (projection(CELLS, delay="100001 ms"), "100000"),
    "steps": (phase(steps=10**12 + 1), "1000000000000"),
    "result": (
        {"populations": WIDE, "record": {"x": {"of": "p.x"}}, **phase(steps=10**11)},
        "1 PiB",
    ),
}


@pytest.mark.parametrize("what", PAST)
def test_a_model_past_a_limit(what):
    sections, limit = PAST[what]
    message = get_error_message("run", write_model(state={"s": 0}, **sections), "--out=out.h5")
    assert f"limit of {limit}" in message
    assert not Path("out.h5").exists()


def test_options_past_a_limit():
    model = write_model(parameters={"n": 1, "a": 1}, populations={"p": {"size": "n"}})
    assert "10000000" in get_error_message("run", model, "--agents=10000001")
    assert "limit of 10000000" in get_error_message(
        "run", model, "--agents=100000", values("a", 101)
    )
    assert "limit of 1000 " in get_error_message("run", model, values("n", 1001))


def test_a_model_within_the_limits_that_no_memory_holds():
    assert "memory" in get_error_message("run", write_model(**projection(WIDE)))
