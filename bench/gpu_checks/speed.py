"""The GPU benchmarks, beside JAX in the same run where it is a peer."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from functools import cache, partial
from types import ModuleType

import compare_fly
import compare_gradients
import compare_layered
import compare_rls
import compare_spiking
import compare_studies
from compare_spiking import SpikingCase
from gpu_checks.costs import measure_costs
from gpu_checks.runner import Check, CheckResult
from gpu_checks.tuning import list_tuning_checks
from time_hebbly import Hebbly, model_of
from time_peer import compile_forms, fastest
from workloads import CASES, HOLD, Case

# In microseconds a step, from GeNN 5.4 on one H100. They stand in for a run of GeNN on that GPU.
GENN_ON_H100 = {("cuba", 1): 14.2, ("cuba", 256): 20.8, ("microcircuit", 1): 19.6}


def make_result(
    hebbly_seconds: float, peer_seconds: float | None, floor: float | None, **details: object
) -> CheckResult:
    """Both times are for one step."""
    result: CheckResult = {"outcome": "passed", "hebbly_us": 1e6 * hebbly_seconds, "floor": floor}
    result |= details
    result["summary"] = f"{1e6 * hebbly_seconds:.2f} us a step"
    if peer_seconds is not None:
        ratio = peer_seconds / hebbly_seconds
        result |= {"peer_us": 1e6 * peer_seconds, "ratio": ratio}
        result["summary"] += f"; {details['peer']} {1e6 * peer_seconds:.2f}; {ratio:.1f}x"
        if floor is not None and ratio < floor:
            result |= {"outcome": "slow", "summary": f"{result['summary']}, below {floor}x"}
    return result


def get_peer_case(case: Case) -> Case:
    """Cases that differ only in Hebbly's schedule share one timing of the peer."""
    return replace(case, floor=None, schedule="auto")


@cache
def time_jax(hebbly: Hebbly, case: Case) -> tuple[float, str]:
    return fastest("on_jax", case, hebbly.device, hebbly.trace(case))


def compile_rate_case(hebbly: Hebbly, case: Case) -> None:
    with ThreadPoolExecutor() as pool:
        pool.submit(hebbly.run, case, model_of(case), HOLD)
        compile_forms("on_jax", get_peer_case(case), hebbly.device, hebbly.trace(case))


def time_rate_case(hebbly: Hebbly, case: Case) -> CheckResult:
    timing = hebbly.time(case)
    peer_seconds, form = time_jax(hebbly, get_peer_case(case))
    return make_result(
        timing.seconds, peer_seconds, case.floor, peer="JAX", form=form, run=asdict(timing)
    )


def time_spiking_case(hebbly: Hebbly, case: SpikingCase) -> CheckResult:
    seconds, spike_rate = compare_spiking.time_ours(hebbly, case, run_count=1)
    genn_microseconds = GENN_ON_H100.get((case.network, case.agents))
    peer_seconds = None if genn_microseconds is None else 1e-6 * genn_microseconds
    return make_result(
        seconds, peer_seconds, case.floor, peer="GeNN (recorded on an H100)", spike_rate=spike_rate
    )


def time_fly_case(hebbly: Hebbly, agent_count: int) -> CheckResult:
    seconds, spike_rate = compare_fly.time_ours(hebbly, agent_count, run_count=1)
    graph = compare_fly.describe_graph()
    return make_result(seconds, None, compare_fly.FLOOR, graph=graph, spike_rate=spike_rate)


def time_model_case(hebbly: Hebbly, module: ModuleType, name: str) -> CheckResult:
    ours, theirs = module.time_ours(hebbly, name), module.time_peer(name, hebbly.device)
    compare_studies.require_same_measure(name, ours[1], theirs[1])
    return make_result(ours[0], theirs[0], module.FLOORS[hebbly.device], peer="JAX")


def list_benchmarks(hebbly: Hebbly) -> tuple[list[Check], list[Check]]:
    """Returns the main job's model with the headline benchmark, and then all the others."""
    rate_checks = [
        Check(
            f"bench {case}{'' if case.schedule == 'auto' else f' {case.schedule}'}",
            partial(time_rate_case, hebbly, case),
            partial(compile_rate_case, hebbly, case),
        )
        for case in CASES[hebbly.device]
    ]
    model_checks = [
        Check(
            f"bench {name}",
            partial(time_model_case, hebbly, module, name),
            partial(module.time_peer, name, hebbly.device),
        )
        for module, names in (
            (compare_studies, compare_studies.CASES),
            (compare_layered, compare_layered.CASES),
            (compare_gradients, compare_gradients.GPU_CASES),
            (compare_rls, compare_rls.DEVICE_CASES[hebbly.device]),
        )
        for name in names
    ]
    spiking_checks = [
        Check(
            f"bench {case.network}:{case.agents}",
            partial(time_spiking_case, hebbly, case),
            partial(compare_spiking.time_ours, hebbly, replace(case, steps=1), run_count=1),
        )
        for case in compare_spiking.CASES[hebbly.device]
    ]
    spiking_checks += [
        Check(f"bench {name}", partial(time_fly_case, hebbly, agent_count))
        for name, agent_count in compare_fly.GPU_CASES.items()
    ]
    cost_check = Check("cost-model", partial(measure_costs, hebbly))
    other_checks = [*rate_checks[1:], *model_checks[1:], *spiking_checks, cost_check]
    return [model_checks[0], rate_checks[0]], other_checks + list_tuning_checks(hebbly)
