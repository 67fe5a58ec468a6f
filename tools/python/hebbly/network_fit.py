"""Fit a recurrent network with one unit for each recorded neuron."""

import copy
import json
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from hebbly import _core
from hebbly._options import (
    FilePath,
    Scratch,
    fill,
    progress_bar,
    refuse,
    settings_of,
    to_real_array,
    warn,
)
from hebbly.model import AnyModel, Model, source_of
from hebbly.recording import Recording

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _to_doubles(name: str, values: ArrayLike) -> NDArray[np.float64]:
    return np.ascontiguousarray(to_real_array(name, values), np.float64)


def _list_names(name: str, values: Iterable[object] | None) -> list[str]:
    if values is None:
        return []
    if isinstance(values, str | Mapping) or not np.iterable(values):
        refuse(name, values, "Give a list with an entry for each unit.")
    return [str(value) for value in values]


class FittedNetwork:
    """The networks that `fit_network` or ``hebbly fit-network`` fitted, one for each agent.

    It holds everything in memory, so it does not depend on the directory afterwards.

    Parameters
    ----------
    directory : str or path-like
        The output directory of the fit.

    Attributes
    ----------
    report : dict
        The content of ``report.json``, which docs/fitting-networks.md describes.
    scores : dict of str to float
        The held-out forecast error of the ``"network"``, and of the baselines ``"mean"``,
        ``"last_frame"``, ``"var"`` and ``"ar"``.

    Raises
    ------
    UserError
        If `directory` holds no fit.
    """

    def __init__(self, directory: FilePath) -> None:
        path = Path(directory)
        try:
            self.report: dict[str, Any] = json.loads((path / "report.json").read_text())
            self.scores: dict[str, float] = self.report["scores"]
            self._model = Model.load(path / "model.json")
            tables = self._model["data"]
            for name, table in tables.items():
                if table == f"{name}.npy":
                    tables[name] = np.load(path / table)
            names = ["sample_traces", "sample_weights"] + ["currents"] * bool(
                self.report["regions"]
            )
            self._arrays = {name: np.load(path / f"{name}.npy") for name in names}
        except (OSError, KeyError, EOFError, json.JSONDecodeError) as error:
            raise _core.UserError(
                f"{path}: the fit cannot be read ({error})\n  Give the output directory of a fit."
            ) from None
        self._model.name = self.report["network"]
        self._loaded: tuple[_core.FittedNetwork, Scratch] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_loaded": None}

    def __repr__(self) -> str:
        scores = ", ".join(f"{name} {error:.3g}" for name, error in self.scores.items())
        sizes = f"{len(self.report['units'])} units, {len(self.report['updates'])} agents"
        return f"<FittedNetwork: {sizes}; held-out errors: {scores}>"

    def _load(self) -> _core.FittedNetwork:
        if self._loaded is None:
            scratch = Scratch()
            self._loaded = _core.FittedNetwork(source_of(self._model, None, scratch.path)), scratch
        return self._loaded[0]

    def _label_units(self, axes: list[str], values: ArrayLike) -> "xr.DataArray":
        import xarray as xr

        units = self.report["units"]
        return xr.DataArray(values, {"target": units, "source": units}, axes)

    @property
    def model(self) -> Model:
        """A copy of the fitted network as an ordinary model, in which agent k uses fit k."""
        return copy.deepcopy(self._model)

    @property
    def weights(self) -> "xr.DataArray":
        """The weights in the recording's units, with the axes agent, target and source."""
        return self._label_units(*self._load().get_weights())

    @property
    def reliable(self) -> "xr.DataArray":
        """Whether the agents agree on each weight, with the axes target and source."""
        threshold = self.report["reliability"]["threshold"]
        statistics = self._label_units(*self._load().get_t_statistics())
        return abs(statistics) >= (np.inf if threshold is None else threshold)

    @property
    def currents(self) -> "xr.Dataset":
        """The mean ``current`` between regions on each frame, and its statistics."""
        import xarray as xr

        regions = self.report["regions"]
        if not regions:
            raise _core.UserError("the fit has no regions\n  Give regions to fit_network.")
        axes = ("source", "target")
        variables: dict[str, Any] = {"current": (("frame", *axes), self._arrays["currents"])}
        for name, kind in (("strength", float), ("t_statistic", float), ("reliable", bool)):
            values = np.array([current[name] for current in self.report["currents"]], kind)
            variables[name] = axes, values.reshape(len(regions), -1)
        coordinates = {"source": regions, "target": regions}
        return xr.Dataset(variables, coordinates).transpose("frame", "target", "source")

    def forecast(
        self,
        contexts: ArrayLike,
        horizon: int | None = None,
        inputs: ArrayLike | None = None,
        **options: object,
    ) -> NDArray[np.float64]:
        """Predict the frames that follow each context, averaged over the agents.

        Parameters
        ----------
        contexts : array_like
            Activity in the recording's units, with the axes window, frame and unit. NaN is a
            missing value. The fit is best for contexts of the length that it was trained on.
        horizon : int, optional
            The number of frames to predict. The default is the horizon of the training.
        inputs : array_like, optional
            For a fit with a `label`: the inputs over each context and its horizon, with the axes
            window, frame and input. ``model["data"]["inputs"]`` has those of the recording. By
            default they are all 0.
        **options
            `device`, `precision` and `threads`, as for `run`.

        Returns
        -------
        numpy.ndarray
            The forecasts in the recording's units, with the axes window, frame and unit.

        Raises
        ------
        UserError
            If an array has the wrong shape or an infinite value, or an option is invalid.
        """
        horizon = self.report["horizon"] if horizon is None else horizon
        if isinstance(horizon, bool) or not isinstance(horizon, int | np.integer):
            refuse("horizon", horizon, "Give a number of frames.")
        run_options = _core.RunOptions()
        fill([run_options], options)
        given = None if inputs is None else _to_doubles("inputs", inputs)
        windows = _to_doubles("contexts", contexts)
        with progress_bar(True) as show:
            return self._load().forecast(windows, int(horizon), given, run_options, show)[1]

    def plot(self) -> "Figure":
        """Draw the data beside the model, the forecasts and the weights.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that ``hebbly plot`` saves.
        """
        from hebbly_figures.networks import draw_network

        return draw_network(self.report, self._arrays)


