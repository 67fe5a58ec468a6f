"""Tunes Oja's rule with Optuna (pip install optuna), with 16 trials in each run."""

import optuna

import hebbly

# The weights should follow a rotating principal component. A low rate lags, and a high one jitters.
model = (
    hebbly.Model(dt="1 ms", state={"source": 0})
    .parameters(eta=0.01)
    .population("input", 2, {"x": 0, "axis": 0})
    .population("cell", 1, {"y": 0})
    .projection("W", "input", "cell", weight="pre(index) == 0", use="oja", with_={"rate": "eta"})
    .step(
        "source = normal()",
        "input.axis = cos(t / 1 s - index * pi / 2)",
        "input.x = source * input.axis + 0.3 * normal()",
        "cell.y = W @ input.x",
        "W",
    )
    .phase("learning", duration="3 s")
    .record("error", "sum((W - pre.axis)^2)", at="end", mean=True)
)
BOUNDS = (1e-4, 0.2)
compiled = hebbly.compile(model, free={"eta": BOUNDS}, agents=8)

optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0, constant_liar=True))
for _ in range(4):
    trials = [study.ask() for _ in range(16)]
    rates = [trial.suggest_float("eta", *BOUNDS, log=True) for trial in trials]
    errors = compiled({"eta": rates}).read("error").reshape(len(trials), -1).mean(1)
    for trial, error in zip(trials, errors, strict=True):
        study.tell(trial, error)
print("best learning rate and error:", study.best_params["eta"], study.best_value)
