"""Report the progress of a long call."""

import sys
import time
from typing import Any

DELAY_SECONDS = 1
BAR_FORMAT = "{percentage:3.0f}%|{bar}| {remaining} left{postfix}"


class Progress:
    """A progress bar in a terminal or a notebook, and a line for each tenth anywhere else.

    Parameters
    ----------
    is_shown : bool
        False shows nothing.

    Attributes
    ----------
    status : str
        The text that follows the percentage, which the simulator sets.
    """

    def __init__(self, is_shown: bool) -> None:
        self.status = ""
        self._is_shown = is_shown
        self._start = time.monotonic()
        self._tenths_shown = 0
        self._bar: Any = None

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._bar is not None:
            self._bar.close()

    def __call__(self, done: float) -> None:
        """Show that the fraction `done`, from 0 to 1, is complete."""
        seconds = time.monotonic() - self._start
        if not self._is_shown or seconds < DELAY_SECONDS or sys.stderr is None:
            return
        done = min(done, 1)
        if sys.stderr.isatty() or "ipykernel" in sys.modules:
            self._update_bar(done)
        elif int(10 * done) > self._tenths_shown:
            self._tenths_shown = int(10 * done)
            left = f"{seconds * (1 - done) / done:.0f} s left" if done < 1 else ""
            print(f"{int(100 * done):3}% {left:<16}{self.status}".rstrip(), file=sys.stderr)

    def _update_bar(self, done: float) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(total=1, initial=done, leave=False, bar_format=BAR_FORMAT)
        self._bar.set_postfix_str(self.status, refresh=False)
        self._bar.update(done - self._bar.n)
