"""Run a model through its whole protocol."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path

from numpy.typing import ArrayLike

from hebbly import _core
from hebbly._conditions import Conditions, make_sweeps
from hebbly._options import (
    Scratch,
    fill,
    list_values,
    progress_bar,
    refuse,
    require_mapping,
    settings_of,
    warn,
)
from hebbly.model import AnyModel, source_of
from hebbly.recording import Recording
from hebbly.result import Result


def list_warnings(report: _core.Report) -> list[str]:
    """List what a user must be told of a finished run.

    Parameters
    ----------
    report : _core.Report
        The simulator's report of the run.

    Returns
    -------
    list of str
        The report's warnings, the backups that were kept, and any failed agents.
    """
    messages = report.warnings
    messages += [f"the file that this run replaced is kept as {path}" for path in report.backups]
    if faults := report.faults:
        messages.append(
            f"{len(faults)} agents failed, and have NaN from then on. The first: {faults[0]}"
        )
    return messages


class Request:
    """A loaded model with validated options, which `run` and `Simulation` use internally.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    parameters, sweep, conditions, data, preset, like, label, **options
        As for `run`.

    Attributes
    ----------
    model : _core.Model
        The loaded model.
    options : _core.RunOptions
        The options of the run.
    scratch : Scratch or None
        The temporary directory of the result file, or None if `out` was given.

    Raises
    ------
    UserError
        If the model, its data or an option is invalid.
    """

    def __init__(
        self,
        model: AnyModel,
        *,
        parameters: Mapping[str, object] | None = None,
        sweep: Mapping[str, Iterable[object]] | None = None,
        conditions: Conditions = None,
        data: Mapping[str, ArrayLike] | None = None,
        preset: str = "",
        like: Recording | None = None,
        label: str = "",
        **options: object,
    ) -> None:
        self.scratch = Scratch() if options.get("out") is None else None
        for name in ("resume", "checkpoint_every"):
            if self.scratch is not None and options.get(name):
                refuse(name, options[name], "It needs out, to name the result and its checkpoint.")
        for name, value, kind in (
            ("preset", preset, str),
            ("label", label, str),
            ("like", like, Recording),
        ):
            if value is not None and not isinstance(value, kind):
                refuse(name, value, f"Give a {kind.__name__}.")
        if label and like is None:
            refuse("label", label, "It needs like, the recording that has this column.")
        if self.scratch is not None:
            options["out"] = self.scratch.path / "result.h5"
        self.options = _core.RunOptions()
        fill([self.options], options)
        self.options.out = self.options.out.absolute()
        if options.get("load_state") is not None and options.get("seed") is None:
            self.options.seed = _core.seed_of_state(self.options.load_state)
        source = source_of(model, data, Path(f"{self.options.out}.data"))
        if like is not None:
            source = _core.like(source, like._read(), label)
        sweeps = make_sweeps(conditions, source) + [
            _core.Sweep(name, list_values(f"the sweep of {name}", values))
            for name, values in require_mapping("sweep", sweep).items()
        ]
        self.model = _core.load_model(source, preset, settings_of(parameters), sweeps)
        if isinstance(conditions, str | os.PathLike):
            self.model = self.model.with_input_files([os.fspath(conditions)])

    def result(self, report: _core.Report) -> Result:
        """Issue the warnings of a finished run, and open its result.

        Parameters
        ----------
        report : _core.Report
            The simulator's report of the run.

        Returns
        -------
        Result
            The result file.

        Raises
        ------
        OSError
            If the disk became full during the run.

        Warns
        -----
        UserWarning
            For each warning in `report`, each backup that was kept, and any failed agents.
        """
        warn(list_warnings(report))
        if "disk" in report.status:
            raise OSError(f"{self.options.out} is {report.status}")
        return Result(self.options.out, self.scratch)


def run(
    model: AnyModel,
    *,
    agents: int = 1,
    parameters: Mapping[str, object] | None = None,
    sweep: Mapping[str, Iterable[object]] | None = None,
    conditions: Conditions = None,
    data: Mapping[str, ArrayLike] | None = None,
    preset: str = "",
    like: Recording | None = None,
    label: str = "",
    progress: bool = True,
    **options: object,
) -> Result:
    """Simulate a model for one or more agents, and return its records.

    This corresponds to ``hebbly run``. An agent is one independent copy of the model. The call
    releases the global interpreter lock, and Ctrl-C interrupts it.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    agents : int, default 1
        The number of agents in each condition.
    parameters : mapping, optional
        Parameter values by name. Each is a number in SI units, or text such as ``"20 ms"``.
    sweep : mapping, optional
        A list of values for each swept parameter. Every combination is one condition.
    conditions : mapping, pandas.DataFrame, str or path-like, optional
        A table with a column for each of some parameters, or a CSV file of one. Each row is one
        condition, and is combined with every combination of `sweep`.
    data : mapping, optional
        Arrays by table name, which are added to the model's tables or replace them.
    preset : str, optional
        One of the model's presets. `parameters` overrides its values.
    like : Recording, optional
        A recording whose number of units, frame rate and trials the model takes.
    label : str, optional
        The trial column of `like` that defines the classes.
    progress : bool, default True
        Whether to show a progress bar once the call has taken a second.
    independent : bool, default False
        Whether to number the agents through all conditions, so each has its own random numbers.
    watch : str, optional
        A scalar record whose latest value is shown with the progress.
    seed : int, default 0
        The seed of all random numbers. With `load_state`, the default is the state's seed.
    device : str, default "auto"
        ``"auto"``, ``"cpu"``, ``"cuda"``, ``"cuda:N"`` for GPU N, or ``"cuda:all"``.
    precision : {"f32", "f64", "tf32"}, default "f32"
        The floating-point precision of units and synapses.
    schedule : {"auto", "streaming", "resident", "deferred"}, default "auto"
        The strategy for updating weights.
    schedule_config : str or path-like, optional
        A file that ``hebbly tune`` wrote, whose choices replace the automatic ones.
    threads : int, optional
        The number of CPU threads. The default is all cores.
    memory : int, optional
        The maximum device memory for agents, in bytes. The default is 90% of the free memory.
    out : str or path-like, optional
        The result file. Arrays are then kept in the directory ``OUT.data``. The default is a
        temporary file, which is deleted with the `Result`.
    force : bool, default False
        Whether to replace `out` if it exists.
    checkpoint_every : float, optional
        The wall-clock interval between checkpoints, in seconds. It requires `out`.
    resume : bool, default False
        Whether to continue from the last checkpoint, if there is one. It requires `out`.
    save_state : str or path-like, optional
        A file in which to save the agents' final state.
    load_state : str or path-like, optional
        A saved state from which the agents start.
    from_ : str, optional
        The top-level phase at which to begin.
    until : str, optional
        The top-level phase before which to stop.

    Returns
    -------
    Result
        The records of all agents.

    Raises
    ------
    UserError
        If the model, its data or an option is invalid, or `out` exists and may not be replaced.
    OSError
        If the disk becomes full during the run.

    Warns
    -----
    UserWarning
        If an agent fails, in which case its later samples are NaN, or the simulator reports another
        problem.
    """
    request = Request(
        model,
        agents=agents,
        parameters=parameters,
        sweep=sweep,
        conditions=conditions,
        data=data,
        preset=preset,
        like=like,
        label=label,
        **options,
    )
    with progress_bar(progress) as show:
        return request.result(_core.run(request.model, request.options, show))
