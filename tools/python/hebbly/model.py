"""Build, load and save models, as dicts with the keys of a model file."""

import errno
import json
import os
import re
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hebbly import _core
from hebbly._display import format_model
from hebbly._edges import is_sparse_matrix, list_structure_in_memory, save_array, save_structure
from hebbly._options import FilePath, has_foreign_unit, refuse, require_mapping, to_real_array


def _plain(value: object) -> object:
    if isinstance(value, np.ndarray | np.generic) and not has_foreign_unit(value):
        is_masked = isinstance(value, np.ma.MaskedArray)
        return (to_real_array("a model's array", value) if is_masked else value).tolist()
    if isinstance(value, Path):
        return str(value)
    refuse("a value in a model", value, 'Give a number, a list, a dict or text such as "20 ms".')


def _copy_containers(value: object) -> object:
    """Copies dicts and lists at any depth. Arrays, which may be large, are shared."""
    if isinstance(value, Mapping) and not is_sparse_matrix(value):
        return {key: _copy_containers(item) for key, item in value.items()}
    return [_copy_containers(item) for item in value] if isinstance(value, list) else value


class Model(dict[str, Any]):
    """A model: a dict with the keys of a model file, and methods that add to its sections.

    docs/model-format.md describes the keys. The methods that add something return the model, so
    that calls can be chained. The content is checked only when the model is run. ``model | other``
    returns a copy in which the sections of `other` replace the model's.

    Parameters
    ----------
    sections : mapping, optional
        The initial sections. Nested dicts and lists are copied, and NumPy arrays are shared.
    **more
        Further sections, such as ``dt="1 ms"``, which override those in `sections`.

    Attributes
    ----------
    name : str
        The model's name in error messages.
    file : pathlib.Path
        The model's file. Relative paths in the model start from its directory.

    Raises
    ------
    UserError
        If `sections` is not a mapping with string keys.
    """

    def __init__(self, sections: Mapping[str, Any] | None = None, **more: object) -> None:
        """Copy `sections` and `more`, so that editing the model does not change them."""
        entries = {"format": 1, **require_mapping("a model", sections), **more}
        super().__init__({key: _copy_containers(value) for key, value in entries.items()})
        self.name: str = getattr(sections, "name", "model")
        self.file: Path = getattr(sections, "file", Path("model"))  # base of relative paths

    def copy(self) -> "Model":
        """Copy the model.

        Returns
        -------
        Model
            A copy with its own nested dicts and lists. NumPy arrays are shared.
        """
        return Model(self)

    __copy__ = copy

    def _repr_html_(self) -> str:
        return format_model(self.name, self)

    def __or__(self, other: Mapping[str, Any]) -> "Model":  # type: ignore[override]
        merged = self.copy()
        merged.update(other)
        return merged

    @classmethod
    def load(cls, path_or_name: FilePath) -> "Model":
        """Load a model from a file, or a built-in model by name.

        Parameters
        ----------
        path_or_name : str or path-like
            The path of a model file, or a model name that ``hebbly list`` shows.

        Returns
        -------
        Model
            The loaded model.

        Raises
        ------
        UserError
            If there is no such model, or its file is not valid JSON.
        """
        source = _core.open_model(str(path_or_name))
        model = cls(json.loads(source.text))
        model.name = str(path_or_name)
        if source.file != Path():
            model.file = source.file.absolute()
        return model

    def save(self, path: FilePath) -> None:
        """Write the model to a new JSON file.

        NumPy arrays are written as lists. Paths within the model are written unchanged, so relative
        ones then start from the new file's directory. Edges and attributes that are in memory are
        written to the directory ``PATH.data``, to which the model refers by relative paths.

        Parameters
        ----------
        path : str or path-like
            The file to create.

        Raises
        ------
        FileExistsError
            If `path` exists.
        UserError
            If the model contains a value that JSON cannot represent.
        """
        if os.path.lexists(path):
            raise FileExistsError(errno.EEXIST, os.strerror(errno.EEXIST), os.fspath(path))
        saved = self.copy()
        data_directory = Path(f"{os.fspath(path)}.data")
        save_structure(saved, self.name, data_directory)
        for section, name, key in list_structure_in_memory(self):
            entry = saved[section][name][key]
            entry["file"] = f"{data_directory.name}/{Path(entry['file']).name}"
        text = json.dumps(saved, indent=2, default=_plain)
        with open(path, "x") as file:
            file.write(text + "\n")

    def _add(self, section: str, name: str, entry: object) -> "Model":
        self.setdefault(section, {})[name] = entry
        return self

    def parameters(self, **values: object) -> "Model":
        """Add parameters, or replace those of the same names.

        Parameters
        ----------
        **values
            The value of each parameter: a number, or an expression such as ``"10 ms"``.

        Returns
        -------
        Model
            This model, so that calls can be chained.
        """
        self.setdefault("parameters", {}).update(values)
        return self

    def population(
        self,
        name: str,
        size: int | str | None = None,
        state: Mapping[str, object] | None = None,
        **keys: object,
    ) -> "Model":
        """Add a population, or replace the one of the same name.

        Parameters
        ----------
        name : str
            The population's name.
        size : int or str, optional
            The number of units, or an expression for it. `shape` or `attributes` also gives it.
        state : mapping, optional
            The initial value of each variable. False declares an event, such as a spike.
        **keys
            Other keys of a population, such as `use`. Write `with_` for the key ``with``.
            `attributes` may be a DataFrame with a row for each unit.

        Returns
        -------
        Model
            This model, so that calls can be chained.
        """
        entry = {} if size is None else {"size": size}
        return self._add("populations", name, {**entry, "state": state or {}, **_keys(keys)})

    def projection(
        self, name: str, source: str, target: str, weight: object, **keys: object
    ) -> "Model":
        """Add a projection, or replace the one of the same name.

        Parameters
        ----------
        name : str
            The projection's name, which also stands for its weights in expressions.
        source : str
            The presynaptic population.
        target : str
            The postsynaptic population.
        weight : float or str
            The initial weight: a number, an expression, or the name of a table.
        **keys
            Other keys of a projection, such as `delay`. Write `with_` for the key ``with``.
            `connect` may be a SciPy sparse matrix, a DataFrame, or arrays (sources, targets).

        Returns
        -------
        Model
            This model, so that calls can be chained.
        """
        entry = {"from": source, "to": target, "weight": weight, **_keys(keys)}
        return self._add("projections", name, entry)

    def step(self, *statements: object) -> "Model":
        """Append statements to the time step.

        If the step already ends with these statements, as when a notebook cell is run twice, the
        call adds nothing. To run statements twice in a row, pass them twice in one call.

        Parameters
        ----------
        *statements : str or dict
            Assignments, names of blocks or parts, or ``if``, ``repeat`` and ``integrate`` dicts.

        Returns
        -------
        Model
            This model, so that calls can be chained.

        Warns
        -----
        UserWarning
            If the step already contains this sequence of statements.
        """
        step = self.setdefault("step", [])
        count = len(statements)
        matches = [
            k for k in range(len(step)) if count and tuple(step[k : k + count]) == statements
        ]
        if matches:
            is_last = matches[-1] + count == len(step)
            outcome = "adds nothing" if is_last else "makes it run again"
            warnings.warn(
                f"the step already has {statements[0]!r}, and this call {outcome}. "
                "To run statements twice, give them twice in one call",
                stacklevel=2,
            )
            if is_last:
                return self
        step.extend(statements)
        return self

    def phase(self, name: str, **keys: object) -> "Model":
        """Append a phase to the protocol, or replace the top-level phase of the same name.

        Parameters
        ----------
        name : str
            The phase's name.
        **keys
            Exactly one of `duration`, `steps` and `phases`, and any of `repeat`, `shuffle`, `set`,
            `before`, `after`, `step`, `batch` and `until`.

        Returns
        -------
        Model
            This model, so that calls can be chained.
        """
        protocol = self.setdefault("protocol", [])
        index = next(
            (k for k, old in enumerate(protocol) if old.get("name") == name), len(protocol)
        )
        protocol[index : index + 1] = [{"name": name, **keys}]
        return self

    def record(self, name: str, of: str, **keys: object) -> "Model":
        """Add a record, or replace the one of the same name.

        Parameters
        ----------
        name : str
            The record's name in the result.
        of : str
            The expression whose values are saved.
        **keys
            Other keys of a record: `every`, `at`, `mean`, `during`, `where`, `by`, `labels` and
            `units`. By default, every step is saved.

        Returns
        -------
        Model
            This model, so that calls can be chained.
        """
        return self._add("record", name, {"of": of, **keys})


