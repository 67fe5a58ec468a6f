"""Run a model a few steps at a time, and read and write its variables in between."""

import operator
import os
import threading
import weakref
from typing import TYPE_CHECKING, Any, NoReturn

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hebbly import _core
from hebbly._edges import make_sparse_array
from hebbly._options import refuse, to_real_array
from hebbly.model import AnyModel
from hebbly.result import Result
from hebbly.running import Request

if TYPE_CHECKING:
    import xarray as xr

_open_simulations: "weakref.WeakSet[Simulation]" = weakref.WeakSet()


def _disown_simulations() -> None:
    """Leak the parent's simulations in a forked child, which must not run or close them."""
    import ctypes

    for simulation in _open_simulations:
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(simulation._engine))
        simulation._lock = _InheritedLock()


class _InheritedLock:
    def __enter__(self) -> NoReturn:
        raise _core.UserError(
            "the Simulation belongs to the parent process\n  Make one in each process."
        )

    def __exit__(self, *_: object) -> None: ...


os.register_at_fork(after_in_child=_disown_simulations)


class _Snapshot(np.ndarray[Any, np.dtype[np.float64]]):
    """A copy of a simulation's variable.

    Assigning to its elements raises an error, because the change would not reach the simulation.
    ``simulation[name] += x`` still works.
    """

    is_snapshot = False

    def __array_finalize__(self, source: object) -> None:
        self.is_snapshot = getattr(source, "is_snapshot", False) and self.base is not None

    def __setitem__(self, index: Any, values: Any) -> None:  # noqa: ANN401
        if self.is_snapshot:
            raise _core.UserError(
                "the array is a read-only copy of the simulation's variable\n"
                "  Change simulation[name].copy(), and assign that to simulation[name]."
            )
        super().__setitem__(index, values)


