"""One learner balances 32 poles at once, by a three-factor rule (pip install gymnasium)."""

import gymnasium
import numpy as np

import hebbly

ENVIRONMENTS, STEPS = 32, 3000

# Each sample of the batch sees one environment and has its own eligibility trace. All samples share
# the weights. A row of `seen` has the observation, and `fell` is 1 where the pole has just fallen.
model = (
    hebbly.Model(dt="20 ms", state={"action": 0})
    .parameters(eta=3, decay=0.95)
    .population("input", 4, {"x": 0, "trace": 0})
    .population("push", 1, {"probability": 0, "reward": 0})
    .projection("W", "input", "push", weight=0)
    .step(
        "push.reward = -fell[sample]",
        "W += eta * batch_mean(post.reward * pre.trace)",
        "input.x = seen[sample] / spread",
        "push.probability = sigmoid(W @ input.x)",
        "action = uniform() < push.probability[0]",
        "input.trace = decay * (1 - fell[sample]) * input.trace"
        " + (action - push.probability[0]) * input.x",
    )
    .phase("learning", steps=STEPS, batch=ENVIRONMENTS)
) | {
    "data": {
        "seen": {"rows": ENVIRONMENTS, "columns": 4, "value": 0},
        "fell": {"rows": ENVIRONMENTS, "columns": 1, "value": 0},
        "spread": [2.4, 1, 0.2, 1],
    }
}

environments = gymnasium.make_vec("CartPole-v1", ENVIRONMENTS)
observations, _ = environments.reset(seed=0)
simulation = hebbly.Simulation(model)
falls = []
for _ in range(STEPS - 1):  # after the last step, the batch no longer exists
    simulation["seen"] = observations
    simulation.advance()
    actions = simulation.read_samples("action")[0].astype(int)
    observations, _, has_fallen, _, _ = environments.step(actions)
    simulation["fell"] = has_fallen[:, None]
    falls.append(has_fallen.mean())
print(
    "falls in 1,000 steps, at first and at last:",
    *(1000 * np.mean(part) for part in (falls[:50], falls[-500:])),
)
