"""Shortens the start and the exit of our own processes: the command and its workers."""

import atexit
import gc
import os
import sys
import threading

_START_SECONDS = 2


def postpone_garbage_collection() -> None:
    """Collect no garbage while this process starts or exits, which would take a fifth of that time.

    The libraries that it imports and the kernels that it loads make many objects, which all stay.
    """

    def resume() -> None:
        gc.freeze()
        gc.enable()

    gc.disable()
    timer = threading.Timer(_START_SECONDS, resume)
    timer.daemon = True
    timer.start()
    atexit.register(gc.freeze)
    if sys.platform != "win32":
        os.register_at_fork(after_in_child=gc.enable)  # A forked worker does not get the timer.
