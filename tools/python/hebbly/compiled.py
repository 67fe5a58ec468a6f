"""Compile a model once, and run it many times with its results in memory."""

import operator
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hebbly import _core
from hebbly._conditions import Conditions, read_columns
from hebbly._options import (
    FilePath,
    OptionError,
    Scratch,
    fill,
    parse_free,
    progress_bar,
    refuse,
    require_mapping,
    settings_of,
    to_real_array,
    warn,
)
from hebbly.model import AnyModel, source_of
from hebbly.result import Result
from hebbly.running import list_warnings

if TYPE_CHECKING:
    import xarray as xr

DLPACK_CUDA = 2
Output = TypeVar("Output", _core.RunOutput, _core.DeviceOutput)


class MemoryResult(Result):
    """The `Result` of a compiled model, whose records are in memory.

    Indexing it and `read` use no file. `plot`, `tree`, `recording`, `analyze` and pickling write a
    temporary one when they are first used.

    Parameters
    ----------
    output : _core.RunOutput
        For internal use: the simulator's output.
    """

    def __init__(self, output: _core.RunOutput) -> None:
        self._output = output
        self._scratch = None

    @property
    def path(self) -> Path:  # type: ignore[override]
        """The path of a temporary file with this result, which is written on first use."""
        if self._scratch is None:
            scratch = Scratch()
            self.save(scratch.path / "result.h5")
            self._scratch = scratch
        return self._scratch.path / "result.h5"

    def get_path(self) -> Path:
        """Return `path`.

        Returns
        -------
        pathlib.Path
            The absolute path.
        """
        return self.path

    def save(self, path: FilePath, force: bool = False) -> None:
        """Write a result file.

        Parameters
        ----------
        path : str or path-like
            The file to create.
        force : bool, default False
            Whether to replace the file if it exists.

        Raises
        ------
        UserError
            If the file cannot be created, or exists and may not be replaced.
        """
        self._output.save(path, force)

    def __reduce__(self) -> tuple[Any, ...]:
        return object.__new__, (Result,), {"content": self.path.read_bytes()}

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the records."""
        return iter(sorted(g for g in self._output.groups if g != "agents" and "/" not in g))

    def __repr__(self) -> str:
        return f"<Result of {', '.join(self)} in memory>"

    def _read_dataset(self, path: str) -> NDArray[Any] | None:
        values: Any = self._output.read(path)
        return np.array(values, object) if isinstance(values, list) else values

    def _load_group(self, name: str) -> "xr.Dataset":
        import xarray as xr

        attributes = self._output.attributes
        variables = {
            path.removeprefix(f"{name}/"): (
                axes,
                self._read_dataset(path),
                attributes.get(path, {}),
            )
            for path, axes in self._output.axes.items()
            if path.rpartition("/")[0] == name
        }
        coordinates = str(attributes.get(f"{name}/value", {}).pop("coordinates", "")).split()
        return xr.Dataset(variables, attrs=attributes.get(name)).set_coords(coordinates)


class CompiledModel:
    """A model that is ready to run, which `compile` returns. Calling it is the same as `run`.

    Calls from several threads run one at a time. It cannot be copied, pickled or used in a forked
    process.

    Parameters
    ----------
    source : _core.Source
        For internal use: the model.
    engine : _core.CompiledRun
        For internal use: its compiled form.
    scratch : Scratch
        For internal use: the directory with the files of its edges and attributes.
    """

    def __init__(self, source: _core.Source, engine: _core.CompiledRun, scratch: Scratch) -> None:
        self._scratch = scratch
        self._source = source
        self._engine = engine
        self._lock = threading.Lock()
        self._process_id = os.getpid()

    def __reduce__(self) -> NoReturn:
        raise TypeError("a CompiledModel cannot be copied or pickled. Compile it in each process")

    @property
    def plan_count(self) -> int:
        """How often the model has been planned and compiled, including by `compile`.

        Returns
        -------
        int
            The count. It stays 1 if every run varies the `free` parameters within their bounds, and
            gives tables of the same shape and magnitude.
        """
        return self._engine.plan_count

    def run(
        self,
        conditions: Conditions = None,
        *,
        data: Mapping[str, ArrayLike] | None = None,
        seed: int | None = None,
        agents: int | None = None,
        progress: bool = True,
    ) -> MemoryResult:
        """Simulate the model from its initial values. No argument carries over to the next run.

        Parameters
        ----------
        conditions : mapping, pandas.DataFrame, str or path-like, optional
            A table with a column for each of some parameters, or a CSV file of one. Each row is one
            condition. No such parameter may set a size or the length of a phase. Numbers are in SI
            units, and are faster than text.
        data : mapping, optional
            Arrays by table name, which replace the model's tables. A contiguous float32 or float64
            array on the model's GPU stays there.
        seed : int, optional
            The seed of each agent's own random numbers. Shared projections, ``shared()`` and the
            timeline keep the seed of `compile`, which is also the default.
        agents : int, optional
            The number of agents in each condition. The default is that of `compile`.
        progress : bool, default True
            Whether to show the progress once the call has taken a second.

        Returns
        -------
        MemoryResult
            The records of all agents.

        Raises
        ------
        UserError
            If an argument is invalid, or the records do not fit in memory.

        Warns
        -----
        UserWarning
            If an agent fails, in which case its later samples are NaN, or the simulator reports
            another problem.
        """
        output = self._execute(self._engine.run, conditions, data, seed, agents, progress)
        warn(list_warnings(output.report))
        return MemoryResult(output)

    __call__ = run

    def compute_records(
        self,
        names: Sequence[str],
        conditions: Conditions = None,
        *,
        data: Mapping[str, ArrayLike] | None = None,
        seed: int | None = None,
        agents: int | None = None,
        progress: bool = True,
    ) -> dict[str, Any]:
        """Simulate the model as `run` does, and leave the values of some records on its device.

        Parameters
        ----------
        names : sequence of str
            The records to return. On a GPU, none may be a list of events or synapses.
        conditions, data, seed, agents, progress
            As for `run`.

        Returns
        -------
        dict
            By name, an array for ``torch.from_dlpack`` or ``jax.numpy.from_dlpack``, with the shape
            and values of `Result.read`. On the CPU it is a NumPy array.

        Raises
        ------
        UserError
            If an argument is invalid, or the records do not fit in memory.
        """
        if isinstance(names, str) or not all(isinstance(name, str) for name in names):
            refuse("names", names, "Give a list of the names of records.")
        if self._engine.gpu_index is None:
            result = self.run(conditions, data=data, seed=seed, agents=agents, progress=progress)
            try:
                return {name: result.read(name) for name in names}
            except KeyError as error:
                raise _core.UserError(f"names: {error.args[0]}") from None
        run_on_device = partial(self._engine.run_on_device, list(names))
        output = self._execute(run_on_device, conditions, data, seed, agents, progress)
        warn(list_warnings(output.report))
        return {name: array.export_tensor() for name, array in output.records.items()}

    def _import_device_array(self, table: Any) -> _core.DeviceArray | None:  # noqa: ANN401
        gpu_index = self._engine.gpu_index
        if gpu_index is None or not hasattr(type(table), "__dlpack_device__"):
            return None
        is_on_gpu = tuple(table.__dlpack_device__()) == (DLPACK_CUDA, gpu_index)
        return _core.DeviceArray.import_tensor(table) if is_on_gpu else None

    def _execute(
        self,
        run: Callable[[_core.RunInputs, Any], Output],
        conditions: Conditions,
        data: Mapping[str, ArrayLike] | None,
        seed: int | None,
        agents: int | None,
        progress: bool,
    ) -> Output:
        if os.getpid() != self._process_id:
            raise _core.UserError(
                "the CompiledModel belongs to the parent process\n  Compile it in each process."
            )
        seed = None if seed is None else _to_integer("seed", seed, 0)
        agents = 0 if agents is None else _to_integer("agents", agents, 1)
        with self._lock, progress_bar(progress) as show:
            tables, device_tables = {}, {}
            for name, table in require_mapping("data", data).items():
                if (device_table := self._import_device_array(table)) is not None:
                    device_tables[name] = device_table
                else:
                    values = to_real_array(f"data.{name}", table)
                    tables[name] = np.ascontiguousarray(values, np.float64)
            columns = {
                name: np.array(self._engine.evaluate(_core.Sweep(name, column)))
                if isinstance(column, list)
                else column
                for name, column in read_columns(conditions, self._source).items()
            }
            return run(_core.RunInputs(columns, tables, device_tables, agents, seed), show)


def _to_integer(name: str, value: int, minimum: int) -> int:
    if not hasattr(value, "__index__") or not minimum <= operator.index(value) < 2**63:
        refuse(name, value, f"Give a whole number from {minimum} to 2^63 - 1.")
    return operator.index(value)


def compile(
    model: AnyModel,
    *,
    free: Mapping[str, tuple[object, object]] | None = None,
    parameters: Mapping[str, object] | None = None,
    data: Mapping[str, ArrayLike] | None = None,
    preset: str = "",
    **options: object,
) -> CompiledModel:
    """Compile a model, to run it again and again with other conditions, data and seeds.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    free : mapping, optional
        The (low, high) bounds of each parameter that the runs will vary. Without them, or outside
        them, a run may have to compile the model again.
    parameters, data, preset
        As for `run`.
    **options
        `agents`, `independent`, `seed`, `device`, `precision`, `schedule`, `schedule_config`,
        `threads`, `memory`, `load_state`, `from_` and `until`, as for `run`. ``device="auto"``
        takes a usable GPU however small the model is.

    Returns
    -------
    CompiledModel
        The model, on its device.

    Raises
    ------
    UserError
        If the model, its data or an option is invalid.
    """
    for name in {"out", "force", "watch"}.intersection(options):
        raise OptionError(f"unknown option {name!r}")
    if not isinstance(preset, str):
        refuse("preset", preset, "Give a str.")
    chosen = _core.RunOptions()
    fill([chosen], options)
    if options.get("load_state") is not None and options.get("seed") is None:
        chosen.seed = _core.seed_of_state(chosen.load_state)
    scratch = Scratch()
    source = source_of(model, data, scratch.path, saves_data=False)
    engine = _core.CompiledRun(source, chosen, parse_free(free), settings_of(parameters), preset)
    return CompiledModel(source, engine, scratch)
