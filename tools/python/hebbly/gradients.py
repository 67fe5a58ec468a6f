"""Differentiate a whole run, on its own or as a function in PyTorch or JAX."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hebbly._options import refuse, require_mapping, to_real_array
from hebbly.model import AnyModel, Model
from hebbly.running import Request
from hebbly.simulation import Simulation

if TYPE_CHECKING:
    import xarray as xr

_PHASE_NAME = "differentiated_run"
_MAX_STEPS = 10**12


class Gradient(dict[str, "xr.DataArray"]):
    """The derivatives of a loss, by the name of the variable.

    Each has the axes of its variable, after the axis ``agent``, and is in SI units.

    Attributes
    ----------
    loss : xarray.DataArray
        The value of the loss for each agent.
    """

    loss: "xr.DataArray"


def _copy_model(model: AnyModel) -> Model:
    if isinstance(model, str | os.PathLike):
        return Model.load(model)
    return Model(require_mapping("model", model))


def _list_names(wrt: str | Sequence[str]) -> list[str]:
    return [wrt] if isinstance(wrt, str) else list(wrt)


def _request_gradient(model: Model, request: Mapping[str, object]) -> dict[str, Any]:
    """Make the protocol one phase that has the gradient, and return that phase."""
    phases = model.get("protocol")
    if not isinstance(phases, list) or not all(isinstance(phase, dict) for phase in phases):
        refuse("protocol", phases, "Give the model a list of phases.")
    is_single = len(phases) == 1 and not {"repeat", "after", "set", "gradient"} & set(phases[0])
    phase: dict[str, Any] = phases[0] if is_single else {"name": _PHASE_NAME, "phases": phases}
    phase["gradient"] = request
    model["protocol"] = [phase]
    model["record"] = {}
    return phase


def _compute_gradient(
    model: Model, phase_name: str, names: Sequence[str], options: Mapping[str, object]
) -> Gradient:
    simulation = Simulation(model, **options)
    if not simulation.is_over:
        simulation.advance(_MAX_STEPS)
    arrays = [simulation[f"loss of {phase_name}"], *(simulation[f"grad({n})"] for n in names)]
    agents = simulation.finish()["agents"]
    is_valid = agents["fault_time"].isnull()
    conditions = agents.drop_vars(["fault_time", "steps_done"]).variables
    loss, *derivatives = (array.assign_coords(conditions).where(is_valid) for array in arrays)
    gradient = Gradient(zip(names, derivatives, strict=True))
    gradient.loss = loss
    return gradient


def grad(
    model: AnyModel,
    *,
    of: str,
    wrt: str | Sequence[str],
    mode: str | None = None,
    **options: object,
) -> Gradient:
    """Differentiate a scalar at the end of a run with respect to values at its start.

    The model's records are not taken. To train within a run, give a phase the key ``"gradient"``
    instead, as docs/gradients.md describes.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file. No phase of it may have a gradient.
    of : str
        The loss: the name of a scalar, or a scalar expression.
    wrt : str or sequence of str
        The names of weights, state variables, tables and parameters.
    mode : {"forward", "reverse", "snapshots"}, optional
        How to compute the gradient. By default the compiler chooses.
    **options
        As for `Simulation`, such as `agents`, `parameters`, `data` and `precision`.

    Returns
    -------
    Gradient
        The derivative for each name in `wrt`, and the loss. A failed agent has NaN.

    Raises
    ------
    UserError
        If the model or an option is invalid, or the loss has no differentiable dependence on a
        name in `wrt`.
    """
    model, names = _copy_model(model), _list_names(wrt)
    request = {"of": of, "wrt": names} | ({} if mode is None else {"mode": mode})
    return _compute_gradient(model, _request_gradient(model, request)["name"], names, options)


class _LossFunction:
    """The mean loss of a model's agents and its gradient, as a function of arrays."""

    def __init__(
        self, model: AnyModel, of: str, wrt: str | Sequence[str], options: Mapping[str, Any]
    ) -> None:
        self.model, self.names, self.options = _copy_model(model), _list_names(wrt), dict(options)
        self.data = require_mapping("data", self.options.pop("data", None))
        self.phase_name = _request_gradient(self.model, {"of": of, "wrt": self.names})["name"]
        checked = Request(self.model, data=self.data, **self.options).model
        self.unit_factors = [
            re.sub(r" ?([A-Za-z]+)", r" * (1 \1)", checked.unit_of(name)).removeprefix("1")
            for name in self.names
        ]

    def _insert_arguments(self, arrays: Sequence[NDArray[Any]]) -> tuple[Model, dict[str, Any]]:
        """Pass each array as a table, which is read after the initial values are computed."""
        model, data = self.model.copy(), dict(self.data)
        statements = []
        for name, array, factor in zip(self.names, arrays, self.unit_factors, strict=True):
            is_table = name in model.get("data", {}) or name in self.data
            table = name if is_table else f"argument_{self.names.index(name)}"
            data[table] = np.atleast_1d(array)
            value = table + ("" if array.ndim else "[0]") + factor
            if array.ndim == 0 and name not in model.get("state", {}):
                model["protocol"][0].setdefault("set", {})[name] = value
            elif not is_table:
                statements.append(f"{name} = {value}")
        model["protocol"].insert(0, {"name": "arguments", "steps": 0, "before": statements})
        return model, data

    def evaluate(self, values: Sequence[ArrayLike]) -> list[NDArray[np.float64]]:
        """Return the loss, followed by the derivative for each of `values`."""
        if len(values) != len(self.names):
            refuse("the argument count", len(values), f"Give one for each of {self.names}.")
        arrays = [to_real_array(n, value) for n, value in zip(self.names, values, strict=True)]
        model, data = self._insert_arguments(arrays)
        options = self.options | {"data": data}
        gradient = _compute_gradient(model, self.phase_name, self.names, options)
        results = [np.asarray(gradient.loss.values.mean())]
        for array, derivative in zip(arrays, gradient.values(), strict=True):
            if "synapse" in derivative.dims:
                exists = derivative["source"].values >= 0
                ends = derivative["target"].values[exists], derivative["source"].values[exists]
                total = np.zeros(array.shape)
                np.add.at(total, ends, derivative.values[exists])
            else:
                total = derivative.values.sum(0)
            results.append(total.reshape(array.shape) / gradient.loss.size)
        return results


