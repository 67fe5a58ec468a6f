"""Times one agent's life in JAX for many agents, in each way that they can share the cores."""

import functools
import time
from collections.abc import Callable

import jax

from peers.arrays import Array


@functools.cache  # JAX refuses a second time
def configure(device: str, cores: int) -> None:
    jax.config.update("jax_platforms", device)
    jax.config.update("jax_num_cpu_devices", cores)
    jax.config.update("jax_default_matmul_precision", "float32")


def time_compiled(function: Array, *arguments: Array) -> tuple[float, float]:
    """Returns the seconds that a call takes without compiling, and the mean of its result."""
    compiled = function.lower(*arguments).compile()
    if jax.default_backend() != "cpu":  # the first call loads the kernels and builds CUDA graphs
        jax.block_until_ready(compiled(*arguments))
    start = time.perf_counter()
    result = jax.block_until_ready(compiled(*arguments))
    return time.perf_counter() - start, float(result.mean())


def fastest_life(
    life_of: Callable[[int], Callable[[Array], Array]], each: Array
) -> tuple[float, float]:
    """The seconds, and the mean of the measure. `life_of` takes how far to unroll the steps, and a
    life its agent's entry of `each`."""
    devices = min(jax.device_count(), len(each)) if jax.default_backend() == "cpu" else 1
    shares = each.reshape(devices, -1, *each.shape[1:])

    def timed(together: bool, unroll: int) -> tuple[float, float]:
        live = life_of(unroll)
        run = jax.pmap(jax.vmap(live) if together else lambda own: jax.lax.map(live, own))
        return time_compiled(run, shares)

    # On a CPU, one agent after another keeps the weights in the cache.
    forms = {True, jax.default_backend() != "cpu" or shares.shape[1] == 1}
    unrolls = (1, 4) if jax.default_backend() == "cpu" else (1, 4, 10)
    return min(timed(together, unroll) for together in forms for unroll in unrolls)
