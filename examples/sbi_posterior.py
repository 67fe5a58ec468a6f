"""Infers a neuron's time constant and gain from its noisy response, with sbi (pip install sbi)."""

import torch
from sbi.inference import NPE
from sbi.neural_nets import MDNConfig
from sbi.utils import BoxUniform

import hebbly

model = (
    hebbly.Model(dt="1 ms", state={"r": 0})
    .parameters(tau="20 ms", gain=1)
    .step("r += dt / tau * (gain - r)")
    .phase("response", duration="100 ms")
    .record("r", "r + 0.03 * normal()", every="10 ms")
)
# Inference needs independent noise in each sample.
compiled = hebbly.compile(model, free={"tau": (0.005, 0.05), "gain": (0.5, 2)}, independent=True)
prior = BoxUniform(torch.tensor([0.005, 0.5]), torch.tensor([0.05, 2.0]))


def simulate(theta: torch.Tensor, seed: int) -> torch.Tensor:
    result = compiled({"tau": theta[:, 0], "gain": theta[:, 1]}, seed=seed)
    return torch.from_dlpack(result.read("r")).float()


torch.manual_seed(0)
theta = prior.sample((2000,))
inference = NPE(prior, MDNConfig(), show_progress_bars=False)
inference.append_simulations(theta, simulate(theta, seed=0)).train()

observed = simulate(torch.tensor([[0.03, 1.5]]), seed=1)
samples = inference.build_posterior().sample((1000,), x=observed, show_progress_bars=False)
print("\nposterior means of tau and gain:", *samples.mean(0).tolist())
