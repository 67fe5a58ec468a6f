"""Search for the parameter values that minimise a record."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from hebbly import _core
from hebbly._options import (
    FilePath,
    OptionError,
    Scratch,
    fill,
    parse_free,
    progress_bar,
    refuse,
    settings_of,
    warn,
)
from hebbly.model import AnyModel, source_of

if TYPE_CHECKING:
    import xarray as xr

RUN_OPTIONS = {"agents", "seed", "device", "precision", "schedule", "threads", "memory"}


@dataclass(frozen=True)
class Search:
    """The result of `search`.

    Attributes
    ----------
    best : dict of str to float
        The best candidate's value of each free parameter, in SI units.
    value : float
        That candidate's value of the record, in SI units.
    history : xarray.DataArray
        The record's value by ``generation`` and ``candidate``, with each free parameter as a
        coordinate. It is NaN if one of the candidate's agents stopped or failed.
    seconds : dict of str to float
        The time to ``"simulate"`` the candidates, and the ``"total"`` without compilation.
    """

    best: dict[str, float]
    value: float
    history: "xr.DataArray" = field(repr=False)
    seconds: dict[str, float] = field(repr=False)


def search(
    model: AnyModel,
    *,
    free: Mapping[str, tuple[object, object]],
    minimize: str | None = None,
    maximize: str | None = None,
    stop_when: str | None = None,
    population: int | None = None,
    generations: int | None = None,
    parameters: Mapping[str, object] | None = None,
    data: Mapping[str, ArrayLike] | None = None,
    preset: str = "",
    out: FilePath | None = None,
    resume: bool = False,
    force: bool = False,
    progress: bool = True,
    **options: object,
) -> Search:
    """Find the parameter values that minimise or maximise a record, by CMA-ES.

    This corresponds to ``hebbly search``. Each generation is one run of the compiled model.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    free : mapping
        The (low, high) bounds of each parameter to vary, as in ``{"tau": ("10 ms", "2 s")}``. A
        bound is a number in SI units, or text with a unit.
    minimize, maximize : str
        Exactly one of these names a scalar record. A candidate's value is the mean over the
        record's samples and the candidate's agents.
    stop_when : str, optional
        A condition in the model language that stops an agent. Its candidate then ranks below all
        that ran for longer.
    population : int, optional
        The candidates in a generation. The default is 4 for each free parameter, and at least 16.
    generations : int, optional
        The default is 15 for each free parameter, plus 15.
    parameters, data, preset
        As for `run`. The search starts at the free parameters' values.
    out : str or path-like, optional
        A log file to which each generation is appended.
    resume : bool, default False
        Whether to continue from the generations in `out`, if it exists.
    force : bool, default False
        Whether to replace `out` if it exists.
    progress : bool, default True
        Whether to show the progress once the call has taken a second.
    **options
        `agents` (int, default 1) is the number of agents for each candidate. `seed`, `device`,
        `precision`, `schedule`, `threads` and `memory` are as for `run`.

    Returns
    -------
    Search
        The best candidate, and all the others.

    Raises
    ------
    UserError
        If the model, a bound or an option is invalid, a free parameter sets a size or the length of
        a phase, or no candidate runs to the end with a finite value.

    Warns
    -----
    UserWarning
        If a best value is at an end of its range.
    """
    import xarray as xr

    if (minimize is None) == (maximize is None):
        raise OptionError("give exactly one of minimize and maximize")
    for name in options.keys() - RUN_OPTIONS:
        raise OptionError(f"unknown option {name!r}")
    if resume and out is None:
        refuse("resume", resume, "It needs out, to name the log of the search.")
    record = maximize if minimize is None else minimize
    chosen = _core.SearchOptions()
    own_options = {
        "record": record,
        "maximizes": minimize is None,
        "stop_when": stop_when,
        "population": population,
        "generations": generations,
        "preset": preset,
        "out": out,
    }
    fill([chosen], own_options)
    fill([chosen.run], {"resume": resume, "force": force, **options})
    chosen.free = parse_free(free)
    chosen.settings = settings_of(parameters)
    scratch = Scratch()
    directory = scratch.path if out is None else Path(f"{out}.data")
    source = source_of(model, data, directory, saves_data=False)
    with progress_bar(progress) as show:
        result = _core.search(source, chosen, show)
    warn(result.warnings)
    axes, values = result.values()
    candidates = result.candidates()[1]
    coordinates = {
        f"{name}_swept" if name in axes else name: (axes, candidates[..., k], {"units": unit})
        for k, (name, unit) in enumerate(zip(free, result.units, strict=True))
    }
    return Search(
        dict(zip(free, result.best, strict=True)),
        result.value,
        xr.DataArray(values, coordinates, axes, record),
        {"simulate": result.simulation_seconds, "total": result.total_seconds},
    )