def _keys(keys: Mapping[str, object]) -> dict[str, object]:
    return {key.removesuffix("_"): value for key, value in keys.items()}


AnyModel = FilePath | Mapping[str, Any]


def arrays_in(model: AnyModel) -> dict[str, ArrayLike]:
    """Find the NumPy arrays in a model's ``data`` section.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.

    Returns
    -------
    dict of str to numpy.ndarray
        The arrays by table name. It is empty if `model` is a path or a name.
    """
    tables = model.get("data", {}) if isinstance(model, Mapping) else {}
    return {name: table for name, table in tables.items() if isinstance(table, np.ndarray)}


def source_of(
    model: AnyModel, data: Mapping[str, ArrayLike] | None, directory: Path, saves_data: bool = True
) -> _core.Source:
    """Convert a model and its arrays to the JSON source that the simulator loads.

    Each array is saved in a file named by a hash of its content, so that the model stored in the
    result identifies the data that the run read.

    Parameters
    ----------
    model : str, path-like or mapping
        The path of a model file, the name of a built-in model, or a `Model` or other mapping with
        the keys of a model file.
    data : mapping or None
        Arrays by table name, which are added to the model's tables or replace them.
    directory : pathlib.Path
        The directory for the files of arrays, edges and attributes. It is created if there are any.
    saves_data : bool, default True
        False keeps the arrays of tables in memory.

    Returns
    -------
    _core.Source
        The model's JSON, name and file.

    Raises
    ------
    UserError
        If the model cannot be loaded or serialised, an array does not hold real numbers, or the
        model does not use a key of `data`.
    """
    if isinstance(model, str | os.PathLike):
        model = Model.load(model)
    own = Model(require_mapping("model", model))
    save_structure(own, own.name, directory)
    tables = own.get("data", {})
    arrays = require_mapping("data", data)
    model_text = json.dumps({**own, "data": None}, default=_plain) if arrays else ""
    for name in arrays:
        if name not in tables and not re.search(
            rf"\b{re.escape(name)}\b", model_text + repr(tables)
        ):
            refuse("a key of data", name, f"The model reads no such table. It has {list(tables)}.")
    in_memory = {}
    for name, table in {**arrays_in(own), **arrays}.items():
        array = np.ascontiguousarray(to_real_array(f"{own.name}: data.{name}", table))
        known = tables.get(name)
        tables[name] = {
            key: known[key]
            for key in ("unit", "precision")
            if isinstance(known, dict) and key in known
        }
        if saves_data:
            tables[name] = {"file": save_array(array, directory), **tables[name]}
        else:
            in_memory[name] = array.astype(np.float64, copy=False)
    text = json.dumps({**own, "data": tables} if tables else own, default=_plain)
    source = _core.Source(text, own.name, own.file)
    for name, array in in_memory.items():
        source = source.with_array(name, array)
    return source
