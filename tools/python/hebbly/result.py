"""Read the records of a result file as xarray objects."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from hebbly import _core
from hebbly._display import format_table
from hebbly._edges import make_sparse_array
from hebbly._options import FilePath, Scratch, refuse
from hebbly.recording import Recording

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _unstack_sheet(group: "xr.Dataset") -> "xr.Dataset":
    """Replace an array's ``unit`` by the sheet's axes, or give events a column for each."""
    axes = group.attrs["sheet_axes"].split()
    shape = tuple(map(int, group.attrs["sheet_shape"].split()))
    if "value" not in group:
        indices = np.unravel_index(group["unit"].values, shape)
        return group.assign({axis: ("event", own) for axis, own in zip(axes, indices, strict=True)})
    value = group["value"]
    dims = (*value.dims[:-1], *axes)
    sheet = group.drop_dims("unit").assign(
        value=(dims, value.values.reshape(*value.shape[:-1], *shape), value.attrs)
    )
    return sheet.assign_coords({axis: range(size) for axis, size in zip(axes, shape, strict=True)})


class Result(Mapping[str, Any]):
    """A result file, as a read-only mapping from record names to xarray objects.

    Each record is read from the file when it is indexed. If `run` was called without `out`, the
    file is temporary, and is deleted with this object.

    Parameters
    ----------
    path : str or path-like
        The result file.
    scratch : Scratch, optional
        For internal use: the temporary directory that contains the file.

    Attributes
    ----------
    path : pathlib.Path
        The absolute path of the file.

    Raises
    ------
    UserError
        If `path` cannot be opened as an HDF5 file.
    """

    def __init__(self, path: FilePath, scratch: Scratch | None = None) -> None:
        self.path = Path(path).absolute()
        self._scratch = scratch
        self._identity = None if scratch else self._read_identity()

    def _read_identity(self) -> str:
        import h5py

        try:
            with h5py.File(self.path, locking=False) as file:
                return str(file.attrs.get("identity", ""))
        except OSError as error:
            raise _core.UserError(f"{self.path} cannot be opened as a result: {error}") from None

    def get_path(self) -> Path:
        """Return the file's path, after checking that it still holds this result.

        Returns
        -------
        pathlib.Path
            The absolute path.

        Raises
        ------
        UserError
            If the result file cannot be opened, or another run has replaced it.
        """
        if self._scratch is None and self._read_identity() != self._identity:
            raise _core.UserError(
                f"{self.path} now holds the result of another run\n"
                "  Give each run its own out, or open the new result with hebbly.Result."
            )
        return self.path

    def __getstate__(self) -> dict[str, Any]:
        """Return the state to pickle, with the file's content if the file is temporary."""
        return {"content": self.path.read_bytes()} if self._scratch else vars(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "content" not in state:
            vars(self).update(state)
            return
        scratch = Scratch()
        (scratch.path / "result.h5").write_bytes(state["content"])
        Result.__init__(self, scratch.path / "result.h5", scratch)

    def tree(self) -> "xr.DataTree":
        """Open the whole file lazily, for records that are larger than memory.

        Returns
        -------
        xarray.DataTree
            A tree with a group for each record. Values are read only when they are accessed. Close
            the tree after use.

        Raises
        ------
        UserError
            If the result file cannot be opened, or another run has replaced it.
        """
        import xarray as xr

        return xr.open_datatree(self.get_path(), engine="h5netcdf")

    def __getitem__(self, name: str) -> "xr.DataArray | xr.Dataset":
        """Read one record into memory.

        Parameters
        ----------
        name : str
            The record's name, or ``"agents"`` for each agent's number, swept values and fault time.

        Returns
        -------
        xarray.DataArray or xarray.Dataset
            The values in SI units, with ``agent`` as the first axis. A list of events, and
            ``"agents"``, are a `Dataset` of their columns. A population with a shape has the axes
            ``row`` and ``column`` in place of ``unit``.

        Raises
        ------
        KeyError
            If there is no such record.
        UserError
            If the result file cannot be opened, or another run has replaced it.
        """
        if name != "agents" and name not in list(self):
            raise KeyError(f"there is no record {name!r}, only {', '.join(self)}")
        group = self._load_group(name)
        if "sheet_axes" in group.attrs:
            group = _unstack_sheet(group)
        # The columns of a list have unit indices, which an edge list may have given names.
        for column in {"unit", "source", "target"}.intersection(group.variables) - set(group.dims):
            names = self._read_dataset(f"{name}/identifiers/{column}_id")
            if names is not None:
                # The index -1, which pads a list, selects the entry that is appended here.
                table = np.append(names, "" if names.dtype.kind == "O" else -1)
                group[column] = group[column].copy(data=table[group[column].values])
        return group["value"].rename(name) if "value" in group else group

    def _load_group(self, name: str) -> "xr.Dataset":
        import xarray as xr

        group = xr.load_dataset(self.get_path(), group=name, engine="h5netcdf")
        for variable in group.variables.values():
            variable.attrs.pop("DIMENSION_LABELS", None)  # HDF5's copy of the axes' names
        return group

    def __iter__(self) -> Iterator[str]:
        """Iterate over the names of the records."""
        import h5py

        with h5py.File(self.get_path(), locking=False) as file:
            return iter([name for name in file if name != "agents"])

    def __len__(self) -> int:
        """Return the number of records."""
        return sum(1 for _ in self)

    def __repr__(self) -> str:
        return f"<Result of {', '.join(self)} in {self.path}>"

    def _repr_html_(self) -> str:
        names = list(self)
        with self.tree() as tree:
            rows = [("record", "of", "axes", "unit")]
            for name in names:
                group = tree[name]
                value = group["value"] if "value" in group else group["event"]
                axes = ", ".join(f"{axis}: {size}" for axis, size in value.sizes.items())
                rows.append((name, group.attrs.get("of", ""), axes, value.attrs.get("units", "")))
            varied = tree["agents"].attrs["swept"].replace(" ", ", ")
            caption = (
                f"Result of {tree['agents'].sizes['agent']} agents"
                + (f", which differ in {varied}" if varied else "")
                + f": {tree.attrs['steps']} steps of {tree.attrs['dt']:g} s"
                + f" on {tree.attrs['device']}, {tree.attrs['status']}."
            )
        return format_table(caption, rows)

    def read(self, name: str) -> NDArray[Any]:
        """Read a record as a NumPy array, which is faster than indexing.

        Parameters
        ----------
        name : str
            The name of a record that is not a list of events.

        Returns
        -------
        numpy.ndarray
            A copy of the values in SI units, with the agent as the first axis.

        Raises
        ------
        KeyError
            If there is no such record.
        UserError
            If the result file cannot be opened, or another run has replaced it.
        """
        values = self._read_dataset(f"{name}/value")
        if values is None:
            raise KeyError(
                f"there is no record {name!r} with an array. The records are {', '.join(self)}"
            )
        return values

    def to_scipy(self, name: str, agent: int = 0, sample: int = -1) -> Any:  # noqa: ANN401
        """Read one sample of a record of a sparse projection as a SciPy matrix.

        Parameters
        ----------
        name : str
            The record's name.
        agent : int, default 0
            The index on the agent axis.
        sample : int, default -1
            The index of the sample, counted through all trials. The default is the last.

        Returns
        -------
        scipy.sparse.csr_array
            The values in SI units, with a row for each target and a column for each source. Those
            of synapses that join the same pair are summed.

        Raises
        ------
        KeyError
            If there is no such record.
        IndexError
            If `agent` or `sample` is out of range.
        UserError
            If the record is not a list of synapses, or the result file cannot be opened.
        """
        if name not in list(self):
            raise KeyError(f"there is no record {name!r}, only {', '.join(self)}")
        group = self._load_group(name)
        if "source_count" not in group.attrs:
            refuse("name", name, "Name a record of a sparse projection, from version 0.2 on.")
        value = group["value"][agent]
        values, sources, targets = (
            column.broadcast_like(value).values.reshape(-1, value.sizes["synapse"])[sample]
            for column in (value, value["source"], value["target"])
        )
        shape = int(group.attrs["target_count"]), int(group.attrs["source_count"])
        return make_sparse_array(values, sources, targets, shape)

    def _read_dataset(self, path: str) -> NDArray[Any] | None:
        import h5py

        with h5py.File(self.get_path(), locking=False) as file:
            if path not in file:
                return None
            dataset = file[path]
            return np.asarray((dataset.asstr() if dataset.dtype.kind == "O" else dataset)[:])

    def plot(
        self,
        *records: str,
        agent: int | None = None,
        window: tuple[float, float] | None = None,
        sort_by: str | None = None,
        overlay: bool = False,
        phases: bool = False,
        units: str | Sequence[str] = (),
    ) -> "Figure":
        """Draw a panel for each record, as ``hebbly plot`` does.

        Parameters
        ----------
        *records : str
            The records to draw. ``"a+b"`` draws two in one panel. The default is all records that
            are not always 0.
        agent : int, optional
            The index on the agent axis. By default, a scalar is drawn as the mean of each
            condition's agents, and anything else for agent 0.
        window : (float, float), optional
            The time to show, in seconds.
        sort_by : str, optional
            A record with a value per unit, whose last sample orders the units of rasters and maps.
        overlay : bool, default False
            Whether to draw all the records in one panel.
        phases : bool, default False
            Whether to mark the top-level phases on each time axis.
        units : str or sequence of str, optional
            Units for the axes, such as ``["mV", "pF"]``. By default, a prefix suits the values.

        Returns
        -------
        matplotlib.figure.Figure
            The figure.

        Raises
        ------
        KeyError
            If there is no such record.
        ValueError
            If no record has a sample, or an option does not suit the records.
        UserError
            If the result file cannot be opened, or another run has replaced it.
        """
        from hebbly_figures.results import draw_result

        return draw_result(
            self.get_path(),
            records,
            agent=agent,
            window=window,
            sort_by=sort_by,
            overlay=overlay,
            phases=phases,
            units=units,
        )

    def recording(self, series: str | None = None, agent: int = 0) -> Recording:
        """Return one agent's population record as a `Recording`.

        Parameters
        ----------
        series : str, optional
            The record's name, if the result has several.
        agent : int, default 0
            The index on the result's agent axis.

        Returns
        -------
        Recording
            A recording whose trials are the repeats of the record's ``by`` phase.

        Raises
        ------
        UserError
            If the result file cannot be opened, or another run has replaced it.
        """
        return Recording(self.get_path(), series=series, agent=agent, _result=self)
