"""Convert a table of conditions to columns of equal length."""

import os
from collections.abc import Mapping, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hebbly import _core
from hebbly._options import FilePath, list_values, refuse, require_mapping, to_real_array

# A mapping or a pandas DataFrame, or the path of a CSV file.
Conditions = Mapping[str, Any] | FilePath | Any
Column = NDArray[np.float64] | list[str]


def _convert_column(name: str, values: Any) -> Column:  # noqa: ANN401
    label = f"the column {name} of conditions"
    if isinstance(values, str):
        return [values]
    if isinstance(values, Mapping | Set):
        refuse(label, values, "Give a list or an array.")
    is_list = isinstance(values, list | tuple)
    if is_list or getattr(getattr(values, "dtype", None), "kind", "") in ("O", "U", "T"):
        if any(isinstance(value, str) for value in values):
            return list_values(label, values)
        values = list(values)
    array = to_real_array(label, values)
    if array.ndim > 1:
        refuse(f"the shape of {label}", array.shape, "Give one value for each condition.")
    return np.array(array, np.float64, ndmin=1)


def read_columns(conditions: Conditions, source: _core.Source) -> dict[str, Column]:
    """Read a table of conditions.

    Parameters
    ----------
    conditions : mapping, pandas.DataFrame, str, path-like or None
        The table. A single value, which is not in a list, applies to every row.
    source : _core.Source
        The model, whose parameters a file's heading names.

    Returns
    -------
    dict
        For each parameter, an array of SI numbers or a list of texts.

    Raises
    ------
    UserError
        If `conditions` is not such a table, or a value is neither a real number nor text.
    """
    if isinstance(conditions, str | os.PathLike):
        return {each.name: each.values for each in _core.read_conditions(conditions, source)}
    if hasattr(conditions, "columns"):
        if len(set(conditions.columns)) < len(conditions.columns):
            refuse("the columns of conditions", list(conditions.columns), "Name each only once.")
        conditions = {name: conditions[name] for name in conditions.columns}
    table = require_mapping("conditions", conditions)
    columns = {name: _convert_column(name, values) for name, values in table.items()}
    row_count = max(map(len, columns.values()), default=1)
    for name, column in columns.items():
        if len(column) == 1 < row_count and len(np.shape(table[name])) == 0:
            columns[name] = (
                column * row_count if isinstance(column, list) else column.repeat(row_count)
            )
    return columns


def make_sweeps(conditions: Conditions, source: _core.Source) -> list[_core.Sweep]:
    """Convert a table of conditions to the form that the model loader takes.

    Parameters
    ----------
    conditions, source
        As for `read_columns`.

    Returns
    -------
    list of _core.Sweep
        A sweep for each column.

    Raises
    ------
    UserError
        As `read_columns` does.
    """
    sweeps = []
    for name, column in read_columns(conditions, source).items():
        if not isinstance(column, list):
            for row in np.flatnonzero(~np.isfinite(column)):
                refuse(
                    f"{name} in row {row + 1} of conditions",
                    float(column[row]),
                    "Give a finite value.",
                )
            column = [f"{value!r} SI" for value in column.tolist()]
        sweeps.append(_core.Sweep(name, column, True))
    return sweeps