def to_torch(
    model: AnyModel, *, of: str, wrt: str | Sequence[str], **options: object
) -> Callable[..., Any]:
    """Make a model's loss a differentiable PyTorch function.

    Parameters
    ----------
    model, of, wrt, **options
        As for `grad`.

    Returns
    -------
    callable
        The ``apply`` of a ``torch.autograd.Function``. It takes a tensor in SI units for each name
        in `wrt`, which all agents start from, and returns their mean loss. A projection's tensor
        has a row for each target and a column for each source, even if it is sparse.

    Raises
    ------
    UserError
        If the model or an option is invalid.
    """
    import torch

    function = _LossFunction(model, of, wrt, options)

    class Loss(torch.autograd.Function):  # type: ignore[misc]
        @staticmethod
        def forward(context: Any, *tensors: Any) -> Any:  # noqa: ANN401
            loss, *derivatives = function.evaluate([t.detach().cpu().numpy() for t in tensors])
            pairs = zip(tensors, derivatives, strict=True)
            context.save_for_backward(*(tensor.new_tensor(array) for tensor, array in pairs))
            return tensors[0].new_tensor(loss)

        @staticmethod
        @torch.autograd.function.once_differentiable  # type: ignore[untyped-decorator]
        def backward(context: Any, seed: Any) -> tuple[Any, ...]:  # noqa: ANN401
            return tuple(seed * derivative for derivative in context.saved_tensors)

    apply: Callable[..., Any] = Loss.apply
    return apply


def to_jax(
    model: AnyModel, *, of: str, wrt: str | Sequence[str], **options: object
) -> Callable[..., Any]:
    """Make a model's loss a differentiable JAX function, which also works under ``jit``.

    Parameters
    ----------
    model, of, wrt, **options
        As for `grad`.

    Returns
    -------
    callable
        A ``jax.custom_vjp`` with the arguments and the result that `to_torch` describes.

    Raises
    ------
    UserError
        If the model or an option is invalid.
    """
    import jax

    function = _LossFunction(model, of, wrt, options)

    def run_forward(*values: Any) -> tuple[Any, list[Any]]:  # noqa: ANN401
        dtype = jax.numpy.result_type(float, *values)
        shapes = [jax.ShapeDtypeStruct(shape, dtype) for shape in [(), *map(np.shape, values)]]
        loss, *derivatives = jax.pure_callback(
            lambda *arrays: [result.astype(dtype) for result in function.evaluate(arrays)],
            shapes,
            *values,
            vmap_method="sequential",
        )
        return loss, derivatives

    loss_function: Any = jax.custom_vjp(lambda *values: run_forward(*values)[0])
    loss_function.defvjp(
        run_forward, lambda derivatives, seed: tuple(seed * d for d in derivatives)
    )
    return loss_function  # type: ignore[no-any-return]
