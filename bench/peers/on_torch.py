"""PyTorch, by BLAS or by its compiler. On a GPU, a pattern's steps replay as a CUDA graph."""

from functools import partial

import torch

from peers import Floats, Form, Simulation
from peers.arrays import RATES, Array, State, initial_state, make_step
from workloads import HOLD, NOISE, Case


def simulation(
    case: Case, style: str, device: str, weights: Floats, inputs: Floats | None
) -> Simulation:
    functions = torch.nn.functional
    step = make_step(
        case.is_lateral, style, functions.softplus if case.network == "softplus" else functions.relu
    )
    initial = initial_state(case, style, weights)
    state = tuple(torch.tensor(array, device=device) for array in initial)
    shown = torch.zeros(HOLD, *state[-1].shape, device=device)

    def step_in_place(state: State, x: Array) -> None:
        for old, new in zip(state, step(state, x), strict=True):
            if new is not old:
                old.copy_(new)

    torch.compiler.reset()
    one_step = step_in_place if style == "in place" else torch.compile(step_in_place, dynamic=False)

    def show_pattern() -> None:
        if inputs is None:
            shown.normal_(0, NOISE).add_(torch.randn_like(shown[0]))
        for x in shown:
            one_step(state, x)

    show_pattern()
    replay = show_pattern
    if device == "cuda":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            show_pattern()
        replay = graph.replay
    for tensor, array in zip(state, initial, strict=True):
        tensor.copy_(torch.from_numpy(array))

    def advance(patterns: int) -> None:
        for number in range(patterns):
            if inputs is not None:
                shown.copy_(torch.from_numpy(inputs[number]))
            replay()
        if device == "cuda":
            torch.cuda.synchronize()

    return Simulation(advance, lambda: state[RATES].cpu().numpy())


def forms(case: Case, device: str, cores: int) -> dict[str, Form]:
    torch.set_num_threads(cores)
    torch.set_grad_enabled(False)
    return {
        style: partial(simulation, case, style, device) for style in ("in place", "sum", "lagged")
    }