class Simulation:
    """A run that pauses between steps, so that Python code can read and write its variables.

    Call `advance` to take steps, index the simulation by name to read or write a variable, and call
    `finish` to get the result. Calls from several threads run one at a time. A simulation cannot be
    copied, pickled or used in a forked process.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    **options
        The keyword arguments of `run`, except `checkpoint_every`, `resume`, ``device="cuda:all"``
        and ``schedule="deferred"``. `progress` is ignored.

    Raises
    ------
    UserError
        If the model, its data or an option is invalid, or the agents differ in size or do not all
        fit in memory at once.
    """

    def __init__(self, model: AnyModel, **options: object) -> None:
        options.pop("progress", None)  # a simulation shows no progress bar
        self._request = Request(model, **options)  # type: ignore[arg-type]
        self._engine = _core.Simulation(self._request.model, self._request.options)
        self._lock: threading.Lock | _InheritedLock = threading.Lock()
        _open_simulations.add(self)

    def __reduce__(self) -> NoReturn:
        raise TypeError("a Simulation cannot be copied or pickled. Use save_state and load_state")

    @property
    def step(self) -> int:
        """The number of steps that this simulation has taken.

        Returns
        -------
        int
            The count, which starts at 0 even if the simulation begins at a later phase.

        Raises
        ------
        UserError
            If the simulation was created in a parent process.
        """
        with self._lock:
            return self._engine.step

    @property
    def is_over(self) -> bool:
        """Whether the simulation cannot advance any further.

        Returns
        -------
        bool
            True once the protocol has ended or every agent has failed.

        Raises
        ------
        UserError
            If the simulation was created in a parent process.
        """
        with self._lock:
            return self._engine.is_over

    def advance(self, steps: int = 1) -> None:
        """Advance all agents by a number of steps.

        Parameters
        ----------
        steps : int, default 1
            The number of steps. Fewer are taken if the protocol ends first.

        Raises
        ------
        UserError
            If `steps` is not a non-negative integer, or the simulation is already over or belongs
            to a parent process.
        """
        if not hasattr(steps, "__index__"):
            refuse("steps", steps, "Give a whole number.")
        if steps < 0:
            raise _core.UserError("a simulation cannot go back")
        with self._lock:
            self._engine.advance(operator.index(steps), lambda _: None)

    def read(self, name: str) -> NDArray[np.float64]:
        """Read a variable or parameter as a NumPy array, which is faster than indexing.

        Parameters
        ----------
        name : str
            The name of a variable or parameter, such as ``"cells.r"`` or ``"W"``.

        Returns
        -------
        numpy.ndarray
            A float64 copy of the values in SI units, with the agent as the first axis.

        Raises
        ------
        UserError
            If the model has no such variable, no statement or record uses it, or the simulation is
            finished or belongs to a parent process.
        """
        with self._lock:
            return self._engine.read(name)[1]

    def read_samples(self, name: str) -> NDArray[np.float64]:
        """Read each sample's value of a variable, during a phase with a batch.

        Parameters
        ----------
        name : str
            The name of a scalar or of a population's variable that differs between samples.

        Returns
        -------
        numpy.ndarray
            A float64 copy of the values in SI units, by agent, sample and, if there is one, unit.

        Raises
        ------
        UserError
            If `read` would, the running phase has no batch, or all samples share the variable.
        """
        with self._lock:
            return self._engine.read_samples(name)[1]

    def to_scipy(self, name: str, agent: int = 0) -> Any:  # noqa: ANN401
        """Read a variable of a sparse projection as a SciPy matrix.

        Parameters
        ----------
        name : str
            The name of the projection, or of one of its variables.
        agent : int, default 0
            The index on the agent axis.

        Returns
        -------
        scipy.sparse.csr_array
            A copy of the values in SI units, with a row for each target and a column for each
            source. Those of synapses that join the same pair are summed.

        Raises
        ------
        UserError
            If `read` would, or the variable is not on a sparse projection.
        """
        with self._lock:
            (_, sources), (_, targets) = self._engine.read_synapses(name)
            values = self._engine.read(name)[1]
        shape = tuple(self._request.model.get_matrix_shape(name))
        return make_sparse_array(values[agent], sources[agent], targets[agent], shape)

    def __getitem__(self, name: str) -> "xr.DataArray":
        """Read a variable or parameter with named axes.

        Creating the `DataArray` takes longer than a small model's step, so prefer `read` in a tight
        loop.

        Parameters
        ----------
        name : str
            The name of a variable or parameter, such as ``"cells.r"`` or ``"W"``.

        Returns
        -------
        xarray.DataArray
            A copy of the values in SI units, whose elements cannot be assigned. A sparse projection
            has the coordinates ``source`` and ``target``.

        Raises
        ------
        UserError
            If the model has no such variable, no statement or record uses it, or the simulation is
            finished or belongs to a parent process.
        """
        import xarray as xr

        coordinates = {}
        with self._lock:
            axes, values = self._engine.read(name)
            if "synapse" in axes:
                ends = zip(("source", "target"), self._engine.read_synapses(name), strict=True)
                coordinates = {end: (axes, units.astype(int)) for end, (_, units) in ends}
        snapshot = values.view(_Snapshot)
        snapshot.is_snapshot = True
        attributes = {"units": self._request.model.unit_of(name)}
        return xr.DataArray(snapshot, coordinates, axes, name, attributes)

    def __setitem__(self, name: str, values: ArrayLike) -> None:
        """Write a variable or parameter in all agents.

        Writing a parameter also updates the parameters that are defined in terms of it.

        Parameters
        ----------
        name : str
            The name of a variable or parameter, such as ``"cells.r"`` or ``"W"``.
        values : array_like
            The new values in SI units. A `DataArray` is broadcast by the names of its axes, and
            anything else by NumPy's rules.

        Raises
        ------
        UserError
            If `name` cannot be read, or is a parameter that sets a size or the length of a phase.
            Also if `values` cannot be broadcast, is not finite, or is not 0 or 1 for an event.
        """
        if dims := getattr(values, "dims", None):
            axes = self[name].dims
            if not set(dims) <= set(axes):
                refuse(f"the axes of {name}", dims, f"Use some of {axes}.")
            values = values.variable.set_dims(axes)  # type: ignore[union-attr]
        array = to_real_array(name, values)
        with self._lock:
            full = np.empty(self._engine.shape(name))
            try:
                full[...] = array
            except ValueError:
                refuse(f"the shape of {name}", array.shape, f"Give one that fits {full.shape}.")
            self._engine.write(name, full)

    def finish(self) -> Result:
        """End the simulation, and close its result file.

        Variables cannot be read or written afterwards.

        Returns
        -------
        Result
            The records, with NaN for the steps that were not taken.

        Raises
        ------
        OSError
            If the disk became full.
        UserError
            If the simulation was created in a parent process.

        Warns
        -----
        UserWarning
            If an agent failed, or the simulator reports another problem.
        """
        with self._lock:
            return self._request.result(self._engine.finish())
