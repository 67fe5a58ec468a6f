"""Times each model's default schedule against its rivals, such as a launch for each stage."""

import json
import tempfile
from functools import partial

from gpu_checks.runner import Check, CheckResult
from time_hebbly import Hebbly

MODELS = ["vogels-2011", "microcircuit"]


def tune_model(hebbly: Hebbly, model: str) -> CheckResult:
    with tempfile.TemporaryDirectory() as output_directory:
        options = [f"--device={hebbly.device}", f"--out={output_directory}/config.json"]
        process = hebbly.run_process(
            [hebbly.command, "tune", model, *options, "--seconds=0.1", "--json"]
        )
    if process.returncode != 0:
        return {"outcome": "failed", "detail": process.stderr}
    rows = json.loads(process.stdout)["rows"]
    default = next(row["seconds_per_step"] for row in rows if row["is_default"])
    fastest = min(row["seconds_per_step"] for row in rows)
    summary = f"{1e6 * default:.2f} us a step by default, and {1e6 * fastest:.2f} at best"
    return {"outcome": "passed", "summary": summary, "rows": rows}


def list_tuning_checks(hebbly: Hebbly) -> list[Check]:
    return [Check(f"tune {model}", partial(tune_model, hebbly, model)) for model in MODELS]
