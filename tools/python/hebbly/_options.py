"""Internal helpers that validate arguments, fill C++ option structs, and report progress."""

import enum
import os
import reprlib
import shutil
import tempfile
import warnings
import weakref
from collections.abc import Iterable, Mapping, Set
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from hebbly import _core
from hebbly._progress import Progress

FilePath = str | os.PathLike[str]
DLPACK_CPU = 1


def refuse(name: str, value: object, remedy: str) -> NoReturn:
    """Raise an error for an invalid argument.

    Parameters
    ----------
    name : str
        The argument's name, for error messages.
    value : object
        The invalid value.
    remedy : str
        A sentence that tells the user how to correct it.

    Raises
    ------
    UserError
        Always.
    """
    raise _core.UserError(f"{name} cannot be {reprlib.repr(value)}\n  {remedy}")


def fill(targets: Iterable[object], options: Mapping[str, object]) -> None:
    """Set each option on the first struct that has an attribute of that name.

    Parameters
    ----------
    targets : iterable
        The C++ option structs, in order of precedence.
    options : mapping
        Values by option name. None keeps the default.

    Raises
    ------
    OptionError
        If an option is unknown or has the wrong type.
    UserError
        If a value is not one of the option's choices, or a window does not end after it starts.
    """
    for name, value in options.items():
        target = next((each for each in targets if hasattr(each, name)), None)
        if target is None or name.startswith("_"):
            raise OptionError(f"unknown option {name!r}")
        if value is None:
            continue
        usual = getattr(target, name)
        if isinstance(usual, enum.Enum):
            choices = type(usual).__members__
            if not isinstance(value, str) or value not in choices:
                raise _core.UserError(
                    f"{name} is {value!r}, and must be one of {', '.join(choices)}"
                )
            value = choices[value]
        elif isinstance(usual, str) and isinstance(value, os.PathLike):
            value = os.fspath(value)
        try:
            if isinstance(value, bool) and type(usual) in (int, float):
                raise TypeError
            if name in ("window", "baseline", "dff_baseline"):
                value = _core.Window(value)  # type: ignore[arg-type]
            setattr(target, name, value)
        except TypeError:
            raise OptionError(f"{name} cannot be {reprlib.repr(value)}") from None


class OptionError(_core.UserError, TypeError):
    """An argument has an unknown name or the wrong type."""


def require_mapping(name: str, value: object) -> Mapping[str, Any]:
    """Check that an argument is a mapping with string keys.

    Parameters
    ----------
    name : str
        The argument's name, for error messages.
    value : object
        The argument.

    Returns
    -------
    mapping
        `value`, or an empty dict if it is None.

    Raises
    ------
    UserError
        If `value` is neither None nor such a mapping.
    """
    if value is None:
        return {}
    if not isinstance(value, Mapping) or not all(isinstance(key, str) for key in value):
        refuse(name, value, "Give a dict whose keys are names.")
    return value


def has_foreign_unit(value: object) -> bool:
    """Test for a Brian2, Pint or Astropy quantity, whose unit a conversion would drop.

    Parameters
    ----------
    value : object
        The value to test.

    Returns
    -------
    bool
        True if `value` is such a quantity.
    """
    return hasattr(type(value), "dimensions") or type(value).__name__ == "Quantity"


def _import_dlpack(name: str, tensor: Any) -> NDArray[Any]:  # noqa: ANN401
    """View a tensor of any library as a NumPy array, or copy it if it is not in host memory."""
    try:
        if tensor.__dlpack_device__()[0] == DLPACK_CPU:
            return np.from_dlpack(tensor)
        return np.from_dlpack(tensor, device="cpu")
    except (BufferError, RuntimeError, TypeError) as error:
        raise _core.UserError(
            f"{name}: the array cannot be read through DLPack: {error}\n"
            "  Give a float32 or float64 array that needs no gradient."
        ) from None


