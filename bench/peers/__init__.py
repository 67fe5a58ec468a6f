"""Other simulators. Each module's `forms` lists the ways to write a case in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Simulation:
    advance: Callable[[int], None]  # by so many patterns, and waits until that is done
    rates: Callable[[], Floats]  # agent, unit


# From W (agent, unit, input) and the inputs (pattern, step, agent, input), or None to draw them.
Form = Callable[[Floats, Floats | None], Simulation]
