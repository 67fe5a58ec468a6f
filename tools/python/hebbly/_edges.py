"""Convert between the simulator's files and edges or attributes in memory."""

import hashlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hebbly._options import refuse, to_real_array

MAX_EXACT_INTEGER = 2**53


def is_sparse_matrix(value: object) -> bool:
    """Test for a SciPy sparse matrix or array, without importing SciPy."""
    return hasattr(value, "tocoo")


def _is_data_frame(value: object) -> bool:
    return hasattr(value, "to_csv") and hasattr(value, "columns")


def save_array(array: NDArray[Any], directory: Path) -> str:
    """Save a contiguous array under a hash of its content, and return the file's path."""
    digest = hashlib.sha1(f"{array.dtype}{array.shape}".encode(), usedforsecurity=False)
    digest.update(array.data)
    directory.mkdir(exist_ok=True)
    file = directory.absolute() / f"{digest.hexdigest()}.npy"
    np.save(file, array)
    return str(file)


def _save_csv(frame: Any, directory: Path, has_index: bool = False) -> str:  # noqa: ANN401
    numeric = frame.astype(dict.fromkeys(frame.select_dtypes(["bool", "boolean"]), "Int8"))
    content = numeric.to_csv(index=has_index).encode()
    directory.mkdir(exist_ok=True)
    file = directory.absolute() / f"{hashlib.sha1(content, usedforsecurity=False).hexdigest()}.csv"
    file.write_bytes(content)
    return str(file)


def _fits_float64(column: NDArray[Any]) -> bool:
    if column.dtype.kind in "iu":
        return bool(column.max() < MAX_EXACT_INTEGER)
    return column.dtype.kind in "bf" and bool(np.isfinite(column).all())


def _save_edges(name: str, edges: Any, directory: Path) -> dict[str, object]:  # noqa: ANN401
    """Return the keys of ``connect`` that name a file with these edges."""
    keys: dict[str, object] = {}
    headings = []
    if is_sparse_matrix(edges):
        entries = edges.tocsr().tocoo()  # which sums duplicate entries, as SciPy defines them
        columns = [entries.col, entries.row, to_real_array(name, entries.data)]
        keys["shape"] = list(edges.shape)
    elif _is_data_frame(edges):
        columns = [column.to_numpy() for _, column in edges.items()]
        if all(isinstance(heading, str) for heading in edges.columns):
            headings = list(edges.columns)
    elif isinstance(edges, np.ndarray) and edges.ndim == 2:
        columns = list(edges.T)
    elif isinstance(edges, tuple | list):
        columns = [np.asarray(end) for end in edges[:2]]
        columns += [to_real_array(name, values) for values in edges[2:]]
    else:
        refuse(name, edges, "Give a sparse matrix, a DataFrame, or arrays (sources, targets).")
    if len(columns) < 2 or any(column.shape != (columns[0].size,) for column in columns):
        refuse(name, edges, "Give sources, targets and any values, each with one entry an edge.")
    if columns[0].size == 0:
        refuse(name, edges, 'It has no edges. For no synapses, write {"total": 0}.')
    if all(map(_fits_float64, columns)):
        keys["file"] = save_array(np.column_stack(columns), directory)
        return keys | ({"columns": headings} if headings else {})
    import pandas as pd

    frame = pd.DataFrame(dict(enumerate(columns)))
    frame.columns = headings or ["source", "target", *(f"column_{k}" for k in frame.columns[2:])]
    return keys | {"file": _save_csv(frame, directory)}


def _save_attributes(table: Any, directory: Path) -> dict[str, object]:  # noqa: ANN401
    """An index other than 0, 1, 2 and so on identifies the units."""
    if np.array_equal(table.index, np.arange(len(table))):
        # The row numbers keep a row of missing values from being a blank line.
        return {"file": _save_csv(table.rename_axis(None), directory, has_index=True)}
    heading = str(table.index.name or "id")
    with_index = table.drop(columns=heading, errors="ignore") if table.index.name else table.copy()
    while heading in with_index:
        heading += "_"
    with_index.insert(0, heading, table.index)
    return {"file": _save_csv(with_index, directory), "id": heading}


def _list_entries(model: Mapping[str, Any], section: str) -> list[tuple[str, dict[str, Any]]]:
    entries = model.get(section)
    pairs = entries.items() if isinstance(entries, Mapping) else ()
    return [(name, entry) for name, entry in pairs if isinstance(entry, dict)]


def list_structure_in_memory(model: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Return the section, name and key of each ``connect`` and ``attributes`` that is in memory."""
    found = []
    for name, entry in _list_entries(model, "projections"):
        connect = entry.get("connect", "all")
        is_options = isinstance(connect, Mapping) and not is_sparse_matrix(connect)
        if "edges" in connect if is_options else not isinstance(connect, str | Path):
            found.append(("projections", name, "connect"))
    for name, entry in _list_entries(model, "populations"):
        if _is_data_frame(entry.get("attributes")):
            found.append(("populations", name, "attributes"))
    return found


def save_structure(model: dict[str, Any], model_name: str, directory: Path) -> None:
    """Replace the edges and attributes that `model` has in memory by files in `directory`."""
    for section, name, key in list_structure_in_memory(model):
        entry = model[section][name]
        value = entry[key]
        if key == "attributes":
            entry[key] = _save_attributes(value, directory)
            continue
        has_options = isinstance(value, Mapping) and not is_sparse_matrix(value)
        options = dict(value) if has_options else {"edges": value}
        location = f"{model_name}: {section}.{name}.{key}"
        entry[key] = _save_edges(location, options.pop("edges"), directory) | options


def make_sparse_array(
    values: NDArray[Any], sources: NDArray[Any], targets: NDArray[Any], shape: tuple[int, ...]
) -> Any:  # noqa: ANN401
    """Convert a list of synapses, whose padding has the source -1, to a SciPy CSR array."""
    from scipy import sparse

    exists = sources >= 0
    ends = targets[exists].astype(int), sources[exists].astype(int)
    return sparse.csr_array((values[exists], ends), shape=shape)
