"""Runs `scrubjay ARGS`, and kills it at the crash point that the file `crash-at` in its home folder names.

The file holds a point's name and which occurrence of it is meant. Every point passed is added to `crash-points`.
"""

import os
import signal
import sys
from pathlib import Path

from scrubjay.cli import main
from scrubjay.domain import crash

HOME = Path(os.environ["SCRUBJAY_HOME"])


def watch(name):
    with (HOME / "crash-points").open("a") as log:
        print(name, file=log)
    order = HOME / "crash-at"
    if order.exists() and order.read_text() == f"{name} {(HOME / 'crash-points').read_text().split().count(name)}":
        os.kill(os.getpid(), signal.SIGKILL)


crash.watchers.append(watch)
sys.exit(main())
