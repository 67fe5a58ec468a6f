"""Analyse recordings and results, compare them, and fit a model to a recording."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from hebbly import _core
from hebbly._edges import list_structure_in_memory
from hebbly._options import (
    Scratch,
    fill,
    parse_free,
    progress_bar,
    refuse,
    settings_of,
    warn,
)
from hebbly.model import AnyModel, Model, arrays_in, source_of
from hebbly.recording import Recording
from hebbly.result import Result

if TYPE_CHECKING:
    import xarray as xr
    from matplotlib.figure import Figure


def _fill_analysis(
    analysis: _core.AnalysisOptions, options: dict[str, object], *others: object
) -> None:
    if options.get("baseline") == "none":
        options |= {"baseline": None, "has_no_baseline": True}
    fill([*others, analysis, analysis.alignment], options)


def _dataset(analysis: _core.Analysis) -> "xr.Dataset":
    import xarray as xr

    variables = {
        name: (
            [f"other_{axis}" if axis in axes[:k] else axis for k, axis in enumerate(axes)],
            values,
        )
        for name, (axes, values) in analysis.values()
    }
    labels = analysis.axis_labels
    used = {axis: axis.removeprefix("other_") for axes, _ in variables.values() for axis in axes}
    return xr.Dataset(variables, {axis: labels[own] for axis, own in used.items() if own in labels})


def analyze(
    measure: str, subject: Recording | Result, series: str | None = None, **options: object
) -> "xr.Dataset":
    """Compute a measure of a recording, or of every agent of a result.

    This corresponds to ``hebbly analyze``. docs/imaging.md defines the measures.

    Parameters
    ----------
    measure : str
        One of average, responsive, selectivity, sparseness, difference, correlation,
        dimensionality, similarity, stability, decode, time, tsne, reactivations and mbtdr; or for
        spikes, one of spikes, psth, count-correlation, spectrum and factors.
    subject : Recording or Result
        The data to analyse.
    series : str, optional
        For a `Result`, the record to analyse, if it has several.
    **options
        Times are in seconds. `label` (str) is the trial column that defines the classes. `window`
        (start, stop) is the response window, relative to each trial's start. `baseline` (start,
        stop) is the interval whose mean is subtracted, or ``"none"``. `bin` (float) is the length
        of a time bin. `seed` (int) seeds the folds and shuffles.

        The other options belong to one measure: `classifier`, `cost`, `folds` and `resamples` to
        decode; `alpha` and `least_response` to responsive; `pairs` to both correlations; `by` to
        stability; `margin` to reactivations; `covariates` to mbtdr; `segment` to spectrum; and
        `factors` to factors.

    Returns
    -------
    xarray.Dataset
        The measure's values. For a `Result`, each has the axis ``agent``.

    Raises
    ------
    UserError
        If the measure or an option is invalid, `series` is given with a `Recording`, or the data
        cannot be read or do not suit the measure.

    Warns
    -----
    UserWarning
        If cells or trials are excluded, or the signal is converted.
    """
    import xarray as xr

    if isinstance(subject, Recording) and series is not None:
        refuse("series", series, "For a Recording, give the series when it is made.")
    recording = subject if isinstance(subject, Recording) else subject.recording(series)
    chosen = _core.AnalysisOptions()
    _fill_analysis(chosen, options)
    found = _core.analyse_file(
        measure, recording.get_path(), recording._options, chosen, recording is subject
    )
    warn(message for analysis in found for message in analysis.warnings)
    if recording is subject:
        return _dataset(found[0])
    # Agents may differ in their number of events or units, so every axis gets numbers to align by.
    numbered = [
        each.assign_coords(
            {axis: range(size) for axis, size in each.sizes.items() if axis not in each.coords}
        )
        for each in map(_dataset, found)
    ]
    return xr.concat(numbered, "agent", join="outer")


class Comparison(dict[str, Any]):
    """The result of `compare`: a dict with the content of ``hebbly compare --json``.

    The key ``"statistics"`` lists each statistic of the model and of the data, for each condition.
    ``"matches"`` lists the correlations between their curves, each with its noise ceiling. The
    other keys are ``"agents"``, ``"classes"``, ``"time"`` and ``"warnings"``.
    """

    def plot(self) -> "Figure":
        """Draw the model next to the data.

        Returns
        -------
        matplotlib.figure.Figure
            The figure that ``hebbly compare --plot`` saves.
        """
        from hebbly_figures.comparisons import draw_comparison

        return draw_comparison(self)


def compare(
    result: Result, data: Recording, record: str = "", model_label: str = "", **options: object
) -> Comparison:
    """Compare the population statistics of a simulation with those of a recording.

    This corresponds to ``hebbly compare``. Raw fluorescence is converted to dF/F with a running
    baseline. The classes of the model and the data are paired in order.

    Parameters
    ----------
    result : Result
        The simulation.
    data : Recording
        The recording.
    record : str, optional
        The record of `result` to use, if it has several.
    model_label : str, optional
        The result's label that corresponds to `label`. The default is the label of the same name,
        or otherwise the only one with the same number of classes.
    **options
        Times are in seconds. `label` (str) is the trial column that defines the classes. `window`
        (start, stop) is the response window, relative to each trial's start. `baseline` (start,
        stop) is the interval whose mean is subtracted, or ``"none"``. `bin` (float) is the length
        of a time bin. The default baseline is the second before each trial.

    Returns
    -------
    Comparison
        The statistics of both, and the correlations between their curves.

    Raises
    ------
    UserError
        If an option is invalid, a file cannot be read, or the record or its classes cannot be
        matched to the data.

    Warns
    -----
    UserWarning
        If cells or trials are excluded.
    """
    chosen = _core.AnalysisOptions()
    _fill_analysis(chosen, options)
    read = _core.read_for_matching(data.get_path(), data._options)
    comparison = Comparison(
        json.loads(_core.compare(result.get_path(), read, chosen, record, model_label))
    )
    warn(comparison["warnings"])
    return comparison


@dataclass(frozen=True)
class Fit:
    """The result of `fit`.

    A loss is the squared difference between the model's curves and the data's, divided by the sum
    of squares of the data's.

    Attributes
    ----------
    parameters : dict of str to float
        The fitted value of each free parameter, in SI units.
    model : Model
        The model with those values, and with the recording's size and trials.
    training_loss : float
        The loss on the trials that were used for fitting.
    held_out_loss : dict of str to float
        The loss on the held-out trials of the ``"fitted"`` model, the ``"unfitted"`` model, and a
        model fitted to ``"shuffled"`` labels.
    """

    parameters: dict[str, float]  # in SI units
    model: Model
    training_loss: float
    held_out_loss: dict[str, float]  # fitted, unfitted and shuffled


def fit(
    model: AnyModel,
    data: Recording,
    free: Mapping[str, tuple[object, object]],
    *,
    parameters: Mapping[str, object] | None = None,
    progress: bool = True,
    **options: object,
) -> Fit:
    """Fit a model's parameters to the population statistics of a recording.

    This corresponds to ``hebbly fit``. The model is given the recording's size, frame rate and
    trials. A third of the trials are held out to test the fit.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    data : Recording
        The recording to fit.
    free : mapping
        The (low, high) bounds of each parameter to fit, as in ``{"tau": ("10 ms", "2 s")}``. A
        bound is a number in SI units, or text with a unit.
    parameters : mapping, optional
        Parameter values by name. Each is a number in SI units, or text such as ``"20 ms"``.
    progress : bool, default True
        Whether to show a progress bar once the call has taken a second.
    **options
        Times are in seconds. `label` (str) is the trial column that defines the classes. `window`
        (start, stop) is the response window, relative to each trial's start. `baseline` (start,
        stop) is the interval whose mean is subtracted, or ``"none"``. `bin` (float) is the length
        of a time bin.

        `record` (str) selects the model's record. `population` (int, default 8) is the number of
        candidates in a generation. `generations` (int) defaults to 15 for each free parameter, plus
        15. `agents` (int, default 1) is the number of agents for each candidate. `device`,
        `precision`, `schedule`, `threads` and `memory` are as for `run`. `seed` (int) seeds the
        random numbers.

    Returns
    -------
    Fit
        The fitted parameters and model, and the losses.

    Raises
    ------
    UserError
        If the model, the data, a bound or an option is invalid, a free parameter sets a size or the
        length of a phase, or no candidate gives a finite loss.

    Warns
    -----
    UserWarning
        If cells or trials are excluded, or the fit reports another problem.
    """
    chosen = _core.FitOptions()
    chosen.free = parse_free(free)
    chosen.settings = settings_of(parameters)
    _fill_analysis(chosen.analysis, options, chosen, chosen.run)
    scratch = Scratch()
    source = source_of(model, None, scratch.path)
    read = _core.read_for_matching(data.get_path(), data._options)
    with progress_bar(progress) as show:
        done = _core.fit(source, read, chosen, show)
    warn(done.warnings)
    fitted = Model(json.loads(done.model))
    # Restore the model's arrays, because their temporary files are deleted after the fit.
    for name, array in arrays_in(model).items():
        if isinstance(fitted["data"][name], dict):
            fitted["data"][name] = array
    if isinstance(model, Mapping):
        for section, name, key in list_structure_in_memory(model):
            fitted[section][name][key] = model[section][name][key]
    losses = {
        "fitted": done.held_out_loss,
        "unfitted": done.unfitted_loss,
        "shuffled": done.shuffled_loss,
    }
    return Fit(dict(zip(free, done.numbers, strict=True)), fitted, done.training_loss, losses)