def fit_network(
    data: Recording,
    *,
    connectivity: str = "auto",
    mask: ArrayLike | FilePath | None = None,
    cell_types: Iterable[object] | None = None,
    regions: Iterable[object] | None = None,
    network: AnyModel | None = None,
    parameters: Mapping[str, object] | None = None,
    out: FilePath | None = None,
    progress: bool = True,
    **options: object,
) -> FittedNetwork:
    """Fit recurrent networks that have one unit for each recorded neuron.

    This corresponds to ``hebbly fit-network``. docs/fitting-networks.md describes the methods.

    Parameters
    ----------
    data : Recording
        The recording. Its last fifth is held out for the scores.
    connectivity : {"auto", "low-rank", "dense"}, default "auto"
        ``"auto"`` is dense for up to 256 units, and otherwise low-rank.
    mask : array_like or path-like, optional
        A row for each target and a column for each source. 0 forbids the connection.
    cell_types : list of str, optional
        ``"excitatory"``, ``"inhibitory"`` or ``"unknown"`` for each unit, for Dale's law.
    regions : list, optional
        The region of each unit, for the currents between regions.
    network : str, path-like or mapping, optional
        A changed copy of a library network, to fit in its place.
    parameters : mapping, optional
        Values of the network's parameters, or of the training's.
    out : str or path-like, optional
        A directory in which to save the fit, which `FittedNetwork` opens again.
    progress : bool, default True
        Whether to show a progress bar once the call has taken a second.
    **options
        `agents` (int, default 8) is the number of independent fits. `method` is ``"gradient"`` or
        ``"rls"``. `rank` (int, default 16) makes the network low-rank. `label` (str) is the trial
        column whose classes become inputs. `sensor` (str) is a calcium sensor of the library.
        `cells` is a CSV file of cell types and regions. `context` and `horizon` (int, default 8)
        are the frames that a forecast is given and predicts. `seed`, `device`, `precision`,
        `threads`, `memory` and `force` are as for `run`.

    Returns
    -------
    FittedNetwork
        The networks, with their scores.

    Raises
    ------
    UserError
        If the recording is too short to split, a dense fit exceeds memory, or an option is invalid.

    Warns
    -----
    UserWarning
        If the network loses to a baseline, or has no reliable connectivity.
    """
    if not isinstance(data, Recording):
        refuse("data", data, "Give a Recording, such as hebbly.Recording(traces, rate=2.0).")
    scratch = Scratch()
    chosen = _core.NetworkFitOptions()
    if mask is not None and not isinstance(mask, str | Path):
        np.save(scratch.path / "mask.npy", to_real_array("mask", mask))
        options["mask"] = scratch.path / "mask.npy"
    else:
        options["mask"] = mask
    if network is not None:
        chosen.network = source_of(network, None, scratch.path)
    chosen.cell_types = _list_names("cell_types", cell_types)
    chosen.regions = _list_names("regions", regions)
    chosen.settings = settings_of(parameters)
    options["connectivity"] = str(connectivity).replace("-", "_")
    options["out"] = scratch.path / "network" if out is None else out
    fill([chosen, chosen.run], options)
    recording = _core.read_recording(data.get_path(), data._options)
    with progress_bar(progress) as show:
        warn(_core.fit_network(recording, chosen, show))
    return FittedNetwork(chosen.run.out)
