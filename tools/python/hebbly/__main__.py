"""Entry point of the `hebbly` command that is bundled in the wheel."""

import os
import sys
from pathlib import Path


def main() -> None:
    """Replace this process with the bundled `hebbly` executable.

    The command-line arguments are passed on. Unless ``HEBBLY_PYTHON`` is already set, it is set to
    this interpreter, which the command then uses to draw figures. The function does not return.

    Raises
    ------
    OSError
        If the executable cannot be started.
    """
    command = Path(__file__).parent / "bin" / "hebbly"
    os.execve(command, ["hebbly", *sys.argv[1:]], {"HEBBLY_PYTHON": sys.executable, **os.environ})


if __name__ == "__main__":
    main()