def to_real_array(name: str, values: object) -> NDArray[Any]:
    """Convert values to a real array, rejecting input that NumPy would silently reinterpret.

    Parameters
    ----------
    name : str
        The argument's name, for error messages.
    values : array_like
        The values to convert.

    Returns
    -------
    numpy.ndarray
        An array of booleans, integers or floats.

    Raises
    ------
    UserError
        If `values` has masked entries, a physical unit or rows of unequal length, or does not hold
        real numbers.
    """
    if np.ma.is_masked(values):
        refuse(name, values, "Fill in or remove its masked entries.")
    if has_foreign_unit(values):
        refuse(name, values, "Divide it by its SI unit.")
    if not isinstance(values, np.ndarray) and hasattr(type(values), "__dlpack__"):
        values = _import_dlpack(name, values)
    try:
        array = np.asarray(values)
    except ValueError:
        refuse(name, values, "Give rows of equal length.")
    if array.dtype.kind not in "biuf":
        raise _core.UserError(f"{name}: the array holds {array.dtype}\n  Give real numbers.")
    return array


def format_value(name: str, value: object) -> str:
    """Format a parameter value as text for the model loader.

    Parameters
    ----------
    name : str
        The argument's name, for error messages.
    value : float or str
        A number in SI units, or text such as ``"20 ms"``.

    Returns
    -------
    str
        The text unchanged, or the number with the suffix ``SI``.

    Raises
    ------
    UserError
        If `value` is neither text nor one real number.
    """
    if isinstance(value, str):
        return value
    array = to_real_array(name, value)
    if array.ndim > 0:
        refuse(name, value, 'Give one number or text such as "20 ms". Use sweep for several.')
    return f"{float(array)!r} SI"


def list_values(name: str, values: object) -> list[str]:
    """Format each of several parameter values with `format_value`.

    Parameters
    ----------
    name : str
        The argument's name, for error messages.
    values : iterable
        The values, in order.

    Returns
    -------
    list of str
        The formatted values.

    Raises
    ------
    UserError
        If `values` is a string, mapping, set or non-iterable, or contains an invalid value.
    """
    if isinstance(values, str | Mapping | Set) or not np.iterable(values):
        raise OptionError(f"{name} cannot be {reprlib.repr(values)}\n  Give a list of values.")
    return [format_value(name, value) for value in values]


def settings_of(parameters: Mapping[str, object] | None) -> list[_core.Setting]:
    """Convert parameter values to the simulator's settings.

    Parameters
    ----------
    parameters : mapping or None
        Values by parameter name.

    Returns
    -------
    list of _core.Setting
        One setting for each parameter.

    Raises
    ------
    UserError
        If `parameters` is not a mapping of names to valid values.
    """
    return [
        _core.Setting(name, format_value(f"parameter {name}", value))
        for name, value in require_mapping("parameters", parameters).items()
    ]


def warn(messages: Iterable[str]) -> None:
    """Issue each distinct message once, as a `UserWarning`.

    Parameters
    ----------
    messages : iterable of str
        The warnings' texts.
    """
    for message in dict.fromkeys(messages):
        warnings.warn(message, stacklevel=3)


def _remove_directory(path: Path, owner_pid: int) -> None:
    if os.getpid() == owner_pid:  # a forked child must leave its parent's files
        shutil.rmtree(path, ignore_errors=True)


class Scratch:
    """A temporary directory that is deleted when this object is garbage-collected.

    Attributes
    ----------
    path : pathlib.Path
        The directory.
    """

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="hebbly-"))
        weakref.finalize(self, _remove_directory, self.path, os.getpid())


def parse_free(free: Mapping[str, object] | None) -> list[_core.FreeParameter]:
    """Convert the bounds of free parameters to the simulator's form.

    Parameters
    ----------
    free : mapping or None
        A (low, high) pair for each parameter name.

    Returns
    -------
    list of _core.FreeParameter
        The parameters, in the same order.

    Raises
    ------
    UserError
        If a value is not a pair of valid bounds.
    """
    parameters = []
    for name, ends in require_mapping("free", free).items():
        bounds = list_values(f"the range of {name}", ends)
        if len(bounds) != 2:
            refuse(f"the range of {name}", ends, "Give its low and its high end.")
        parameters.append(_core.FreeParameter(name, *bounds))
    return parameters


def progress_bar(is_shown: bool) -> Progress:
    """Show the progress within a ``with`` block, once the block has taken a second.

    Parameters
    ----------
    is_shown : bool
        False shows nothing.

    Returns
    -------
    Progress
        A context manager, whose value is a callback that takes the completed fraction.
    """
    return Progress(is_shown)
